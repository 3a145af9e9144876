//! The choice for one entry, as tables and as properties. Each row says which rule it shows.

use proptest::{option, prelude::*, sample::select, test_runner::RngSeed};

use crate::{
    Modes, Owner, Place, Rights, User,
    choice::{Policy, Role, Trust},
    entry::Kind,
    outcome::{Remedy, Why},
    users::Users,
};

/// `1000:2000 755`.
fn rights(text: &str) -> Rights {
    let [uid, gid, mode] = text.split([':', ' ']).collect::<Vec<_>>()[..] else { panic!("{text}") };
    let mode = u32::from_str_radix(mode, 8).unwrap();
    Rights { uid: uid.parse().unwrap(), gid: gid.parse().unwrap(), mode, acl: None }
}

/// `pod` starts with the place's users, as in `--place`. The words that may follow are those that are looked for here.
fn with_policy<T>(trust: Trust, pod: &str, now: &Rights, judge: impl Fn(&Policy, Role) -> T) -> T {
    let words: Vec<_> = pod.split(' ').collect();
    let has = |word| words.contains(&word);
    let value = |name: &str| words.iter().find_map(|word| word.strip_prefix(name));
    let number = |name| value(name).map(|id| id.parse::<u32>().unwrap());
    let place: Place = format!("{}=.", words[0]).parse().unwrap();
    let all = [&*place.writers, &place.readers].concat();
    let (groups, named) = (Vec::from_iter(number("in=")), Owner { uid: number("uid="), gid: number("gid=") });
    let mode = value("mode=").map(|mode| u32::from_str_radix(mode, 8).unwrap());
    let policy = Policy {
        users: Users { place: &place, all: &all, fs_group: number("fs="), supplemental_groups: &groups },
        trust,
        owner: Some(named).filter(|named| *named != Owner::default()),
        modes: Modes { directory_mode: mode, file_mode: mode },
        former_owner: number("former=").unwrap_or(0),
        has_acls: !has("no-acls"),
    };
    let role = Role {
        kind: if has("file") { Kind::File } else { Kind::Directory },
        is_place: !has("below"),
        is_new: has("new"),
        is_empty: has("empty") || has("new"),
        is_privileged: has("file") && now.mode & 0o6000 != 0,
        inside_private: number("inside="),
    };
    judge(&policy, role)
}

/// Each row has what it shows, the pod, the entry, and what that becomes. A result ends in its ACL's groups.
fn check(trusts: &[Trust], table: &[(&str, &str, &str, &str)]) {
    for trust in trusts {
        for (shows, pod, now, expected) in table {
            let before = rights(now);
            let Rights { uid, gid, mode, acl } =
                with_policy(*trust, pod, &before, |policy, role| policy.choose(&before, role));
            let kept = acl.iter().flat_map(|acl| &acl.groups).map(|(gid, bits)| format!(" {gid}={bits}"));
            let after: String = [format!("{uid}:{gid} {mode:o}")].into_iter().chain(kept).collect();
            assert_eq!(after, if *expected == "stays" { *now } else { *expected }, "{shows} ({trust:?})");
        }
    }
}

const ANY: [Trust; 3] = [Trust::Own, Trust::Shared, Trust::Vouched];
const DEFAULT: [Trust; 2] = [Trust::Own, Trust::Shared];

#[test]
fn an_empty_mounted_directory_of_roots_becomes_the_pods() {
    check(
        &ANY,
        &[
            ("1: user and fsGroup", "1 fs=5 empty", "0:0 755", "1:5 2775"),
            ("1: also if it is usable", "1 fs=5 empty", "0:0 777", "1:5 2777"),
            ("1: nothing in it is private", "1 fs=5 empty", "0:0 700", "1:5 2770"),
            ("1: kubelet has applied fsGroup", "1 fs=5 empty", "0:5 2777", "1:5 2777"),
            ("1: the first user owns it", "1,2 fs=5 empty", "0:0 755", "1:5 2775"),
            ("1: the image decides the user", "any fs=5 empty", "0:0 755", "0:5 2775"),
            ("1: no fsGroup", "1:7 empty", "0:0 755", "1:7 755"),
            ("1: runAsGroup for fsGroup", "any:7 empty", "0:0 755", "0:7 2775"),
            ("1: the second user's group", "1:1,2:2 empty", "0:0 755", "1:2 2775"),
            ("1: a supplemental group", "1,2 in=9 empty", "0:0 755", "1:9 2775"),
            ("1: a reader without a group", "1+2 empty", "0:0 700", "1:0 755"),
            ("1: root stays by fsGroup", "root,1 fs=5 empty", "0:0 755", "0:5 2775"),
            ("1: root stays by runAsGroup", "root,1:7 empty", "0:0 755", "0:7 2775"),
            ("1: root stays, as all may write", "root,1 empty", "0:0 777", "stays"),
            ("1: root cannot stay, and can still write", "root,1 empty", "0:0 755", "1:0 775"),
            ("1: a reader gets no more than reading", "root+2 fs=5 empty", "0:0 700", "0:5 2750"),
            ("1: a reader who can read", "root+2 fs=5 empty", "0:0 755", "stays"),
            ("1: not another user's", "1 empty", "2:2 755", "stays"),
        ],
    );
    check(&DEFAULT, &[("1: not another group's", "1 empty", "0:7 755", "stays")]);
}

