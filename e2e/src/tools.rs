//! Finds, installs or builds the programs that a run needs.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

use serde_json::Value;

const PINNED: &str = "1.34.3";
const PROGRAMS: [&str; 6] =
    ["etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];
const PACKAGES: [&str; 4] = ["postgresql=17", "openssh=10", "kubernetes-helm=4", "kubernetes-helm=3"];

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Goes around the test runner's capture, so that a slow step is seen while it runs.
pub fn progress(message: &str) {
    let _ = writeln!(std::io::stderr(), "{message}");
}

/// Runs a command to its end. Returns its standard output, or on failure its standard error.
pub fn output(command: &mut Command, input: &str) -> Result<String, String> {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|file| file.is_file())
}

/// One of etcd, kubectl and the Kubernetes servers, in the version `KUBERNETES_VERSION` or else the pinned one.
pub fn kubernetes(program: &str) -> PathBuf {
    static INSTALLED: LazyLock<Result<Option<PathBuf>, String>> = LazyLock::new(install);
    match &*INSTALLED {
        Ok(Some(folder)) => folder.join(program),
        Ok(None) => on_path(program).unwrap(),
        Err(cause) => panic!("no Kubernetes control plane: {cause}"),
    }
}

/// The folder for what outlasts a run, and a lock that keeps other runs out of it.
fn cache() -> Result<(PathBuf, File), String> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.ok_or("set HOME or XDG_CACHE_HOME")?.join("pvkit");
    let lock = fs::create_dir_all(&cache).and_then(|()| File::create(cache.join("lock")));
    let lock = lock.and_then(|file| file.lock().map(|()| file));
    let lock = lock.map_err(|error| format!("{}: {error}", cache.display()))?;
    Ok((cache, lock))
}

/// The folder with the programs, or `None` if those on `PATH` will do.
fn install() -> Result<Option<PathBuf>, String> {
    let version = env::var("KUBERNETES_VERSION").unwrap_or_else(|_| PINNED.into());
    let found = output(Command::new("kube-apiserver").arg("--version"), "");
    if found.is_ok_and(|found| found.contains(&format!("v{version}"))) && PROGRAMS.iter().all(|p| on_path(p).is_some())
    {
        return Ok(None);
    }
    let packages = [format!("kubernetes-server={version}"), format!("kubernetes-client={version}"), "etcd=3.4".into()];
    let hint = |cause| format!("{cause}, or put {} (v{version}) on PATH", PROGRAMS.join(", "));
    Ok(Some(environment(&format!("kubernetes-{version}"), &packages).map_err(hint)?.join("bin")))
}

/// The folder that a package of conda-forge is installed in, with its programs in `bin`. A name without `=VERSION`
/// stands for the first version in `PACKAGES`.
pub fn package(name: &str) -> PathBuf {
    let pinned = PACKAGES.iter().find(|pinned| **pinned == name || pinned.split('=').next() == Some(name));
    let pinned = pinned.expect("no such package");
    environment(&pinned.replace('=', "-"), &[(*pinned).to_owned()]).unwrap_or_else(|cause| panic!("{cause}"))
}

fn environment(name: &str, packages: &[String]) -> Result<PathBuf, String> {
    let (cache, _lock) = cache()?;
    let prefix = cache.join(name);
    let complete = prefix.join("complete");
    if complete.exists() {
        return Ok(prefix);
    }
    let installers = env::var_os("MAMBA_EXE").map(PathBuf::from).into_iter();
    let mut installers = installers.chain(["micromamba", "mamba", "conda"].into_iter().filter_map(on_path));
    let installer = installers.next().ok_or("install micromamba, mamba or conda")?;
    progress(&format!("Installing {name} from conda-forge into {}", prefix.display()));
    let _ = fs::remove_dir_all(&prefix);
    let mut create = Command::new(&installer);
    create.args(["create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"]).arg(&prefix);
    create.args(packages).stdin(Stdio::null()).stdout(std::io::stderr());
    if !create.status().is_ok_and(|status| status.success()) {
        return Err(format!("{} could not install {name}: see its messages", installer.display()));
    }
    fs::write(complete, "").map_err(|error| error.to_string())?;
    Ok(prefix)
}

/// A service's binary, built from the present source, in the profile of the running program.
pub fn binary(service: &str) -> PathBuf {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let this = env::current_exe().unwrap();
        let folder = this.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).unwrap();
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo
            .current_dir(repository())
            .args(["build", "--workspace"])
            .args(crate::SERVICES.map(|name| format!("--bin={name}")));
        cargo
            .args(folder.ends_with("release").then_some("--release"))
            .arg("--target-dir")
            .arg(folder.parent().unwrap());
        // Cargo builds the dependencies with other features when no test is among the targets, so a second time.
        cargo.args(this.parent().unwrap().ends_with("deps").then_some("--test=cluster"));
        // Build scripts watch the variables that cargo sets for this program, and would run again.
        for (name, _) in env::vars_os() {
            if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
                cargo.env_remove(name);
            }
        }
        assert!(cargo.status().unwrap().success(), "the services do not build");
        folder.to_owned()
    });
    BUILT.join(service)
}

/// The files of an earlier commit, with its three programs in `bin`. They are built once, and then cached.
pub fn release(commit: &str) -> PathBuf {
    let folder = cache().unwrap().0.join(format!("release-{commit}"));
    if folder.join("bin").exists() {
        return folder;
    }
    progress(&format!("Building the commit {commit} in {}", folder.display()));
    fs::create_dir_all(&folder).unwrap();
    let run =
        |program: &str, arguments: &[&str]| output(Command::new(program).args(arguments).current_dir(&folder), "");
    let archive = folder.join("source.tar");
    output(Command::new("git").current_dir(repository()).args(["archive", commit, "--output"]).arg(archive), "")
        .unwrap();
    run("tar", &["-xf", "source.tar"]).unwrap();
    run("cargo", &["build", "--locked", "--workspace", "--exclude=e2e", "--target-dir=target"]).unwrap();
    fs::create_dir_all(folder.join("built")).unwrap();
    for service in crate::SERVICES {
        fs::copy(folder.join("target/debug").join(service), folder.join("built").join(service)).unwrap();
    }
    fs::rename(folder.join("built"), folder.join("bin")).unwrap();
    fs::remove_dir_all(folder.join("target")).unwrap();
    folder
}

/// The objects that kustomize makes of a folder.
pub fn kustomize(folder: &str) -> Vec<Value> {
    let text = output(Command::new(kubernetes("kubectl")).current_dir(repository()).args(["kustomize", folder]), "");
    crate::yaml::read(&text.unwrap()).unwrap()
}

/// A crate's code without its tests, by each file's path below `src`.
pub fn sources(folder: &str) -> BTreeMap<PathBuf, String> {
    let root = repository().join(folder).join("src");
    let (mut sources, mut left) = (BTreeMap::new(), vec![root.clone()]);
    while let Some(path) = left.pop() {
        if path.file_stem().is_some_and(|stem| stem == "tests") {
            continue;
        }
        if path.is_dir() {
            left.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        sources.insert(path.strip_prefix(&root).unwrap().to_owned(), code.to_owned());
    }
    sources
}
