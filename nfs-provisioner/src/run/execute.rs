//! Carries out one plan for a claim or a PV.

use common::{
    cluster::{
        api::{
            Error, {self},
        },
        events::{Note, Subject},
        kind,
        kind::{CLAIM, Key, Kind, NAMESPACE, VOLUME},
    },
    values::text,
};
use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::{
    model::problem::Reason,
    plan::{Plan, Planner, Write},
    run::Controller,
    state::{Seen, State, Work},
};

/// A plan with the objects that it is about.
struct Step {
    plan: Plan,
    claim: Option<Subject>,
    volume: Option<Subject>,
    /// The version of the object that was planned for, which tells this occasion's Events from another's.
    version: u64,
}

impl Controller {
    pub async fn advance(&self, work: Work) -> api::Result<()> {
        let now = Timestamp::now().as_second();
        let mut step = self.with(|state| self.plan(state, &work, now));
        if step.plan.needs_look {
            self.cluster.api.lead()?;
            let first = step.plan.write;
            self.look(&work).await?;
            step = self.with(|state| self.plan(state, &work, now));
            // A plan that the look changed may rest on objects that were not looked at.
            if step.plan.needs_look && step.plan.write != first {
                self.queue.add(work);
                return Ok(());
            }
        }
        if let Some(delay) = step.plan.again {
            self.queue.add_after(work, delay);
        }
        let Some(write) = &step.plan.write else { return Ok(()) };
        if let Err(error) = self.write(write, step.claim.as_ref()).await {
            return Err(self.failed(&step, write, error).await);
        }
        self.tell(step.claim.as_ref(), step.plan.claim_notes, step.version);
        self.tell(step.volume.as_ref(), step.plan.volume_notes, step.version);
        Ok(())
    }

    fn plan(&self, state: &mut State, work: &Work, now: i64) -> Step {
        let just_named = matches!(work, Work::Claim(key) if state.just_named.remove(key));
        let planner = Planner { state, limits: self.limits, now };
        let (plan, claim, volume, version) = match work {
            Work::Claim(key) => {
                let plan = planner.plan_claim(key);
                let volume =
                    if let Some(Write::PatchVolume(name, _)) = &plan.write { state.volumes.get(name) } else { None };
                (plan, state.claims.get(key), volume, state.claims.version(key))
            }
            Work::Volume(name) => {
                let volume = state.volumes.get(name);
                let owner = volume.and_then(|volume| volume.owner.as_ref());
                let claim =
                    owner.and_then(|owner| state.claims.get(&owner.claim).filter(|claim| claim.uid == owner.uid));
                (planner.plan_volume(name), claim, volume, state.volumes.version(name))
            }
            _ => (Plan::default(), None, None, None),
        };
        let subject = claim.map(|claim| Subject { kind: &CLAIM, key: claim.key.clone(), uid: claim.uid.clone() });
        if just_named && self.cluster.api.lead().is_ok() {
            self.tell(subject.as_ref(), claim.and_then(|claim| planner.named(claim)), 0);
        }
        let volume = volume.map(|volume| Subject { kind: &VOLUME, key: volume.name.clone(), uid: volume.uid.clone() });
        Step { plan, claim: subject, volume, version: version.unwrap_or_default() }
    }

    /// Reads live what no precondition on the written object covers.
    async fn look(&self, work: &Work) -> api::Result<()> {
        let (claim, volumes) = self.with(|state| match work {
            Work::Claim(key) => {
                let named = state.claims.get(key).and_then(|claim| claim.volume.clone());
                let mut volumes: Vec<_> = state.volumes_of(key).map(|volume| volume.name.clone()).collect();
                volumes.extend(named.filter(|name| !volumes.contains(name)));
                (Some(key.clone()), volumes)
            }
            Work::Volume(name) => {
                (state.volumes.get(name).and_then(|v| Some(v.owner.as_ref()?.claim.clone())), Vec::new())
            }
            _ => (None, Vec::new()),
        });
        let Some(claim) = claim else { return Ok(()) };
        for name in volumes {
            self.refresh_volume(name).await?;
        }
        let namespace = async {
            let (Work::Claim(_), Some(name)) = (work, kind::split(&claim).0) else { return Ok(()) };
            self.refresh(NAMESPACE, name.into(), |state, key| state.namespaces.version(key), State::see_namespace).await
        };
        let claim = self.refresh(CLAIM, claim.clone(), |state, key| state.claims.version(key), State::see_claim);
        tokio::try_join!(claim, namespace).map(drop)
    }

