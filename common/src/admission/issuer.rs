//! Decides what the certificate Secret holds.
//!
//! Each certificate has a CA of its own, whose key is thrown away after signing. The API server learns of a
//! new CA only some time after it is written, and would reject a certificate that was served at once. So a rotation
//! has two steps. The first adds the new CA to `ca.crt`, and stores the new pair as `next.crt` and `next.key`. The
//! second serves that pair, once the webhook configuration has held its CA for a while. The old CA stays in the
//! bundle until it expires, for replicas that still serve the old pair.

use std::collections::BTreeMap;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use time::OffsetDateTime;
use x509_parser::{certificate::Validity, pem::Pem};

use super::pair::Pair;

/// A certificate is valid this many seconds before it is made, for API servers whose clocks are behind.
const SKEW: i64 = 3600;
const END: &str = "-----END CERTIFICATE-----\n";

pub(super) const BUNDLE: &str = "ca.crt";
const SERVED: [&str; 2] = ["tls.crt", "tls.key"];
const NEXT: [&str; 2] = ["next.crt", "next.key"];

pub(super) type Data = BTreeMap<String, String>;

/// Times are in seconds.
pub(super) struct Requirements<'a> {
    pub hosts: &'a [String],
    pub validity: i64,
    pub now: i64,
}

