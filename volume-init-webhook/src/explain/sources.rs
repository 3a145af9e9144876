//! Where `explain` finds objects: in the files first, then in the cluster if there is one.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, ensure};
use common::cluster::{
    api::{self, Api},
    kind::{CLAIM, Kind, NAMESPACE, POD},
    object::{self, Object, Unreadable},
    query::Query,
};
use serde_json::{Value, json};

use super::{Arguments, settings};
use crate::{
    load::{document::Document, fetch, stored, workload::Workload},
    model::{
        claim::CLASS,
        initializer::INITIALIZER,
        names::NAME,
        pod::Pod,
        rules::{self, Rules},
    },
    plan::{self, Decision, Options},
    state::{Facts, Fetched, State, WORKSPACE},
};

/// A kubeconfig may name a cluster that is long gone, and the files are to be explained all the same.
const TIMEOUT: Duration = Duration::from_secs(5);
/// For a list of all pods or PVCs.
const LIST_TIMEOUT: Duration = Duration::from_mins(5);

/// The cluster-scoped kinds that are taken from files.
const KEPT: [Kind; 4] = [INITIALIZER, CLASS, NAMESPACE, WORKSPACE];

pub struct Sources {
    /// For objects that name none.
    pub namespace: String,
    fetched: Fetched,
    /// Holds only what belongs to the installed webhook: its configuration, and its pull secrets.
    state: State,
    options: Options,
    initializers: BTreeMap<String, Rules>,
    /// `None` also once it has failed to answer.
    cluster: Option<Api>,
    client: Option<kube::Client>,
}

impl Sources {
    pub async fn open(arguments: &Arguments, documents: &[Document]) -> anyhow::Result<Self> {
        let client = match (arguments.offline, &arguments.kubeconfig) {
            (true, _) => None,
            (_, Some(path)) => Some(api::connect(Some(path)).await?),
            (_, None) => api::connect(None).await.ok(),
        };
        let namespace = arguments.namespace.as_deref().or(client.as_ref().map(kube::Client::default_namespace));
        let mut sources = Self {
            namespace: namespace.unwrap_or("default").to_owned(),
            fetched: Fetched::default(),
            state: State::default(),
            options: settings::defaults(),
            initializers: BTreeMap::new(),
            cluster: client.clone().map(|client| Api::new(client, NAME, TIMEOUT, 1)),
            client,
        };
        let (claims, others): (Vec<_>, Vec<_>) = documents.iter().partition(|document| document.kind() == CLAIM.name);
        for document in others {
            sources.add(document.kind(), document.object.clone()).with_context(|| document.title())?;
        }
        for kind in [INITIALIZER, CLASS] {
            let Some(cluster) = &sources.cluster else { break };
            let cluster = cluster.clone();
            // A StorageClass that cannot be read is no error here. The report names it for each volume that has it.
            let insert = |object: &Object| drop(sources.insert(kind, object));
            if let Err(error) = Query::all(kind).for_each(&cluster, insert).await {
                warn_of_failure(&mut sources.cluster, &error);
            }
        }
        if let Some(cluster) = &sources.cluster {
            match settings::installed(cluster, &mut sources.state).await {
                Ok(options) => sources.options = options,
                Err(error) => eprintln!("warning: using the default settings, not an installed webhook's: {error}"),
            }
        }
        arguments.overrides.apply(&mut sources.options);
        for name in &arguments.enable {
            let rules = sources.initializers.get_mut(name);
            rules.with_context(|| format!("--enable: found no Initializer {name:?}"))?.enabled = true;
        }
        for document in claims {
            let namespace = document.namespace(&sources.namespace).to_owned();
            sources.add_new_claim(&namespace, document.object.clone()).with_context(|| document.title())?;
        }
        Ok(sources)
    }

    /// The cluster's workloads in one namespace or in all. Their PVCs are listed too, which spares a call for each.
    pub async fn stored_workloads(&mut self, namespace: Option<&str>) -> anyhow::Result<Vec<Workload>> {
        let client = self.client.clone().filter(|_| self.cluster.is_some());
        let client = client.context("found no workload in the input, and no cluster that answers")?;
        let api = Api::new(client, NAME, LIST_TIMEOUT, 1);
        if let Some(name) = namespace {
            // A tenant may be refused this, and can still list what is in the namespace.
            ensure!(!matches!(api.get(NAMESPACE, name).await, Ok(None)), "the cluster has no namespace {name}");
        }
        let claims = namespace.map_or(Query::all(CLAIM), |namespace| Query::in_namespace(CLAIM, namespace));
        claims.for_each(&api, |claim| drop(self.fetched.add(CLAIM, &claim.key(), claim))).await?;
        Ok(stored::list(&api, &[&stored::CONTROLLERS[..], &[POD]].concat(), namespace).await?)
    }

