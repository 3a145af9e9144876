//! The live look: before a write, the objects that it rests on are read from the API server into the caches.

use common::cluster::{
    api::{self, Error},
    kind::{CLAIM, Key, Kind, VOLUME},
};
use futures::future::try_join_all;
use serde::de::DeserializeOwned;

use super::Controller;
use crate::state::{Seen, State};

impl Controller {
    /// PVs are read first. A claim that is read after its PV is at least as new as what that PV says about it.
    pub(super) async fn look(&self, premises: Vec<(Kind, Key)>) -> api::Result<()> {
        let (volumes, others): (Vec<_>, Vec<_>) = premises.into_iter().partition(|(kind, _)| *kind == VOLUME);
        for (kind, name) in volumes {
            self.refresh(kind, name, |state, key| state.volumes.version(key), State::see_volume).await?;
        }
        let refresh = async |(kind, key)| match kind {
            CLAIM => self.refresh(kind, key, |state, key| state.claims.version(key), State::see_claim).await,
            _ => self.refresh(kind, key, |state, key| state.namespaces.version(key), State::see_namespace).await,
        };
        try_join_all(others.into_iter().map(refresh)).await.map(drop)
    }

    async fn refresh<K: DeserializeOwned>(
        &self,
        kind: Kind,
        key: Key,
        version: fn(&State, &str) -> Option<u64>,
        see: fn(&mut State, Seen<K>),
    ) -> api::Result<()> {
        let before = self.with(|state| version(state, &key));
        let object = self.cluster.api.get(kind, &key).await?;
        self.with(|state| {
            match object {
                Some(object) => see(state, Seen::Reply(object)),
                None if version(state, &key) == before => see(state, Seen::Missing(key)),
                // The watch may have brought a successor, which must not be forgotten.
                None => return Err(Error::Stale(format!("{key} changed during the look"))),
            }
            Ok(())
        })
    }
}
