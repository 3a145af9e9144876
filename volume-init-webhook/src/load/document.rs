//! One object, from a file or from the cluster.

use serde_json::Value;

pub struct Document {
    /// The file, for messages.
    pub origin: String,
    pub object: Value,
}

impl Document {
    pub fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        let metadata = &self.object["metadata"];
        metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default()
    }

    pub fn namespace<'a>(&'a self, default: &'a str) -> &'a str {
        self.object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(default)
    }

    pub fn title(&self) -> String {
        format!("{}: {} {}", self.origin, self.kind(), self.name())
    }
}