    async fn refresh_volume(&self, name: Key) -> api::Result<()> {
        self.refresh(VOLUME, name, |state, key| state.volumes.version(key), State::see_volume).await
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

    async fn write(&self, write: &Write, claim: Option<&Subject>) -> api::Result<()> {
        let api = &self.cluster.api;
        let claim = claim.map_or("", |claim| &claim.key);
        let see_volume = |volume| self.with(|state| state.see_volume(Seen::Reply(volume)));
        let see_claim = |claim| self.with(|state| state.see_claim(Seen::Reply(claim)));
        match write {
            Write::CreateVolume(volume) => api.create(VOLUME, volume).await.map(see_volume),
            Write::PatchVolume(name, patch) => api.patch(VOLUME, name, patch).await.map(see_volume),
            Write::DeleteVolume { name, uid, version } => api.delete(VOLUME, name, uid, *version).await.map(drop),
            Write::PatchClaim(patch) => api.patch(CLAIM, claim, patch).await.map(see_claim),
            Write::PatchClaimStatus(patch) => api.patch_status(CLAIM, claim, patch).await.map(see_claim),
        }
    }

    /// Tells the tenant about a write that failed, and returns the error to retry on.
    async fn failed(&self, step: &Step, write: &Write, error: Error) -> Error {
        let cause = text::shorten(&error.to_string().replace('\n', " "), 700);
        let (subject, reason) = match (write, &error) {
            // The name is taken, perhaps by an earlier try whose reply was lost.
            (Write::CreateVolume(volume), Error::Stale(_)) => {
                let name = volume["metadata"]["name"].as_str().unwrap_or_default();
                return self.refresh_volume(name.into()).await.err().unwrap_or(error);
            }
            (_, Error::Stale(_) | Error::Standby) => return error,
            (Write::CreateVolume(_), Error::Refused(_)) => {
                let problem = Reason::Impossible.because(format!("The API server refused the PV: {cause}"));
                return self.report(step, problem).await.err().unwrap_or(error);
            }
            (Write::CreateVolume(_), _) => (&step.claim, "CreatePVFailed"),
            (Write::PatchVolume(..), _) if step.claim.is_some() => (&step.claim, "UpdatePVFailed"),
            (Write::PatchVolume(..), _) => (&step.volume, "UpdatePVFailed"),
            (Write::DeleteVolume { .. }, _) => (&step.volume, "DeletePVFailed"),
            (Write::PatchClaim(patch), _) if patch.get("spec").is_some() => (&step.claim, "UpdateVolumeNameFailed"),
            (Write::PatchClaim(_) | Write::PatchClaimStatus(_), _) => return error,
        };
        self.tell(subject.as_ref(), [Note::warning(reason, format!("Will try again: {cause}"))], 0);
        error
    }

    async fn report(&self, step: &Step, problem: Note) -> api::Result<()> {
        let claim = self.with(|state| state.claims.get(&step.claim.as_ref()?.key).cloned());
        let plan =
            claim.filter(|claim| claim.version == step.version).map(|claim| Plan::report(&claim, vec![problem], None));
        if let Some(Plan { write: Some(write), claim_notes, .. }) = plan {
            self.write(&write, step.claim.as_ref()).await?;
            self.tell(step.claim.as_ref(), claim_notes, step.version);
        }
        Ok(())
    }

    fn tell(&self, subject: Option<&Subject>, notes: impl IntoIterator<Item = Note>, occasion: u64) {
        let Some(subject) = subject else { return };
        for note in notes {
            self.cluster.events.publish(subject.clone(), note, occasion);
        }
    }
}
