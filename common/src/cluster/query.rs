//! Lists and watches of one kind, read one object at a time.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::{Method, Request, header::ACCEPT};
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    api::{self, Api},
    error::Failure,
    kind::{self, Kind},
    object::Object,
    split::{LARGEST_OBJECT, Splitter},
};

/// Objects in each page of a list. We read them one at a time, but the API server holds a whole page in memory.
const PAGE: &str = "200";

/// Which objects to read, and how much of each.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub(super) kind: Kind,
    collection: String,
    /// A field selector.
    fields: Option<String>,
    /// A label selector.
    labels: Option<String>,
    only_metadata: bool,
    spares_etcd: bool,
    pub(super) is_optional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct ListWithoutItems {
    metadata: ListMetadata,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum EventType {
    Added,
    Modified,
    Deleted,
    /// Nothing has changed up to this version.
    Bookmark,
    Error,
}

impl Query {
    pub fn all(kind: Kind) -> Self {
        Self { kind, collection: kind.path(""), ..Self::default() }
    }

    /// Like `all`, but the API server sends no spec and no status.
    pub fn metadata(kind: Kind) -> Self {
        Self { only_metadata: true, ..Self::all(kind) }
    }

    pub fn in_namespace(kind: Kind, namespace: &str) -> Self {
        Self { collection: kind.path(&format!("{namespace}/")), ..Self::all(kind) }
    }

    /// Only the objects that match a label selector.
    pub fn with_labels(self, selector: String) -> Self {
        Self { labels: Some(selector), ..self }
    }

    /// Only the objects that match a field selector.
    pub fn with_fields(self, selector: String) -> Self {
        Self { fields: Some(selector), ..self }
    }

    /// For a watch that runs on every node: its lists are answered from the API server's watch cache, and so may be
    /// a little old. Before Kubernetes 1.31, any other list reads the whole kind from etcd, whatever its selector.
    pub fn sparing_etcd(self) -> Self {
        Self { spares_etcd: true, ..self }
    }

    /// A watch takes the kind for empty for as long as its CRD is not installed.
    pub fn if_installed(self) -> Self {
        Self { is_optional: true, ..self }
    }

    /// One object. RBAC can allow this for that name alone.
    pub fn one(kind: Kind, key: &str) -> Self {
        let name = kind::split(key).1;
        let collection = kind.path(key.strip_suffix(name).unwrap_or_default());
        Self { collection, ..Self::all(kind).with_fields(format!("metadata.name={name}")) }
    }

    /// Calls `each` with every object, as a live read finds them. A kind whose CRD is missing has none.
    pub async fn for_each(&self, api: &Api, each: impl FnMut(&Object)) -> api::Result<()> {
        match api.throttled(Method::GET, self.list(api, each)).await {
            Ok(_) | Err(api::Error::Stale(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Returns the version of the cluster that the list shows.
    pub(super) async fn list(&self, api: &Api, mut each: impl FnMut(&Object)) -> Result<u64, Failure> {
        let first: &[_] = if self.spares_etcd { &[("resourceVersion", "0")] } else { &[("limit", PAGE)] };
        let mut page = self.page(api, first, &mut each).await?;
        while !page.r#continue.is_empty() {
            page = self.page(api, &[("limit", PAGE), ("continue", &page.r#continue)], &mut each).await?;
        }
        page.resource_version.parse().map_err(Failure::garbled)
    }

    /// The version that the cluster has now. `known` is one that it has had.
    pub(super) async fn latest_version(&self, api: &Api, known: u64) -> Result<u64, Failure> {
        let (mut query, known) = (Self { only_metadata: true, ..self.clone() }, known.to_string());
        let parameters: &[(&str, &str)] = if self.spares_etcd {
            // Only the list's resourceVersion is wanted. `limit=1` would make the API server read from etcd, so a
            // selector on a name keeps the reply short instead. If its watch cache is behind `known`, it answers with
            // an error.
            let others = self.fields.as_ref().map(|fields| format!("{fields},")).unwrap_or_default();
            query.fields = Some(format!("{others}metadata.name=none"));
            &[("resourceVersion", &known), ("resourceVersionMatch", "NotOlderThan")]
        } else {
            &[("limit", "1")]
        };
        query.page(api, parameters, |_| {}).await?.resource_version.parse().map_err(Failure::garbled)
    }

    async fn page(
        &self,
        api: &Api,
        parameters: &[(&str, &str)],
        mut each: impl FnMut(&Object),
    ) -> Result<ListMetadata, Failure> {
        let mut body = self.open(api, parameters, "PartialObjectMetadataList").await?;
        let mut splitter = Splitter::of_list();
        // The time-out is for each piece. A page of large objects may take longer, as long as it keeps coming.
        while let Some(frame) = timeout(api.timeout, body.frame()).await.map_err(|_| Failure::timed_out())? {
            let chunk = frame.map_err(Failure::unreachable)?.into_data().unwrap_or_default();
            split(&mut splitter, &chunk, |text| {
                each(&Object::parse(text).map_err(Failure::garbled)?);
                Ok(())
            })?;
        }
        let list: ListWithoutItems = serde_json::from_slice(splitter.rest()).map_err(Failure::garbled)?;
        Ok(list.metadata)
    }

    /// Calls `each` with what happens after the version `since`, until the watch ends or its connection is cut.
    /// The API server ends it after `length`. If it does not, it hangs.
    pub(super) async fn watch(
        &self,
        api: &Api,
        since: u64,
        length: Duration,
        mut each: impl FnMut(EventType, &Object),
    ) -> Result<(), Failure> {
        let (since, seconds) = (since.to_string(), length.as_secs().to_string());
        let parameters = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", &since),
            ("timeoutSeconds", &seconds),
        ];
        let mut body = self.open(api, &parameters, "PartialObjectMetadata").await?;
        let deadline = Instant::now() + length + api.timeout.min(length * 2);
        let mut splitter = Splitter::of_watch();
        while let Some(Ok(frame)) = timeout_at(deadline, body.frame()).await.map_err(|_| Failure::timed_out())? {
            split(&mut splitter, &frame.into_data().unwrap_or_default(), |text| {
                let event: WatchEvent = serde_json::from_str(text).map_err(Failure::garbled)?;
                if event.r#type == EventType::Error {
                    return Err(serde_json::from_str(event.object.get()).unwrap_or_else(Failure::garbled));
                }
                each(event.r#type, &Object::parse(event.object.get()).map_err(Failure::garbled)?);
                Ok(())
            })?;
        }
        Ok(())
    }

    /// `metadata_kind` is what to ask for if only metadata is wanted.
    async fn open(&self, api: &Api, parameters: &[(&str, &str)], metadata_kind: &str) -> Result<Body, Failure> {
        let selectors = [("fieldSelector", &self.fields), ("labelSelector", &self.labels)];
        let selectors = selectors.into_iter().filter_map(|(name, selector)| Some((name, selector.as_ref()?)));
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).extend_pairs(selectors).finish();
        let mut request = Request::get(format!("{}?{query}", self.collection));
        if self.only_metadata {
            request = request.header(ACCEPT, format!("application/json;as={metadata_kind};g=meta.k8s.io;v=v1"));
        }
        let request = request.body(Vec::new()).map_err(Failure::unreachable)?;
        Ok(timeout(api.timeout, api.send(request)).await.map_err(|_| Failure::timed_out())??.into_body())
    }
}

/// Calls `each` with the objects that end in `chunk`.
fn split(
    splitter: &mut Splitter,
    mut chunk: &[u8],
    mut each: impl FnMut(&str) -> Result<(), Failure>,
) -> Result<(), Failure> {
    while let Some(object) = splitter.next(&mut chunk) {
        // The API server passes on any byte that a client puts into `managedFields`, even invalid UTF-8. One such
        // object must not fail the whole list or watch, so those bytes are replaced.
        each(&String::from_utf8_lossy(&object))?;
    }
    if splitter.size() > LARGEST_OBJECT {
        return Err(Failure::garbled("an object is over 16 MiB"));
    }
    Ok(())
}
