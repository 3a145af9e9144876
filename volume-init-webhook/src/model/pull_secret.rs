//! Whether a pull secret has a login for an image, judged as kubelet judges it. The login itself is never kept.

use std::collections::BTreeMap;

use base64::{Engine, alphabet::STANDARD, engine::general_purpose};
use common::cluster::object::Object;
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::value::RawValue;

const DOCKER_HUB: &str = "docker.io";

#[derive(Deserialize)]
struct Secret {
    r#type: String,
    data: BTreeMap<String, ByteString>,
}

/// A JSON object. kubelet ignores the case of its fields' names.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// A Secret that cannot be read has no login. The cause is dropped, as it could quote a password.
pub fn has_login(secret: &Object, image: &str) -> bool {
    registries(secret).unwrap_or_default().iter().any(|registry| covers(registry, image))
}

/// Those with a login. `None` if any entry is malformed, even one for another registry: kubelet then refuses the whole
/// Secret, and pulls no image for a pod that names it.
fn registries(secret: &Object) -> Option<Vec<String>> {
    let Secret { r#type, data } = secret.fields().ok()?;
    let entries: BTreeMap<String, Option<Fields>> = match r#type.as_str() {
        "kubernetes.io/dockerconfigjson" => {
            field(&serde_json::from_slice(&data.get(".dockerconfigjson")?.0).ok()?, "auths")?
        }
        "kubernetes.io/dockercfg" => serde_json::from_slice(&data.get(".dockercfg")?.0).ok()?,
        _ => return None,
    };
    let mut registries = Vec::new();
    for (registry, entry) in entries {
        // With a credential helper, `docker login` leaves an entry that is empty.
        if has_password(&entry.unwrap_or_default())? {
            registries.push(registry);
        }
    }
    Some(registries)
}

/// `None` if the entry is malformed. `auth` is `USER:PASSWORD` in base64, with or without padding and line breaks.
fn has_password(entry: &Fields) -> Option<bool> {
    let texts = ["auth", "password", "username", "email"].map(|name| field::<String>(entry, name));
    let [Some(auth), Some(password), Some(_), Some(_)] = texts else { return None };
    if auth.is_empty() {
        return Some(!password.is_empty());
    }
    let auth = auth.replace(['\r', '\n'], "");
    let padding = if auth.ends_with('=') { general_purpose::PAD } else { general_purpose::NO_PAD };
    let base64 = general_purpose::GeneralPurpose::new(&STANDARD, padding.with_decode_allow_trailing_bits(true));
    base64.decode(auth).ok()?.contains(&b':').then_some(true)
}

/// `None` if the field has another type. One that is missing or null is empty.
fn field<'a, T: Deserialize<'a> + Default>(fields: &Fields<'a>, name: &str) -> Option<T> {
    let text = fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("null", |(_, value)| value.get());
    serde_json::from_str(text).ok().map(Option::unwrap_or_default)
}

/// The registry of an image, with any port.
pub fn registry(image: &str) -> &str {
    split(image).0
}

/// An image's registry, and its path there without tag and digest.
fn split(image: &str) -> (&str, &str) {
    let (registry, path) = match image.split_once('/') {
        Some(("index.docker.io", path)) => (DOCKER_HUB, path),
        Some((first, path)) if first.contains(['.', ':']) || first == "localhost" => (first, path),
        _ => (DOCKER_HUB, image),
    };
    (registry, path.split([':', '@']).next().unwrap_or_default())
}

/// Whether an entry such as `https://*.example.com:5000/team` is for this image.
fn covers(entry: &str, image: &str) -> bool {
    let entry = entry.strip_prefix("https://").or(entry.strip_prefix("http://")).unwrap_or(entry);
    let (address, prefix) = entry.split_once('/').unwrap_or((entry, ""));
    // `docker login` writes the version of the registry's API after its address.
    let prefix = prefix.strip_prefix("v1/").or(prefix.strip_prefix("v2/")).unwrap_or(prefix);
    let (registry, path) = split(image);
    if (address, prefix, registry) == ("index.docker.io", "", DOCKER_HUB) {
        return true;
    }
    let [(pattern, wanted_port), (host, port)] =
        [address, registry].map(|both| both.rsplit_once(':').unwrap_or((both, "")));
    wanted_port == port
        && path.starts_with(prefix)
        && pattern.split('.').count() == host.split('.').count()
        && pattern.split('.').zip(host.split('.')).all(|(pattern, label)| matches_glob(pattern, label))
}

