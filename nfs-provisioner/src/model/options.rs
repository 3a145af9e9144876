//! Mount options. kubelet passes them to `mount` as root, so a tenant gets only ordinary NFS options.
//! An administrator gets all that leave it an NFS mount.

use common::values::text::quote;

use crate::model::problem::{
    Flaw,
    Reason::{CreatePVFailed, ParsePVFailed, UnsafeValue},
};

const MOST: usize = 32;
const LONGEST: usize = 64;

/// The options of a row exclude each other. `bg` is not allowed: with it, `mount` can report success before anything is
/// mounted.
const CHOICES: &[&[&str]] = &[
    &["ro", "rw"],
    &["hard", "soft", "softerr"],
    &["sync", "async"],
    &["atime", "noatime", "relatime", "norelatime", "strictatime"],
    &["fg"],
    &["_netdev"],
];
/// Each may also be written with `no` in front.
const SWITCHES: &[&str] = &[
    "suid",
    "dev",
    "exec",
    "diratime",
    "ac",
    "cto",
    "lock",
    "acl",
    "intr",
    "rdirplus",
    "sharecache",
    "resvport",
    "fsc",
    "softreval",
];
const NUMBERS: &[&str] = &[
    "rsize",
    "wsize",
    "timeo",
    "retrans",
    "retry",
    "actimeo",
    "acregmin",
    "acregmax",
    "acdirmin",
    "acdirmax",
    "nconnect",
    "max_connect",
    "port",
    "mountport",
    "mountvers",
    "minorversion",
    "namlen",
];
const WORDS: &[&str] = &["vers", "proto", "mountproto", "sec", "xprtsec", "lookupcache", "local_lock", "write"];

/// Words from an fstab line that mean nothing to kubelet's mount. So do those that start with `x-systemd.`.
const FSTAB_ONLY: &[&str] = &["defaults", "auto", "noauto", "nouser", "nofail"];
/// With one of these, the pod gets something of the node's in place of the export.
const NOT_NFS: &[&str] = &["bind", "rbind", "move", "remount", "loop", "bg"];

fn counts(option: &&str) -> bool {
    !option.is_empty() && !FSTAB_ONLY.contains(option) && !option.starts_with("x-systemd.")
}

/// An allowed option as a setting and its value: both `tcp` and `proto=tcp` give `("proto", "tcp")`. `None` if a tenant
/// may not use it.
fn meaning(option: &str) -> Option<(&'static str, &str)> {
    let find = |names: &[&'static str], name| names.iter().copied().find(|known| *known == name);
    match option.split_once('=') {
        Some((_, "")) => None,
        Some((name, value)) if value.bytes().all(|byte| byte.is_ascii_digit()) && NUMBERS.contains(&name) => {
            Some((find(NUMBERS, name)?, value.trim_start_matches('0')))
        }
        Some((name, value)) if value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".:".contains(&byte)) => {
            Some((find(WORDS, if name == "nfsvers" { "vers" } else { name })?, value))
        }
        Some(_) => None,
        None if ["tcp", "udp", "rdma"].contains(&option) => Some(("proto", option)),
        None if ["v3", "v4", "v4.0", "v4.1", "v4.2"].contains(&option) => Some(("vers", &option[1..])),
        None => {
            let choice = CHOICES.iter().find(|row| row.contains(&option)).map(|row| row[0]);
            Some((choice.or_else(|| find(SWITCHES, option.strip_prefix("no").unwrap_or(option)))?, option))
        }
    }
}

/// Like `meaning`, but any other option is split at its `=` into setting and value.
fn any_meaning(option: &str) -> (&str, &str) {
    meaning(option).unwrap_or_else(|| option.split_once('=').unwrap_or((option, "")))
}

/// Splits at commas as `mount` will: not inside double quotes.
fn split(element: &str) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    element.split(move |letter| {
        quoted ^= letter == '"';
        letter == ',' && !quoted
    })
}

pub fn is_writable(elements: &[String]) -> bool {
    !elements.iter().flat_map(|element| split(element)).any(|option| option == "ro")
}

/// Reads the options of a policy or a class, which may be those of a vendor's client.
pub fn check_administrators(elements: &[String]) -> Result<Vec<String>, String> {
    let mut options = Vec::new();
    for option in elements.iter().flat_map(|element| split(element)).map(str::trim).filter(counts) {
        if NOT_NFS.contains(&any_meaning(option).0) {
            return Err(format!("has {}, which can leave the pod without an NFS mount. Remove it.", quote(option)));
        }
        // An open quote would swallow the options after it, `ro` among them.
        if option.contains(|c: char| c.is_whitespace() || c.is_control()) || option.matches('"').count() % 2 == 1 {
            return Err(format!("has {}, which is not one option. Put commas between options.", quote(option)));
        }
        add(&mut options, option).map_err(|other| format!("has both {other} and {option}. Remove one."))?;
    }
    Ok(options)
}