#[test]
fn data_gets_fs_group_and_never_another_owner() {
    check(
        &DEFAULT,
        &[
            ("2: a mounted directory with data", "1 fs=5", "0:0 755", "0:5 2775"),
            ("2: a mounted file", "1 fs=5 file", "0:0 644", "0:5 664"),
            ("3: another user's", "1 fs=5", "2:2 755", "2:5 2775"),
            ("3: a second user of the pod", "1,2 fs=5", "1:1 755", "1:5 2775"),
            ("3: usable", "1 fs=5", "0:0 777", "stays"),
            ("3: usable by a supplemental group", "1 fs=5 in=9", "0:9 775", "stays"),
            ("3: read-only by its owner's choice", "1 fs=5 file", "1:1 444", "stays"),
            ("3: no fsGroup", "1:1", "0:0 755", "stays"),
            ("3: root's private data", "1 fs=5", "0:0 700", "stays"),
            ("3: a key for a group", "1 fs=5 file", "0:1 640", "stays"),
            ("3: in a private directory", "1 fs=5 file below inside=0", "0:0 644", "stays"),
        ],
    );
    check(
        &ANY,
        &[
            ("3: a user's private data", "1 fs=5", "2:2 750", "stays"),
            ("3: a user's private file", "1 fs=5 file below", "2:2 600", "stays"),
            ("3: the pod's own key", "1,2 fs=5 file below", "1:1 600", "stays"),
            ("3: setuid", "1 fs=5 file below", "0:0 4755", "stays"),
            ("3: setgid", "1 fs=5 file below", "2:2 2755", "stays"),
            ("3: a home that may be the image's", "any fs=5 below", "2:2 755", "stays"),
            ("3: the same beside a known user", "1,any fs=5", "2:2 755", "stays"),
        ],
    );
}

#[test]
fn below_a_mounted_directory_only_the_pods_own_volume_gets_fs_group() {
    let table = [
        ("4: a directory", "1 fs=5 below", "0:0 755", "0:5 2775"),
        ("4: kubelet's bits for the owner too", "1 fs=5 file below", "2:2 444", "2:5 664"),
        ("4: root's, for the image's user", "any fs=5 file below", "0:0 644", "0:5 664"),
        ("4: the old group keeps its rights", "1 fs=5 file below", "2:2 664", "2:5 664 2=6"),
    ];
    check(&[Trust::Own, Trust::Vouched], &table);
    check(&[Trust::Shared], &table.map(|(shows, pod, now, _)| (shows, pod, now, "stays")));
}

#[test]
fn a_group_with_more_rights_than_others_never_loses_them() {
    check(
        &ANY,
        &[
            ("1: by an ACL entry", "1 fs=5 empty", "0:0 770", "1:5 2770 0=7"),
            ("1: without ACLs it stays the group", "1 fs=5 empty no-acls", "0:0 770", "1:0 770"),
            ("1: runAsGroup does not replace it", "1:1 empty", "0:0 770", "1:0 770"),
            ("1: a new subPath in a team's share", "1 fs=5 new", "0:9 2770", "1:5 2770 9=7"),
            ("3: without ACLs", "any fs=5 no-acls", "0:0 775", "stays"),
        ],
    );
    check(&[Trust::Own, Trust::Vouched], &[("3: by an ACL entry", "1 fs=5", "0:9 2775", "0:5 2775 9=7")]);
    check(&[Trust::Shared], &[("3: others' new files must keep their group", "1 fs=5", "0:9 2775", "stays")]);
}

