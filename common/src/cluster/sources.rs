//! Where a service's caches come from. It names them once, and then either watches them or loads them once.

use std::sync::Arc;

use super::{
    api::{self, Api},
    cache::{Cache, Update},
    connection::Cluster,
    kind::Kind,
    object::{Object, Trimmed},
    query::Query,
    watch::Watch,
};

/// Applies one update to the state `S`, which has the caches.
pub type Apply<'a, S> = Box<dyn FnOnce(&mut S) + 'a>;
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
        see: impl Fn(&mut S, Update<V>) + Clone + Send + 'static,
    ) -> Self {
        let (kind, watch, see_watched) = (query.kind, Watch::new(query.clone(), trim.clone()), see.clone());
        let start_watch = move |cluster: &Cluster, with_state: WithState<S>| {
            watch.spawn(cluster, move |update| with_state(Box::new(|state| see_watched(state, update))));
        };
        let see_listed = move |state: &mut S, object: &Object| see(state, Update::Listed(object.seen(kind, &trim)));
        Self { query, see_listed: Box::new(see_listed), start_watch: Box::new(start_watch) }
    }

    /// For a cache whose changes call for no work.
    pub fn plain<V: 'static>(
        query: Query,
        trim: fn(&Object) -> Trimmed<V>,
        cache: fn(&mut S) -> &mut Cache<V>,
    ) -> Self {
        Self::new(query, trim, move |state, update| drop(cache(state).apply(update)))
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