    /// Adds a cluster-scoped object from a file.
    fn add(&mut self, kind: &str, mut object: Value) -> anyhow::Result<()> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        // Objects of other kinds are ignored. With a mistyped kind, ours would be ignored too, without a word.
        let mut kinds = KEPT.iter().chain(&stored::CONTROLLERS).chain([&CLAIM, &POD]).map(|known| known.name);
        let is_misspelt = kinds.any(|known| known != kind && known.eq_ignore_ascii_case(kind));
        ensure!(!is_misspelt && kind.chars().all(|c| c.is_ascii_alphanumeric()), "the kind {kind:?} is misspelt");
        let Some(kind) = KEPT.into_iter().find(|known| known.name == kind) else { return Ok(()) };
        ensure!(!name.is_empty(), "metadata.name is missing");
        let labels = &object["metadata"]["labels"];
        // The API server gives every namespace this label.
        if kind == NAMESPACE && (labels.is_null() || labels.is_object()) {
            object["metadata"]["labels"]["kubernetes.io/metadata.name"] = json!(name);
        }
        Ok(object::from_value(&object, |object| self.insert(kind, object))?)
    }

    /// Of two objects with one name, the first is kept. Files are read before the cluster, so they win.
    fn insert(&mut self, kind: Kind, object: &Object) -> Result<(), Unreadable> {
        if kind != INITIALIZER {
            return self.fetched.add(kind, object.name(), object);
        }
        self.initializers.entry(object.name().into()).or_insert_with(|| Rules::new(object));
        Ok(())
    }

    /// As in the API server, a new PVC that names no StorageClass gets the default one.
    fn add_new_claim(&mut self, namespace: &str, mut claim: Value) -> anyhow::Result<()> {
        let default = json!(Facts::new(&State::default(), &self.fetched).default_class());
        if let Some(spec) = claim.get_mut("spec").and_then(Value::as_object_mut) {
            spec.entry("storageClassName").or_insert(default);
        }
        let key = format!("{namespace}/{}", claim["metadata"]["name"].as_str().unwrap_or_default());
        Ok(object::from_value(&claim, |claim| self.fetched.add(CLAIM, &key, claim))?)
    }

    /// Adds what will exist by the time a pod is created, unless it does already: its namespace, and the PVCs that its
    /// StatefulSet makes.
    pub async fn expect(&mut self, namespace: &str, claims: Vec<Value>) -> anyhow::Result<()> {
        let missing = |fetched: &Fetched| {
            let mut facts = Facts::new(&self.state, fetched);
            let _ = facts.namespace(namespace);
            for claim in &claims {
                let _ = facts.claim(namespace, claim["metadata"]["name"].as_str().unwrap_or_default());
            }
            ((), facts.wanted)
        };
        if let Some(error) = fetch::decide(self.cluster.as_ref(), &mut self.fetched, None, missing).await.error {
            warn_of_failure(&mut self.cluster, &error);
        }
        self.add(NAMESPACE.name, json!({"metadata": {"name": namespace}}))?;
        claims.into_iter().try_for_each(|claim| self.add_new_claim(namespace, claim))
    }

    pub async fn decide<'a>(&'a mut self, pod: &'a Pod, namespace: &str) -> Decision<'a> {
        let rules = rules::enabled(self.initializers.values());
        let decision = |fetched: &Fetched| {
            let mut facts = Facts::new(&self.state, fetched);
            (plan::decide_if_called(pod, namespace, &rules, &mut facts, &self.options), facts.wanted)
        };
        let decided = fetch::decide(self.cluster.as_ref(), &mut self.fetched, None, decision).await;
        if let Some(error) = &decided.error {
            warn_of_failure(&mut self.cluster, error);
        }
        decided.value
    }

    /// A line for each Initializer that is disabled, and for each rule that is broken.
    pub fn remarks(&self) -> String {
        let remarks = self.initializers.iter().flat_map(|(name, Rules { enabled, problems, .. })| {
            let off =
                (!enabled && problems.is_empty()).then(|| "spec.enabled is not true (--enable previews it)".into());
            problems.iter().cloned().chain(off).map(move |remark| format!("Initializer {name}: {remark}\n"))
        });
        remarks.chain(self.initializers.is_empty().then(|| "Found no Initializer.\n".to_owned())).collect()
    }
}

/// A cluster that does not answer is not asked again. One that refuses a kind may still allow the others.
fn warn_of_failure(cluster: &mut Option<Api>, error: &api::Error) {
    eprintln!("warning: using the files alone where the cluster fails: {error}");
    if matches!(error, api::Error::Failed(_) | api::Error::Busy(..)) {
        *cluster = None;
    }
}
