//! Runs the commands of a guide as they are written.

use std::{collections::VecDeque, env, fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use crate::{cluster::Cluster, tools};

impl Cluster {
    /// Applies every `yaml` block of a page's text.
    pub fn apply_examples(&self, page: &str) {
        for block in blocks(page, "yaml") {
            self.kubectl(&["apply", "-f", "-"], &block).unwrap();
        }
    }
}

fn blocks(page: &str, language: &str) -> VecDeque<String> {
    page.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

pub struct Guide {
    /// The `sh` blocks that have yet to run.
    pub blocks: VecDeque<String>,
    /// Stands for the reader's checkout.
    folder: PathBuf,
}

impl Guide {
    pub fn open(cluster: &Cluster, name: &str) -> Self {
        Self::open_page(cluster, &format!("guides/{name}"))
    }

    /// `page` is a path below `docs`, without `.md`.
    pub fn open_page(cluster: &Cluster, page: &str) -> Self {
        let text = fs::read_to_string(tools::repository().join(format!("docs/{page}.md"))).unwrap();
        let folder = cluster.sandbox.folder.join(page.replace('/', "-"));
        fs::create_dir(&folder).unwrap();
        symlink(tools::repository().join("manifests"), folder.join("manifests")).unwrap();
        Self { blocks: blocks(&text, "sh"), folder }
    }

    /// Runs the next block, and returns what it printed.
    #[track_caller]
    pub fn follow(&mut self, cluster: &Cluster) -> String {
        // A test that fails must not wait as long as a reader would.
        let block = self.blocks.pop_front().expect("the guide has no more commands").replace("=30m", "=1m");
        let kubectl = tools::kubernetes("kubectl");
        let programs = [kubectl, tools::binary(crate::NFS)].map(|file| file.parent().unwrap().display().to_string());
        let path = format!("{}:{}", programs.join(":"), env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell.env_clear().env("PATH", path).env("HOME", &cluster.sandbox.folder).env("KUBECONFIG", &cluster.kubeconfig);
        let output = tools::output(shell.current_dir(&self.folder).args(["-euo", "pipefail", "-c", &block]), "");
        output.unwrap_or_else(|cause| panic!("{block}failed: {cause}"))
    }

    #[track_caller]
    pub fn finish(self) {
        assert!(self.blocks.is_empty(), "no test runs {:?}", self.blocks);
    }
}