/// Reads a JSON array or a comma list.
pub fn parse(text: &str) -> Result<Vec<String>, Flaw> {
    match text.trim() {
        "null" => Ok(Vec::new()),
        array if array.starts_with(['[', '"', '{']) => match serde_json::from_str::<Vec<String>>(array) {
            Ok(options) => check(&options),
            Err(_) => Err(Flaw::new(ParsePVFailed, r#"is unreadable. Write ["hard","vers=4.1"] or hard,vers=4.1."#)),
        },
        list => check(&[list.to_owned()]),
    }
}

/// Splits at commas as `mount` will, and keeps order and spelling.
fn check(elements: &[String]) -> Result<Vec<String>, Flaw> {
    let mut options = Vec::new();
    for option in elements.iter().flat_map(|element| element.split(',')).map(str::trim).filter(counts) {
        if option.len() > LONGEST || meaning(option).is_none() {
            let advice = format!("has {}, which is not an allowed NFS option. Correct or remove it.", quote(option));
            return Err(Flaw::new(UnsafeValue, advice));
        }
        // kubelet sorts the options, so the order cannot settle a contradiction.
        if let Err(other) = add(&mut options, option) {
            return Err(Flaw::new(ParsePVFailed, format!("has both {other} and {option}. Remove one.")));
        }
        if options.len() > MOST {
            return Err(Flaw::new(CreatePVFailed, format!("is too long. Use at most {MOST} options.")));
        }
    }
    Ok(options)
}

/// Appends `option` unless it is there in some spelling. Fails with the option that contradicts it.
pub fn add(options: &mut Vec<String>, option: &str) -> Result<(), String> {
    let new = any_meaning(option);
    // An administrator may have put several options into one element of a PV's list.
    let present = options.iter().flat_map(|element| split(element));
    let rivals: Vec<_> = present.filter(|other| any_meaning(other).0 == new.0).collect();
    if rivals.is_empty() {
        options.push(option.to_owned());
        return Ok(());
    }
    rivals.into_iter().find(|other| any_meaning(other) != new).map_or(Ok(()), |other| Err(other.to_owned()))
}

/// Equal for lists that mean the same.
pub fn canonical(options: &[String]) -> String {
    let mut meanings: Vec<_> = options.iter().filter_map(|option| meaning(option)).collect();
    meanings.sort_unstable();
    let write = |(what, how): (&str, &str)| {
        if NUMBERS.contains(&what) || WORDS.contains(&what) { format!("{what}={how}") } else { how.to_owned() }
    };
    meanings.into_iter().map(write).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn options_keep_their_order_and_spelling() {
        for (text, expected) in [
            (r#" ["nfsvers=4.1", "hard, noatime"] "#, "nfsvers=4.1 hard noatime"),
            ("timeo=600 , sec=krb5:krb5i,nolock,", "timeo=600 sec=krb5:krb5i nolock"),
            ("vers=3,nfsvers=3,v3", "vers=3"),
            ("defaults,auto,nouser,nofail,noauto,x-systemd.automount,_netdev,hard", "_netdev hard"),
            // What AWS, Azure and Google recommend.
            (
                "nfsvers=4.1,rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2,noresvport",
                "nfsvers=4.1 rsize=1048576 wsize=1048576 hard timeo=600 retrans=2 noresvport",
            ),
            ("vers=4,minorversion=1,sec=sys,nconnect=4", "vers=4 minorversion=1 sec=sys nconnect=4"),
            ("hard,timeo=600,retrans=3,resvport,async,tcp", "hard timeo=600 retrans=3 resvport async tcp"),
            ("null", ""),
            ("[]", ""),
            ("", ""),
        ] {
            assert_eq!(parse(text).unwrap().join(" "), expected);
        }
    }

    #[test]
    fn anything_but_an_ordinary_nfs_option_is_refused() {
        let refused = r#"bind rbind move remount bg user spread_reads remoteports=dns dir_mode=0777 X-mount.mode=777 helper=x addr=10.0.0.1 clientaddr=1 HARD
                         timeo=x sec= sec=a/b ["hard,bind"] nonosuid"#;
        for text in refused.split_whitespace() {
            assert_eq!(parse(text).unwrap_err().0, UnsafeValue, "{text}");
        }
        for text in ["[hard]", "[1]", "hard,soft", "tcp,proto=udp", "ro,rw"] {
            assert_eq!(parse(text).unwrap_err().0, ParsePVFailed, "{text}");
        }
        let many: Vec<_> = NUMBERS.iter().chain(WORDS).map(|name| format!("{name}=1")).collect();
        assert_eq!(parse(&format!("{},{}", many.join(","), SWITCHES.join(","))).unwrap_err().0, CreatePVFailed);
    }

    #[test]
    fn an_administrator_is_refused_only_what_is_no_nfs_mount() {
        let read = |text: &str| check_administrators(&[text.into()]).map(|options| options.join(" "));
        let vendors = r#"remoteports=10.0.0.1-10.0.0.8,spread_reads,defaults,spread_reads,context="a:b:s0:c1,c2""#;
        assert_eq!(read(vendors).unwrap(), r#"remoteports=10.0.0.1-10.0.0.8 spread_reads context="a:b:s0:c1,c2""#);
        for (text, cause) in [
            ("hard,bind", "without an NFS mount"),
            ("loop=/dev/loop0", "without an NFS mount"),
            ("bg", "without an NFS mount"),
            ("hard nosuid", "not one option"),
            ("context=\"a", "not one option"),
            ("remoteports=dns,remoteports=a", "has both"),
        ] {
            assert!(read(text).unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn equal_meanings_are_equal() {
        let read = |text| canonical(&parse(text).unwrap());
        assert_eq!(read("hard,nfsvers=3,tcp"), read(r#"["proto=tcp","vers=3","hard"]"#));
        assert_ne!(read("timeo=1"), read("retrans=1"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_is_accepted_hides_nothing_from_mount(text in "(hard|ro|rw|bind|sec=|vers=|4|,|,|,| |\"|=){0,6}") {
            if let Ok(options) = parse(&text) {
                let line = options.join(",");
                prop_assert!(!line.contains([' ', '"']) && line.split(',').all(|option| option != "bind"));
                prop_assert_eq!(parse(&line), Ok(options));
            }
        }
    }
}
