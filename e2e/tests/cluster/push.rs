//! `scripts/push` against a real registry on loopback, which asks for a password, and what is in the images.

use std::{fs, path::Path, process::Command};

use base64::prelude::*;
use e2e::{
    SERVICES, WEBHOOK,
    cluster::Cluster,
    process::{Process, Sandbox},
    tools, until,
};
use serde_json::json;

/// The user `pvkit` with the password `test`, as `htpasswd -B` writes it.
const USERS: &str = "pvkit:$2b$05$pvkitpvkitpvkitpvkitpeJkU/8XY84AyTDYbQitee9eYqZAqbl52\n";

/// Starts `docker-registry` on loopback, and returns it with its address.
pub fn start_registry(sandbox: &Sandbox, program: &Path) -> (Process, String) {
    let settings = json!({
        "version": 0.1, "http": {"addr": "127.0.0.1:0"}, "storage": {"filesystem": {"rootdirectory": "registry"}},
        "auth": {"htpasswd": {"realm": "test", "path": sandbox.write("users", USERS)}},
    });
    let registry = sandbox.spawn(program, &["serve".into(), sandbox.write("settings.yml", settings.to_string())], &[]);
    let address = || Some(registry.log().split_once("listening on ")?.1.split('"').next()?.to_owned());
    let address = until("the registry", address, Option::is_some).unwrap();
    (registry, address)
}

#[test]
#[ignore = "builds for two architectures: `just test-push`"]
fn one_tag_holds_both_architectures_and_each_image_runs() {
    let sandbox = Sandbox::default();
    let program = tools::output(Command::new("which").arg("docker-registry"), "").expect("install docker-registry");
    let (_registry, address) = start_registry(&sandbox, program.trim().as_ref());

    let run = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.current_dir(tools::repository()).env("DOCKER_CONFIG", &sandbox.folder).args(arguments);
        tools::output(command.env("PROFILE", std::env::var("PROFILE").unwrap_or_else(|_| "quick".into())), "")
    };
    let login = json!({"auths": {&address: {"auth": BASE64_STANDARD.encode("pvkit:test")}}});
    sandbox.write("config.json", login.to_string());
    tools::progress(&run("scripts/push", &[&format!("{address}/team")]).unwrap());

    let store = format!("--root={0}/store --runroot={0}/run --storage-driver=vfs", sandbox.folder.display());
    let buildah = |words: &str| run("buildah", &format!("{store} {words}").split(' ').collect::<Vec<_>>());
    let version = env!("CARGO_PKG_VERSION");
    for service in SERVICES {
        for (architecture, runner) in [("amd64", "env"), ("arm64", "qemu-aarch64")] {
            let pull = format!(
                "from --quiet --pull-always --tls-verify=false --arch={architecture} {address}/team/{service}:{version}"
            );
            let root = buildah(&format!("mount {}", buildah(&pull).unwrap().trim())).unwrap();
            let said = run(runner, &[&format!("{}/{service}", root.trim()), "--version"]);
            assert_eq!(said.unwrap(), format!("{service} {version}\n"));
        }
    }
    sandbox.write("config.json", "{}");
    let refusal = buildah(&format!("pull --tls-verify=false {address}/team/nfs-provisioner:other")).unwrap_err();
    assert!(refusal.contains("authentication required"), "{refusal}");
}

#[test]
#[ignore = "needs Buildah: `just test-push`"]
fn the_manuals_commands_take_the_program_out_of_its_image() {
    let cluster = Cluster::with(WEBHOOK, &[]);
    cluster.make_ready(WEBHOOK);
    cluster.use_local_path();
    let _webhook = cluster.run(WEBHOOK, &[]);
    cluster.check_finds(WEBHOOK, &[]);

    let page = fs::read_to_string(tools::repository().join("docs/install.md")).unwrap();
    let block = page.split("```").find(|block| block.contains("buildah build --output")).unwrap();
    let image = block.split("FROM ").nth(1).unwrap().split('"').next().unwrap();
    let folder = cluster.sandbox.folder.display();
    let store = format!("[storage]\ndriver = 'vfs'\ngraphroot = '{folder}/store'\nrunroot = '{folder}/run'");
    let mut shell = Command::new("bash");
    shell
        .current_dir(&cluster.sandbox.folder)
        .env("KUBECONFIG", &cluster.kubeconfig)
        .env("BUILDAH_ISOLATION", "chroot");
    shell.env("CONTAINERS_STORAGE_CONF", cluster.sandbox.write("storage.conf", store));
    // The image is in Buildah's store under the manual's name, so no registry is asked.
    let (checkout, program) = (tools::repository().display(), tools::binary(WEBHOOK));
    let script = format!(
        "mkdir context reader; cp {checkout}/LICENSE {} context
         buildah build --file {checkout}/Dockerfile --target {WEBHOOK} --tag {image} context; cd reader
         {}",
        program.display(),
        block.strip_prefix("sh").unwrap()
    );
    let printed = tools::output(shell.args(["-ec", &script]), "").unwrap();
    assert!(printed.contains("ok, 0 failed, 0 not checked"), "{printed}");
}