#[test]
fn where_an_administrator_vouches_roots_unusable_entries_go_to_the_user() {
    check(
        &[Trust::Vouched],
        &[
            ("recursive: private, and stays so", "1 fs=5", "0:0 700", "1:0 700"),
            ("recursive: a key", "1 fs=5 file below", "0:0 600", "1:0 600"),
            ("recursive: no fsGroup", "1 file below", "0:0 644", "1:0 644"),
            ("recursive: to whoever has the directory", "1,2 fs=5 file below inside=2", "0:0 644", "2:0 644"),
            ("recursive: not from a stranger's directory", "1 fs=5 file below inside=3", "0:0 644", "stays"),
            ("recursive: not another user's", "1 file below", "2:2 644", "stays"),
            ("recursive: nobody to give it to", "any fs=5 below", "0:0 700", "stays"),
            ("recursive: root without capabilities needs it", "root,1,0:0 file below", "0:0 644", "stays"),
        ],
    );
}

#[test]
fn a_named_owner_takes_all_but_the_files_of_other_containers_and_workloads() {
    check(
        &ANY,
        &[
            ("2: root's private data", "1 uid=1 fs=5 below", "0:0 700", "1:0 700"),
            ("2: the former owner's", "1 uid=1 gid=1 below former=2", "2:2 755", "1:1 755"),
            ("2: beside root", "root,1 uid=1 fs=5 empty", "0:5 2775", "1:5 2775"),
            ("2: the other user gets fsGroup", "1,2 uid=1 fs=5", "3:3 755", "1:5 2775"),
            ("2: not another container's", "1,2 uid=1 fs=5 below", "2:2 700", "stays"),
            ("2: not what is only read", "+1 uid=1 below", "0:0 755", "stays"),
            ("3: the named owner's own setuid program", "1,2 uid=1 fs=5 file below", "1:1 4755", "stays"),
            ("2: a program loses setuid", "1 uid=1 file below", "0:0 4755", "1:0 755"),
        ],
    );
    check(&[Trust::Own, Trust::Vouched], &[("2: a third user's", "1 uid=1 below former=2", "3:3 700", "1:3 700")]);
    check(
        &[Trust::Shared],
        &[
            ("2: not a third user's", "1 uid=1 below former=2", "3:3 755", "stays"),
            ("2: the old group keeps its rights", "1 gid=1", "0:9 775", "0:1 775 9=7"),
        ],
    );
}

#[test]
fn an_exact_mode_is_set_unless_it_harms_whoever_set_the_entry_up() {
    check(
        &ANY,
        &[
            ("mode: root's", "root mode=777", "0:0 755", "0:0 777"),
            ("mode: the pod's", "1 mode=2775", "1:1 755", "1:1 2775"),
            ("mode: wider for a stranger", "root mode=777", "2:2 755", "2:2 777"),
            ("mode: not narrower for a stranger", "root mode=700", "2:2 755", "stays"),
            ("mode: not on private data", "999 mode=777", "999:999 700", "stays"),
            ("mode: not if a user loses", "1 in=9 mode=750", "0:9 2775", "stays"),
            ("mode: a fresh directory's, whatever it costs", "1,2 fs=5 mode=755 empty", "0:0 777", "1:5 755"),
        ],
    );
    check(
        &DEFAULT,
        &[
            ("mode: not below", "1 mode=666 file below", "0:0 644", "stays"),
            ("mode: rule 3 sees the result", "1 fs=5 mode=755", "0:0 700", "0:5 755"),
        ],
    );
}

#[test]
fn what_stays_unusable_has_the_remedy_for_whose_it_is() {
    for (shows, pod, now, expected) in [
        ("5: root's", "1 fs=5", "0:0 700", Some(Remedy::NameOwner(Some(1)))),
        ("5: root's, for the image's user", "any fs=5", "0:0 700", Some(Remedy::NameOwner(None))),
        ("5: another user's", "1 fs=5", "2:2 700", Some(Remedy::RunAsOrNameOwner(Some(1)))),
        ("5: a team's", "1 fs=5", "0:9 2775", Some(Remedy::JoinGroup)),
        ("5: another container's", "1,2 file below", "2:2 644", Some(Remedy::RunAsOwner)),
        ("5: the named owner's", "1 uid=7", "7:7 700", Some(Remedy::RunAsOwner)),
        ("5: out of the named owner's reach", "1 uid=1 below", "3:3 755", Some(Remedy::GoDeeper)),
        ("5: usable", "1", "1:1 700", None),
        ("5: mounted past what another container has closed", "1,2 inside=1", "1:0 755", Some(Remedy::RunAsOwner)),
        ("5: closed by another container", "1,2 fs=5", "2:2 700", None),
        ("5: the image's user is the named one", "any uid=7", "7:7 700", None),
        ("5: a program is only run", "1 file below", "0:0 4755", None),
    ] {
        let now = rights(now);
        let remedy = with_policy(Trust::Shared, pod, &now, |policy, role| match policy.finding(&now, role)? {
            Why::Unusable(unusable) => Some(unusable.remedy),
            other => panic!("{other:?}"),
        });
        assert_eq!(remedy, expected, "{shows}");
    }
}

