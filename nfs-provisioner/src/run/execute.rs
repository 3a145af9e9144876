//! Carries out one plan for a claim or a PV.

use common::{
    cluster::{
        api::{self, Error},
        cache::Update,
        events::Note,
        kind::{CLAIM, VOLUME},
    },
    values::text,
};

use super::Controller;
use crate::{
    model::{claim::Claim, volume::Volume, work::Work},
    moves::model::copy::{COPY, VolumeCopy},
    plan::{
        self, Plan, Planner,
        write::{ClaimChange, Write},
    },
};

impl Controller {
    pub(super) async fn reconcile_object(&self, work: Work, decide: impl Fn(Planner) -> Plan) -> api::Result<()> {
        let mut plan = self.plan(&decide);
        if plan.needs_live_read {
            self.cluster.api.lead()?;
            self.read_live(self.plan(|planner| planner.dependencies(&work)).unwrap_or_default()).await?;
            let first_write = plan.write;
            plan = self.plan(&decide);
            // The read has changed the plan. The new one may depend on objects that were not read, so it starts over.
            if plan.needs_live_read && plan.write != first_write {
                self.queue.add(work);
                return Ok(());
            }
        }
        if !plan.problems.is_empty() || !plan.volume_notes.is_empty() {
            self.queue.add_after(work.clone(), self.cluster.events.renewal);
        }
        if let Some(delay) = plan.again {
            self.queue.add_after(work, delay);
        }
        let Err(error) = self.execute(&plan).await else { return Ok(()) };
        self.report_failure(&plan, &error).await.and(Err(error))
    }

    async fn execute(&self, plan: &Plan) -> api::Result<()> {
        let Some(write) = &plan.write else { return self.publish_problems(plan) };
        if let Err(error) = self.write(write).await {
            if matches!((write, &error), (Write::UpdateClaim(_, ClaimChange::Annotate(_)), Error::Refused(_))) {
                self.publish_problems(plan)?;
            }
            return Err(error);
        }
        for (subject, note) in plan.events() {
            if plan.problems.contains(note) {
                self.cluster.events.publish_recorded(subject.clone(), note.clone(), plan::topic(note));
            } else {
                self.cluster.events.publish(subject.clone(), note.clone(), subject.version);
            }
        }
        Ok(())
    }

    /// Publishes Events for a plan that wrote nothing. Usually the claim's annotation records which problems have had
    /// their Event. But it may be full or refused, and a PV has none. Every reconcile would then publish another Event,
    /// so these get a fixed name, and a repeat finds the first.
    fn publish_problems(&self, plan: &Plan) -> api::Result<()> {
        for (subject, note) in plan.events() {
            self.cluster.api.lead()?;
            self.cluster.events.publish_lasting(subject.clone(), note.clone(), plan::topic(note));
        }
        // The problems that the annotation has already only need their Events kept alive.
        for (claim, note) in plan.claim.iter().cycle().zip(&plan.problems) {
            self.cluster.api.lead()?;
            let created = self.with(|state| state.claims.get(&claim.key).map_or(0, |claim| claim.creation_order.0));
            let wait = self.cluster.events.renew_recorded(claim.clone(), note.clone(), plan::topic(note), created);
            self.queue.add_after(Work::Claim(claim.key.clone()), wait);
        }
        Ok(())
    }

    /// Makes one write. The reply goes into the cache, so that the next plan need not wait for the watch.
    pub async fn write(&self, write: &Write) -> api::Result<()> {
        let (api, body) = (&self.cluster.api, write.body());
        let (kind, reply) = match write {
            Write::Delete(target) | Write::DeleteOnlyVolume(target) => return api.delete(target, body).await,
            Write::CreateVolume(_) | Write::RecreateVolume(_) => (VOLUME, api.create(VOLUME, &body).await?),
            Write::CreateCopy(..) => (COPY, api.create(COPY, &body).await?),
            Write::UpdateClaim(claim, ClaimChange::ReportCapacity(_)) => {
                (CLAIM, api.patch_status(CLAIM, &claim.key, &body).await?)
            }
            Write::UpdateVolume(target, _)
            | Write::UpdateClaim(target, _)
            | Write::UpdateCopy(target, _)
            | Write::RestoreManagers(target, _) => (target.kind, api.patch(target.kind, &target.key, &body).await?),
        };
        self.with(|state| match kind {
            VOLUME => reply.read(Volume::trim).map(|seen| state.see_volume(Update::Replied(seen))),
            CLAIM => reply.read(Claim::trim).map(|seen| state.see_claim(Update::Replied(seen))),
            _ => reply.read(VolumeCopy::trim).map(|seen| state.see_copy(Update::Replied(seen))),
        })
    }

    /// Tells the tenant about a write that failed. The queue will try again.
    async fn report_failure(&self, plan: &Plan, error: &Error) -> api::Result<()> {
        let Some(write) = &plan.write else { return Ok(()) };
        let cause = text::shorten(&error.to_string().replace('\n', " "), 700);
        let reason = match (write, error, &plan.claim) {
            // The name is taken, perhaps by an earlier try whose reply was lost.
            (Write::CreateVolume(volume), Error::Stale(_), _) => {
                return self.read_live(vec![(VOLUME, volume.name.clone())]).await;
            }
            (_, Error::Stale(_) | Error::Standby, _) => return Ok(()),
            (Write::CreateVolume(volume), Error::Refused(_), Some(claim)) => {
                return self.execute(&self.plan(|planner| planner.plan_refusal(claim, volume, &cause))).await;
            }
            (Write::CreateVolume(_), ..) => "CreatePVFailed",
            (Write::Delete(_), ..) => "DeletePVFailed",
            (Write::UpdateClaim(_, ClaimChange::NameVolume(_)), ..) => "UpdateVolumeNameFailed",
            // The claim's problems are what its owner needs to hear, and they are told without the write.
            (Write::UpdateClaim(..), ..) if !plan.claim_notes.is_empty() => return Ok(()),
            (Write::UpdateClaim(..), ..) => "UpdateClaimFailed",
            _ => "UpdatePVFailed",
        };
        let claim = plan.claim.as_ref().filter(|_| !matches!(write, Write::Delete(_)));
        if let Some(subject) = claim.or(plan.volume.as_ref()) {
            let note = Note::warning(reason, format!("Will try again: {cause}"));
            self.cluster.events.publish_lasting(subject.clone(), note, "");
        }
        Ok(())
    }
}