pub(super) enum Step {
    /// Change these keys. `None` removes one.
    Write(Vec<(&'static str, Option<String>)>),
    /// Serve this pair, and decide again in so many seconds.
    Serve(Pair, i64),
}

/// `trusted` is for how long the webhook configuration is known to have held this Secret's bundle.
pub(super) fn plan(data: &Data, required: &Requirements, trusted: i64) -> anyhow::Result<Step> {
    let authorities = authorities(data, required.now);
    let usable = |[certificate, key]: [&str; 2]| {
        let pair = Pair::read(data.get(certificate)?.as_bytes(), data.get(key)?.as_bytes()).ok()?;
        (pair.expires > required.now && pair.verifies(&authorities, required.hosts, required.now)).then_some(pair)
    };
    let fill = |[certificate_name, key_name]: [&'static str; 2]| -> anyhow::Result<Step> {
        let [authority, certificate, key] = issue(required)?;
        let bundle = authorities.iter().copied().chain([authority.as_str()]).collect();
        Ok(Step::Write(vec![(BUNDLE, Some(bundle)), (certificate_name, Some(certificate)), (key_name, Some(key))]))
    };
    let promote = || {
        let moved = SERVED.into_iter().zip(NEXT.map(|name| data.get(name).cloned()));
        Ok(Step::Write(moved.chain(NEXT.map(|name| (name, None))).collect()))
    };
    let overlap = (required.validity / 12).clamp(1, 60);
    match (usable(SERVED), usable(NEXT)) {
        (None, None) => fill(SERVED),
        (None, Some(_)) => promote(),
        (Some(_), Some(_)) if trusted >= overlap => promote(),
        (Some(pair), Some(_)) => Ok(Step::Serve(pair, overlap - trusted)),
        (Some(pair), None) => match pair.expires - required.now - required.validity / 3 {
            ..=0 => fill(NEXT),
            left => Ok(Step::Serve(pair, left)),
        },
    }
}

/// The text of each CA in the bundle that is valid now. The API server checks a CA's own dates, and rustls does not.
fn authorities(data: &Data, now: i64) -> Vec<&str> {
    let is_valid = |text: &&str| {
        let Some(Ok(pem)) = Pem::iter_from_buffer(text.as_bytes()).next() else { return false };
        pem.parse_x509().is_ok_and(|certificate| {
            let Validity { not_before, not_after } = certificate.validity();
            certificate.is_ca() && (not_before.timestamp()..not_after.timestamp()).contains(&now)
        })
    };
    let texts = data.get(BUNDLE).into_iter().flat_map(|bundle| bundle.split_inclusive(END));
    texts.filter(|text| text.ends_with(END)).filter(is_valid).collect()
}

/// A CA, a certificate that it signed, and that certificate's key.
fn issue(required: &Requirements) -> anyhow::Result<[String; 3]> {
    let params = |hosts: &[String], name: String| -> anyhow::Result<_> {
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_before = OffsetDateTime::from_unix_timestamp(required.now - SKEW)?;
        params.not_after = OffsetDateTime::from_unix_timestamp(required.now + required.validity)?;
        Ok(params)
    };
    let mut authority = params(&[], format!("pvkit CA {:016x}", fastrand::u64(..)))?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;

    let mut leaf = params(required.hosts, "pvkit webhook".into())?;
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = new_key()?;
    Ok([authority.pem(), leaf.signed_by(&key, &authority)?.pem(), key.serialize_pem()])
}

/// Each handshake costs a signature. With P-384, which is rcgen's default, that is many times slower.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: i64 = 1_800_000_000;

    /// Carries out writes until the plan is to serve, and returns that pair.
    fn settle(data: &mut Data, host: &str, age: i64, trusted: i64) -> Pair {
        for _ in 0..3 {
            match plan(data, &Requirements { hosts: &[host.into()], validity: 900, now: START + age }, trusted).unwrap()
            {
                Step::Serve(pair, _) => return pair,
                Step::Write(changes) => {
                    for (name, value) in changes {
                        data.remove(name);
                        data.extend(value.map(|value| (name.to_owned(), value)));
                    }
                }
            }
        }
        panic!("the plan does not settle");
    }

    #[test]
    fn a_new_pair_is_served_only_after_its_ca_was_trusted_for_a_while() {
        let mut data = Data::new();
        let first = settle(&mut data, "a.svc", 0, 0);
        let untouched = data.clone();
        settle(&mut data, "a.svc", 599, 599);
        assert_eq!(data, untouched);

        assert_eq!(settle(&mut data, "a.svc", 600, 0).expires, first.expires);
        assert_eq!(authorities(&data, START + 600).len(), 2);
        assert_eq!(settle(&mut data, "a.svc", 659, 59).expires, first.expires);
        assert_eq!(settle(&mut data, "a.svc", 660, 60).expires, START + 1500);
        assert_eq!(authorities(&data, START + 660).len(), 2, "a slower replica still serves the first pair");

        settle(&mut data, "a.svc", 1200, 0);
        assert_eq!(data[BUNDLE].matches(END).count(), 2, "the first CA has expired");
    }

    #[test]
    fn a_new_key_is_p256() {
        let [.., key] = issue(&Requirements { hosts: &[], validity: 900, now: START }).unwrap();
        assert_eq!(KeyPair::from_pem(&key).unwrap().algorithm(), &PKCS_ECDSA_P256_SHA256);
    }

    #[test]
    fn a_pair_that_cannot_work_is_replaced_at_once() {
        const TWO_DAYS_EARLIER: i64 = -2 * 86_400;
        for (damaged, host, age) in [
            (BUNDLE, "a.svc", 1),
            ("tls.key", "a.svc", 1),
            ("other", "127.0.0.1", 1),
            ("other", "a.svc", 900),
            ("other", "a.svc", TWO_DAYS_EARLIER),
        ] {
            let mut data = Data::new();
            settle(&mut data, "a.svc", 0, 0);
            data.insert(damaged.into(), "garbage".into());
            let second = settle(&mut data, host, age, 0);
            assert_eq!(second.expires, START + age + 900, "{damaged} {age}");
            let is_for = |host: &str| second.verifies(&authorities(&data, START + age), &[host.into()], START + age);
            assert!(is_for(host) && !is_for("b.test"), "{damaged} {age}");
        }
    }

    #[test]
    fn a_ca_of_the_right_name_and_the_wrong_key_does_not_keep_a_pair() {
        let mut data = Data::new();
        // A CA's name is random.
        fastrand::seed(1);
        let [namesake, ..] = issue(&Requirements { hosts: &[], validity: 900, now: START }).unwrap();
        fastrand::seed(1);
        settle(&mut data, "a.svc", 0, 0);
        data.insert(BUNDLE.into(), namesake);
        assert_eq!(settle(&mut data, "a.svc", 1, 0).expires, START + 901);
    }
}
