//! Where a service's caches come from. It names them once, and then either watches them or loads them once.

use std::sync::Arc;

use super::{
    api::{self, Api},
    cache::Update,
    connection::Cluster,
    kind::Kind,
    object::{Object, Trimmed},
    query::Query,
    watch::Watch,
};

/// Applies one update to the state `S`, which has the caches.
pub type Apply<S> = Box<dyn FnOnce(&mut S)>;
type WithState<S> = Arc<dyn Fn(Apply<S>) + Send + Sync>;
type SeeListed<S> = Box<dyn Fn(&mut S, &Object)>;
type StartWatch<S> = Box<dyn FnOnce(&Cluster, WithState<S>)>;

/// The source of one cache. The closures hide the type of its values, so that one list can hold all of a service's.
pub struct Source<S> {
    query: Query,
    see_listed: SeeListed<S>,
    start_watch: StartWatch<S>,
}

impl<S: 'static> Source<S> {
    /// `trim` keeps of each object what decisions read, and `see` passes that to its cache.
    pub fn new<V: 'static>(
        query: Query,
        trim: impl Fn(&Object) -> Trimmed<V> + Clone + Send + 'static,
        see: fn(&mut S, Update<V>),
    ) -> Self {
        let (kind, watch) = (query.kind, Watch::new(query.clone(), trim.clone()));
        Self {
            query,
            see_listed: Box::new(move |state, object| see(state, Update::Listed(object.seen(kind, &trim)))),
            start_watch: Box::new(move |cluster, with_state| {
                watch.spawn(cluster, move |update| with_state(Box::new(move |state| see(state, update))));
            }),
        }
    }
}

/// Keeps every cache up to date. `with_state` locks the state, applies the update, and queues the work that follows.
pub fn watch<S>(cluster: &Cluster, sources: Vec<Source<S>>, with_state: impl Fn(Apply<S>) + Send + Sync + 'static) {
    let with_state = Arc::new(with_state);
    for source in sources {
        (source.start_watch)(cluster, with_state.clone());
    }
}

/// Fills the caches of `kinds` once and in that order, for a command that does not watch. It lists no other kind, as
/// the caller may lack the right.
pub async fn load<S>(api: &Api, sources: &[Source<S>], kinds: &[Kind], state: &mut S) -> api::Result<()> {
    for source in kinds.iter().flat_map(|kind| sources.iter().filter(|source| source.query.kind == *kind)) {
        source.query.for_each(api, |object| (source.see_listed)(state, object)).await?;
    }
    Ok(())
}
