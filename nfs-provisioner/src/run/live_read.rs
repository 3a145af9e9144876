//! Before a write, the objects that it depends on are read from the API server, as a watch can be behind.

use std::{collections::BTreeSet, time::Instant};

use common::{
    cluster::{
        api::{self, Error},
        cache::{Cache, Update},
        condition::Reported,
        kind::{CLAIM, Key, Kind, NAMESPACE, STORAGE_CLASS, VOLUME},
        object::{Object, Trimmed},
        query::Query,
    },
    lock,
};
use futures::future::try_join_all;

use super::{Confirmed, Controller};
use crate::{
    model::{
        claim::Claim,
        class::Class,
        namespace::Namespace,
        policy::{ExportPolicy, POLICY},
        volume::Volume,
    },
    moves::model::{
        copy::{COPY, VolumeCopy},
        export_move::MOVE,
    },
    state::State,
};

impl Controller {
    /// Succeeds once the caches have those objects as they were at the call, or newer.
    ///
    /// PVs are read first. The other way round, a claim could be created and given the PV between the two reads. The
    /// PV would then name a claim that seems gone, and be deleted.
    pub async fn read_live(&self, dependencies: impl IntoIterator<Item = (Kind, Key)>) -> api::Result<()> {
        let (volumes, others): (Vec<_>, Vec<_>) = dependencies.into_iter().partition(|(kind, _)| *kind == VOLUME);
        for (kind, name) in volumes {
            self.refresh(kind, name, Volume::trim, |state| &state.volumes, State::see_volume).await?;
        }
        let refresh = async |(kind, key): (Kind, Key)| match kind {
            CLAIM => self.refresh(kind, key, Claim::trim, |state| &state.claims, State::see_claim).await,
            NAMESPACE => {
                self.refresh(kind, key, Namespace::trim, |state| &state.namespaces, State::see_namespace).await
            }
            STORAGE_CLASS => self.refresh(kind, key, Class::trim, |state| &state.classes, State::see_class).await,
            COPY if key.is_empty() => self.find_copies().await,
            COPY => self.refresh_copy(key).await,
            POLICY if !key.is_empty() => {
                self.refresh(kind, key, ExportPolicy::trim, |state| &state.policies, State::see_policy).await
            }
            MOVE => self.confirm(kind, &self.moves_confirmed).await,
            _ => self.confirm(POLICY, &self.policies_confirmed).await,
        };
        try_join_all(others.into_iter().map(refresh)).await.map(drop)
    }

    async fn refresh<V>(
        &self,
        kind: Kind,
        key: Key,
        trim: fn(&Object) -> Trimmed<V>,
        cache: fn(&State) -> &Cache<V>,
        see: fn(&mut State, Update<V>),
    ) -> api::Result<()> {
        let before = cache(&lock(&self.state)).version(&key);
        let live = self.cluster.api.get(kind, &key).await?.map(|reply| reply.read(trim)).transpose()?;
        let live_version = live.as_ref().map(|seen| seen.target.version);
        let after = self.with(|state| {
            match live {
                Some(seen) => see(state, Update::Replied(seen)),
                None if cache(state).version(&key) == before => see(state, Update::Missing(key.clone())),
                // The watch has brought a successor meanwhile, which must not be forgotten.
                None => {}
            }
            cache(state).version(&key)
        });
        // The cache ignores a reply during a list, and one that is older than what it has. A newer cached version is
        // fine if the watch brought it during this read. Otherwise it is from before a restore of etcd, and wrong.
        let was_overtaken = live_version.is_some() && after > live_version && after != before;
        if after == live_version || was_overtaken {
            Ok(())
        } else {
            Err(Error::Stale(format!("the watch has yet to bring the latest of {key}")))
        }
    }

    async fn refresh_copy(&self, name: Key) -> api::Result<()> {
        self.refresh(COPY, name, VolumeCopy::trim, |state| &state.moves.copies, State::see_copy).await
    }

    /// Brings in the copies that the watch has yet to bring. One too many in the cache only makes a claim wait.
    async fn find_copies(&self) -> api::Result<()> {
        let (departures, mut names) = (lock(&self.state).moves.departures, Vec::new());
        Query::metadata(COPY).for_each(&self.cluster.api, |copy| names.push(copy.key())).await?;
        names.retain(|name| lock(&self.state).moves.copies.get(name).is_none());
        try_join_all(names.into_iter().map(|name| self.refresh_copy(name))).await?;
        lock(&self.state).moves.departures_explained = departures;
        Ok(())
    }

    /// Brings in the copies and PVs that the watches have yet to bring. Another replica's move may have deleted a PV
    /// of which the caches show neither the copy nor the successor. Copies are read first, since a copy is deleted only
    /// once its PV exists again.
    pub async fn find_copies_and_volumes(&self) -> api::Result<()> {
        self.find_copies().await?;
        let mut unknown = Vec::new();
        let note = |live: &Object| {
            if lock(&self.state).volumes.get(live.name()).is_none_or(|cached| *cached.uid != *live.uid()) {
                unknown.push((VOLUME, live.key()));
            }
        };
        Query::metadata(VOLUME).for_each(&self.cluster.api, note).await?;
        self.read_live(unknown).await
    }

    /// Fails unless the cache has the present spec of every object of the kind, and no others. With a lagging watch,
    /// a policy that was just deleted would still grant, and a move that was just disabled would still delete PVs.
    async fn confirm(&self, kind: Kind, last: &Confirmed) -> api::Result<()> {
        let asked = Instant::now();
        // Callers that wait here together share one list, as long as it began after they asked.
        let mut last = last.lock().await;
        if last.is_some_and(|began| began > asked) {
            return Ok(());
        }
        let (began, mut live) = (Instant::now(), Generations::new());
        let note = |object: &Object| live.extend([(object.uid().to_owned(), object.generation())]);
        Query::metadata(kind).for_each(&self.cluster.api, note).await?;
        if live != generations(kind, &lock(&self.state)) {
            return Err(Error::Stale(format!("the watch has yet to bring the latest {}", kind.plural)));
        }
        *last = Some(began);
        Ok(())
    }
}

/// The UID and the generation of each object.
type Generations = BTreeSet<(String, i64)>;

/// Of the moves or the policies in the cache.
fn generations(kind: Kind, state: &State) -> Generations {
    let of = |reported: &Reported| (reported.target.uid.to_string(), reported.generation);
    match kind {
        MOVE => state.moves.all.iter().map(|(_, one)| of(&one.reported)).collect(),
        _ => state.policies.iter().map(|(_, one)| of(&one.reported)).collect(),
    }
}
