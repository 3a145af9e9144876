//! A claim that has its PV: finishing the bind, and edits afterwards.

use std::time::Duration;

use common::cluster::events::Note;
use serde_json::json;

use super::{
    ClaimPlanner, ManagedVolume, Plan, Write,
    volume_settings::VolumeSettings,
    write::{ClaimChange, VolumeChange},
};
use crate::model::{
    claim,
    export::Source,
    names::{self, BOUND_EXPORT, CLASS, HAND_OVER, PATH, READ_ONLY, RECLAIM_POLICY, RECLAIMABLE, SERVER},
    options,
    problem::Reason::{BoundElsewhere, ExportChanged, HandOverRefused, UnsafeValue},
    request,
    volume::{Applied, Phase, ReclaimPolicy, Volume},
};

/// Our watch can show a PV as Bound before Kubernetes' PV controller has the reply to its own write. If we wake the
/// claim in that moment, the controller binds from the older PV, gets a conflict and waits for its resync. So a claim
/// that still waits is woken again, this many seconds after its PV turned Bound. After that, the resync is near.
const WAKE_AGAIN_AFTER: [i64; 3] = [2, 4, 8];

impl ClaimPlanner<'_> {
    /// Kubernetes syncs a claim that names its PV only every 15 s, or when the claim changes. To "wake" a claim is to
    /// write an annotation of no meaning on it, so that it binds now.
    pub(super) fn wake(self, volume: &Volume) -> Plan {
        let claim = self.claim;
        match &claim.volume {
            _ if volume.managed.is_none() && !was_moved_under_claim(volume) => Plan::default(),
            // A backup tool restored the claim as bound, but without its `volumeName`. Kubernetes keeps such a claim
            // Lost and never fills in the name, so we do.
            None if claim.phase == claim::Phase::Lost && volume.managed.is_some() => {
                Plan::of(Write::UpdateClaim(claim.target(), ClaimChange::NameVolume(volume.name.clone())))
            }
            // Before the PV is Bound, the PV controller may not have seen it, and the wake would be wasted.
            Some(_) if volume.phase == Phase::Bound => {
                let waited = volume.since.map_or(i64::MAX, |since| self.planner.now - since);
                let round = WAKE_AGAIN_AFTER.iter().filter(|after| waited >= **after).count();
                let again = WAKE_AGAIN_AFTER.get(round).map(|after| Duration::from_secs(after.abs_diff(waited)));
                let mark =
                    if was_moved_under_claim(volume) { volume.uid.to_string() } else { volume.version.to_string() };
                Plan { again, ..Plan::annotate(claim, vec![(names::WOKEN, Some(format!("{mark}/{round}")))]) }
            }
            _ => Plan::default(),
        }
    }

    pub(super) fn reconcile_bound(self, volume: &Volume) -> Plan {
        // A move has deleted the PV and created it again. The claim may still read Bound while Kubernetes is about to
        // mark it Lost, and it would then stay Lost until the resync. So it is woken once for each new PV object.
        let woken_for = self.claim.annotation(names::WOKEN).and_then(|mark| mark.split('/').next());
        if was_moved_under_claim(volume)
            && woken_for != Some(&volume.uid)
            && let plan @ Plan { write: Some(_), .. } = self.wake(volume)
        {
            return plan;
        }
        let pv = ManagedVolume::new(volume);
        match pv.and_then(|pv| Some((pv, volume.ours()?))) {
            // The PV's own plan first replaces Recycle, which an edit from here would write back.
            Some(_) if volume.policy == ReclaimPolicy::Recycle => Plan::default(),
            Some((pv, source)) => self.apply_edits(pv, source),
            None => pv.and_then(|pv| self.record_tenant(pv)).unwrap_or_else(|| self.report_foreign_volume(volume)),
        }
    }

    /// Records the namespace's UID on a reclaimable PV, so that a later namespace of that name cannot re-claim it.
    fn record_tenant(self, ManagedVolume { volume, managed }: ManagedVolume) -> Option<Plan> {
        let has_changed = managed.tenant.as_ref() != Some(&self.namespace.uid) || managed.previous.is_some();
        let change = VolumeChange::RecordTenant(self.namespace.uid.clone());
        has_changed.then(|| Plan::after_live_read(Write::update_volume(volume.target(), change)))
    }

    fn report_foreign_volume(self, volume: &Volume) -> Plan {
        let claim = self.claim;
        let elsewhere = (volume.managed.is_none() && request::is_enabled(claim) == Ok(true)).then(|| {
            self.check_class().err().unwrap_or_else(|| {
                BoundElsewhere.because(format!(
                    "Kubernetes bound this claim to the PV {}, so {SERVER} and {PATH} have no effect. Create the \
                     claim again with storageClassName: {CLASS}. Deleting it releases that PV.",
                    volume.name
                ))
            })
        });
        let hand_over = claim.value(HAND_OVER).map(|recipient| {
            let advice = "has no effect, as an administrator made this PV. Ask them to hand it over.";
            HandOverRefused.about(HAND_OVER, recipient, advice)
        });
        // The scheduler picks a free local PV the moment a pod wants the claim. To be first, we would have to reserve
        // the old PV by name in advance, and a namespace that was created again would then get the old one's data.
        let is_waiting = |pv: ManagedVolume| pv.managed.reclaimable && pv.managed.hand_over.is_none();
        let missed = self.former_volume(|pv| pv.volume.name != volume.name && is_waiting(pv)).map(|old| {
            BoundElsewhere.because(format!(
                "Kubernetes bound this claim to the PV {}, and its earlier data is on the PV {1}. To get that, create \
                 the claim again with volumeName: {1}. Otherwise ask an administrator to take {RECLAIMABLE} off it.",
                volume.name, old.volume.name
            ))
        });
        self.report(elsewhere.into_iter().chain(hand_over).chain(missed))
    }

    fn apply_edits(self, ManagedVolume { volume, managed }: ManagedVolume, source: &Source) -> Plan {
        let claim = self.claim;
        let before = VolumeSettings::of(managed, volume.policy);
        let mut settings = self.adopt(before.clone(), source);
        let edits = [
            self.apply_policy(&mut settings),
            self.edit_options(&mut settings, source),
            self.apply_expiry(&mut settings),
            self.apply_hand_over(&mut settings),
        ];
        let resizable = &*claim.class == CLASS || self.class.is_some();
        let grows = resizable && claim.request.exceeds(&managed.capacity);
        if settings != before || grows || managed.previous.is_some() {
            let capacity = grows.then(|| claim.request.clone());
            let mut changes = changes(&before, &settings);
            changes.extend(capacity.as_ref().map(|capacity| format!("capacity {}", capacity.0)));
            let message = format!("The PV {} now has {}.", volume.name, changes.join(", "));
            let note = (!changes.is_empty()).then(|| Note::normal("PVUpdated", message));
            let write = Write::update_volume(volume.target(), VolumeChange::Edit { settings, capacity });
            return Plan::after_live_read(write).with_events(note);
        }
        // An empty capacity means that Kubernetes is still binding, and will fill it in.
        if resizable && !claim.capacity.0.is_empty() && claim.request.exceeds(&claim.capacity) {
            return Plan::of(Write::UpdateClaim(claim.target(), ClaimChange::ReportCapacity(managed.capacity.clone())));
        }
        let (differs, change) = self.compare_export(source, volume.arrival.is_some() || before.applied.redirected);
        let mistakes = self.mistakes().into_iter().map(|mistake| Note {
            message: format!("The volume stays bound as it is. {}", mistake.message),
            ..mistake
        });
        let grant = self.audit(source, &managed.options).or_else(|| self.missing_grant(source));
        let problems = edits.into_iter().filter_map(Result::err).chain(change).chain(grant).chain(mistakes);
        Plan::report(claim, problems.collect(), Some((BOUND_EXPORT, differs.then(|| json!(source).to_string()))))
    }

    /// Whether the claim would get another export than its PV's today, and what to tell its owner.
    fn compare_export(self, source: &Source, was_moved: bool) -> (bool, Option<Note>) {
        let offer = match self.offer() {
            Err(problem) => return (false, Some(problem)),
            Ok(None) => {
                return self.changed_export(source, was_moved).map_or((false, None), |problem| (true, Some(problem)));
            }
            Ok(Some(offer)) => offer,
        };
        let both = offer.export_for(self.claim).ok().zip(source.export().ok());
        let differs = both.is_some_and(|(offered, has)| !self.routes().same_directory(&offered, &has));
        let too_late = (request::read_only(self.claim) == Ok(true) && !source.read_only).then(|| {
            ExportChanged.because(format!(
                "{READ_ONLY} is set, but a bound PV cannot change: it stays writable. Stop the pods, delete this \
                 claim and create it again."
            ))
        });
        (differs, self.check_overrides(offer).and(request::read_only(self.claim)).err().or(too_late))
    }

    /// A PV from the Go provisioner or from a backup keeps its settings. Only later edits of the claim count.
    fn adopt(self, mut settings: VolumeSettings, source: &Source) -> VolumeSettings {
        if *settings.applied.claim != *self.claim.uid {
            // The Go provisioner set only `nfs.readOnly`, which kubelet ignores, so its read-only PVs are writable.
            // If an administrator has set `rw`, that stands.
            if source.read_only {
                let _ = options::add(&mut settings.options, "ro");
            }
            settings.tenant = Some(self.namespace.uid.to_string());
            settings.applied = Applied {
                claim: self.claim.uid.to_string(),
                reclaim_policy: self.claim.annotation(RECLAIM_POLICY).and(self.asked_policy()),
                mount_options: self.asked_options(),
                ..settings.applied
            };
        }
        settings
    }

    fn edit_options(self, settings: &mut VolumeSettings, source: &Source) -> Result<(), Note> {
        match self.asked_options() {
            asked if asked == settings.applied.mount_options || settings.applied.by_class => {}
            None => settings.applied.mount_options = None,
            // An earlier release refused this very text, and recorded that. The tenant has not edited it since, and
            // applying it now would change a PV just because we were upgraded.
            Some(_) if self.refused_options() == settings.applied.mount_options => {}
            Some(_) => {
                let export =
                    source.export().map_err(|flaw| UnsafeValue.because(format!("The PV's export {}", flaw.1)))?;
                self.apply_options(settings, export.read_only, &self.admit(&export)?)?;
            }
        }
        Ok(())
    }

    /// Warns if the annotations no longer name the PV's export, which cannot change.
    fn changed_export(self, source: &Source, was_moved: bool) -> Option<Note> {
        let claim = self.claim;
        let verbatim = claim.annotation(SERVER) == Some(&source.server)
            && claim.annotation(PATH) == Some(&source.path)
            && request::read_only(claim) == Ok(source.read_only);
        if verbatim || !request::names_export(claim) {
            return None;
        }
        let asked = match request::annotated_export(claim) {
            Ok(asked) if self.serves(source, &asked) => return None,
            Ok(asked) => asked,
            Err(problem) => return Some(problem),
        };
        // The move that led the claim to its PV may have been deleted. A new claim would then get the old server.
        if was_moved && asked.read_only == source.read_only {
            return Some(ExportChanged.because(format!(
                "An NfsExportMove has put this claim's data elsewhere. Set {SERVER} to {:?} and {PATH} to {:?}. Until \
                 then, keep the claim: a new one would get {asked}.",
                source.server, source.path
            )));
        }
        Some(ExportChanged.because(format!(
            "{SERVER}, {PATH} and {READ_ONLY} now name {asked}, but a bound PV cannot change: it stays {}:{}{}. \
             To move, stop the pods, delete this claim and create it again; no data is deleted or copied. \
             Otherwise put the old values back.",
            source.server,
            source.path.escape_debug(),
            if source.read_only { " (read-only)" } else { "" },
        )))
    }
}

fn was_moved_under_claim(volume: &Volume) -> bool {
    volume.arrival.as_ref().is_some_and(|arrival| arrival.has_same_claim)
}

fn changes(before: &VolumeSettings, after: &VolumeSettings) -> Vec<String> {
    let optional = |what: &str, value: &Option<String>| {
        value.as_ref().map_or_else(|| format!("no {what}"), |value| format!("{what} {value}"))
    };
    let all = [
        (before.policy != after.policy, format!("reclaim policy {:?}", after.policy)),
        (before.options != after.options, format!("mount options [{}] for new mounts", after.options.join(","))),
        (before.hand_over != after.hand_over, optional("hand-over-to", &after.hand_over)),
        (before.retain_for != after.retain_for, optional("retain-for", &after.retain_for)),
    ];
    all.into_iter().filter_map(|(changed, words)| changed.then_some(words)).collect()
}
