//! Turns a container's `subPathExpr` into an argument for our container, which kubelet expands to the same path.
//!
//! Plain values are filled in here. For a value that only kubelet knows, our container gets a variable with the same
//! source. Its name is ours: a tenant must not choose the name of a variable in a process that runs as root.

use common::values::text::quote;
use serde_json::{Value, json};

use crate::model::{
    expansion::{Piece, literal, pieces},
    pod::{Container, Variable},
    pod_field,
};

/// A variable can refer twice to the one before it, so the work can double with each variable. These limits end that.
const MOST_REFERENCES: usize = 32;
const LONGEST_PATH: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Expressions {
    /// The `valueFrom` of each variable that our container needs.
    sources: Vec<Value>,
    on_node: bool,
}

/// Whether the node agent can find the value of a `valueFrom`. It may read pods, but no ConfigMap or Secret.
pub fn is_known_on_node(source: &Value) -> bool {
    source["fieldRef"]["fieldPath"].as_str().is_some_and(pod_field::is_known)
}

impl Expressions {
    pub fn new(on_node: bool) -> Self {
        Self { sources: Vec::new(), on_node }
    }

    /// The entries for our container's `env`.
    pub fn variables(&self) -> Vec<Value> {
        let variable = |(index, source)| json!({"name": name(index), "valueFrom": source});
        self.sources.iter().enumerate().map(variable).collect()
    }

    pub fn translate(&mut self, expression: &str, container: &Container) -> Result<String, String> {
        let (mut path, mut references) = (String::new(), 0);
        let variables = container.variables().ok_or_else(|| "its container's env is over 64 KiB".to_owned());
        variables
            .and_then(|variables| self.fill(expression, &variables, &mut path, &mut references))
            .map_err(|why| format!("the subPathExpr {} cannot be followed: {why}", quote(expression)))?;
        Ok(path)
    }

    /// A variable's value can refer only to those that come before it.
    fn fill(
        &mut self,
        text: &str,
        known: &[Variable],
        path: &mut String,
        references: &mut usize,
    ) -> Result<(), String> {
        if path.len() + text.len() > LONGEST_PATH || *references > MOST_REFERENCES {
            return Err("it is too long".into());
        }
        for piece in pieces(text) {
            let wanted = match piece {
                Piece::Variable(wanted) => wanted,
                Piece::Text(text) => {
                    path.push_str(&literal(text));
                    continue;
                }
            };
            *references += 1;
            let index = known.iter().rposition(|variable| variable.name == wanted);
            let index = index.ok_or_else(|| format!("its container's env has no {}", quote(wanted)))?;
            match &known[index] {
                Variable { value_from: Some(source), .. } => path.push_str(&self.refer_to(source, wanted)?),
                Variable { value, .. } => {
                    self.fill(value.as_deref().unwrap_or_default(), &known[..index], path, references)?;
                }
            }
        }
        Ok(())
    }

    fn refer_to(&mut self, source: &Value, variable: &str) -> Result<String, String> {
        // A pod's field, or a required key of a ConfigMap or Secret, has the same value in every container. An optional
        // key that is missing would leave our variable unset, and kubelet would pass `$(PLACE_0)` on as it is.
        let is_required_key = |kind: &str| source[kind].is_object() && source[kind]["optional"] != true;
        let is_the_same_for_us =
            source["fieldRef"].is_object() || is_required_key("configMapKeyRef") || is_required_key("secretKeyRef");
        if !is_the_same_for_us || source.to_string().len() > 1024 || self.sources.len() > MOST_REFERENCES {
            return Err(format!("{} is optional, or from a source that only its container has", quote(variable)));
        }
        if self.on_node && !is_known_on_node(source) {
            return Err(format!("the node agent cannot read {}: take it from the pod's metadata", quote(variable)));
        }
        let index = self.sources.iter().position(|known| known == source).unwrap_or_else(|| {
            self.sources.push(source.clone());
            self.sources.len() - 1
        });
        Ok(format!("$({})", name(index)))
    }
}

fn name(index: usize) -> String {
    format!("PLACE_{index}")
}
