use std::{fs, process::Command};

use e2e::{WEBHOOK, tools};

#[test]
fn a_failure_names_its_cause_and_only_continue_hides_it_from_the_exit_status() {
    let folder = tempfile::tempdir().unwrap();
    let fix = |flags: &[&str]| {
        let mut command = Command::new(tools::binary(WEBHOOK));
        // A tenant's pod can have variables that look like settings.
        command.env("PVKIT_PORT", "tcp://10.0.0.1:80").current_dir(&folder);
        tools::output(command.args(["fix", "--uid", "1", "--termination-log=message", "missing"]).args(flags), "")
    };
    assert!(fix(&[]).unwrap_err().contains("cannot open \"missing\": No such file"));
    fs::remove_file(folder.path().join("message")).unwrap();
    fix(&["--on-error", "continue"]).unwrap();
    assert!(fs::read_to_string(folder.path().join("message")).unwrap().contains("Give a folder that exists"));
}