/// A process as it really runs, and as much of that as its pod says.
fn process() -> impl Strategy<Value = ((u32, u32), User)> {
    (0..4_u32, 0..4_u32, any::<[bool; 2]>()).prop_map(|(uid, gid, [names_uid, names_gid])| {
        let gid_is_known = names_gid || uid == 0;
        ((uid, gid), User { uid: (names_uid || uid == 0).then_some(uid), gid: gid_is_known.then_some(gid) })
    })
}

/// The kernel's rule, apart from the code under test.
fn access(entry: &Rights, uid: u32, groups: &[u32]) -> u32 {
    let kept = entry.acl.iter().flat_map(|acl| &acl.groups).filter(|(gid, _)| groups.contains(gid));
    let as_group = groups.contains(&entry.gid).then(|| entry.acl.as_ref().map_or(7, |acl| acl.owning_group));
    match kept.map(|(_, bits)| *bits).chain(as_group).reduce(|one, other| one | other) {
        _ if entry.uid == uid => (entry.mode >> 6) & 7,
        Some(bits) => bits & (entry.mode >> 3) & 7,
        None => entry.mode & 7,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn by_default_nobody_loses_access_and_with_any_settings_a_second_run_changes_nothing(
        processes in prop::collection::vec(process(), 1..4),
        (writing, trust, has_acls) in (1..4_usize, select(ANY.to_vec()), any::<bool>()),
        (fs_group, supplemental) in (option::of(0..4_u32), prop::collection::vec(0..4_u32, 0..2)),
        (uid, gid, mode) in (0..4_u32, 0..4_u32, 0..0o1000_u32),
        (kind, is_place, is_empty) in (select(vec![Kind::Directory, Kind::File]), any::<bool>(), any::<bool>()),
        owner in option::weighted(0.2, (option::of(0..4_u32), option::of(0..4_u32))),
        exact in option::weighted(0.2, select(vec![0o700, 0o750, 0o755, 0o775, 0o777])),
    ) {
        let all: Vec<_> = processes.iter().map(|(_, user)| *user).collect();
        let (writers, readers) = all.split_at(writing.min(all.len()));
        let root_writes = writers.iter().any(|user| user.uid == Some(0));
        let place = Place { writers: writers.to_vec(), readers: readers.to_vec(), root_writes, ..Place::default() };
        let policy = Policy {
            users: Users { place: &place, all: &all, fs_group, supplemental_groups: &supplemental },
            trust,
            owner: owner.map(|(uid, gid)| Owner { uid, gid }),
            modes: Modes { directory_mode: exact, file_mode: exact },
            former_owner: uid,
            has_acls,
        };
        let role = Role { kind, is_place, is_empty: is_empty && is_place && kind == Kind::Directory, ..Role::default() };
        let before = Rights { uid, gid, mode, acl: None };
        let after = policy.choose(&before, role);
        prop_assert_eq!(&policy.choose(&after, role), &after, "from {}", before);
        if owner.is_some() || exact.is_some() {
            return Ok(());
        }

        for (index, ((uid, gid), _)) in processes.iter().enumerate() {
            let groups: Vec<_> = fs_group.iter().chain(&supplemental).chain([gid]).copied().collect();
            let used = if index < writing { kind.bits_to_write() } else { kind.bits_to_read() };
            let lost = used & access(&before, *uid, &groups) & !access(&after, *uid, &groups);
            // Whoever becomes an owner is bound by the owner's bits, and can change those.
            prop_assert!(lost == 0 || (after.uid == *uid && before.uid != *uid), "{}:{} from {} to {}", uid, gid, before, after);
        }
        let lost = access(&before, 9, &[before.gid]) & !access(&after, 9, &[before.gid]);
        prop_assert_eq!(lost, 0, "another workload in the old group, from {} to {}", before, after);
        let may_change_hands = before.uid == 0 && (role.is_empty || trust == Trust::Vouched);
        prop_assert!(may_change_hands || after.uid == before.uid);
    }
}