/// `*` stands for any text.
fn matches_glob(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let between = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    between.and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use common::cluster::object;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_entry_covers_the_images_that_kubelet_uses_it_for() {
        for (entry, image, expected) in [
            ("r.example", "r.example/pvkit/hook:1", true),
            ("https://r.example/", "r.example/hook@sha256:00", true),
            ("http://r.example/v2/", "r.example/hook", true),
            ("r.example/v1/pvkit", "r.example/pvkit/hook:1", true),
            ("r.example/other", "r.example/pvkit/hook:1", false),
            ("r.example/hook:1", "r.example/hook:1", false),
            ("r.example", "r.example:5000/hook", false),
            ("r.example:5000", "r.example:5000/hook:1", true),
            ("r.example", "r.example.com/hook", false),
            ("*.example", "r.example/hook", true),
            ("*.example", "a.r.example/hook", false),
            ("eu-*-*1.example", "eu-west-1.example/hook", true),
            ("eu*eu.example", "eu.example/hook", false),
            ("https://index.docker.io/v1/", "team/hook:1", true),
            ("https://index.docker.io/v1/", "docker.io/team/hook", true),
            ("docker.io", "team/hook", true),
            ("https://index.docker.io/v1/", "r.example/hook", false),
            ("localhost", "localhost/pvkit/hook", true),
            ("", "r.example/hook", false),
        ] {
            assert_eq!(covers(entry, image), expected, "{entry} for {image}");
        }
    }

    fn is_login(kind: &str, key: &str, contents: &Value) -> bool {
        let secret = json!({"type": kind, "data": {key: ByteString(contents.to_string().into())}});
        object::from_value(&secret, |secret| Ok(has_login(secret, "r.example/hook"))).unwrap()
    }

    #[test]
    fn only_a_secret_of_the_right_type_has_a_login() {
        let logins = json!({"r.example": {"password": "x"}});
        for (kind, key, contents, expected) in [
            ("kubernetes.io/dockerconfigjson", ".dockerconfigjson", json!({"auths": logins}), true),
            ("kubernetes.io/dockerconfigjson", ".dockerconfigjson", json!({"AUTHS": logins}), true),
            ("kubernetes.io/dockerconfigjson", ".dockerconfigjson", json!({"auths": 1}), false),
            ("kubernetes.io/dockercfg", ".dockercfg", logins.clone(), true),
            ("Opaque", ".dockerconfigjson", json!({"auths": logins}), false),
        ] {
            assert_eq!(is_login(kind, key, &contents), expected, "{kind} {contents}");
        }
    }

    #[test]
    fn an_empty_entry_is_no_login_and_a_malformed_one_spoils_the_whole_secret() {
        // "YTpiYw==" is "a:bc", and "dG9rZW4=" is "token".
        for (entry, is_a_login, is_well_formed) in [
            (json!({"auth": "YTpiYw=="}), true, true),
            (json!({"auth": "YTpiYw"}), true, true),
            (json!({"auth": "YTpiYx"}), true, true),
            (json!({"Auth": "YTpi\r\nYw==\n"}), true, true),
            (json!({"auth": "", "username": "a", "password": "b", "email": null, "other": 1}), true, true),
            (json!({}), false, true),
            (Value::Null, false, true),
            (json!({"auth": "dG9rZW4="}), false, false),
            (json!({"AUTH": "dG9rZW4=", "password": "b"}), false, false),
            (json!({"auth": "a:bc"}), false, false),
            (json!({"auth": "YTpiYw="}), false, false),
            (json!({"auth": "YTpiYw== "}), false, false),
            (json!({"auth": "\n"}), false, false),
            (json!({"username": 1001, "password": "b"}), false, false),
            (json!("YTpiYw=="), false, false),
        ] {
            let [alone, beside] =
                [json!({"r.example": entry}), json!({"r.example": {"password": "x"}, "other": entry})].map(|logins| {
                    is_login("kubernetes.io/dockerconfigjson", ".dockerconfigjson", &json!({"auths": logins}))
                });
            assert_eq!((alone, beside), (is_a_login, is_well_formed), "{entry}");
        }
    }
}
