//! Whether a claim may have an export, and what the policies add to it.

use std::collections::BTreeSet;

use common::cluster::{events::Note, kind::Key};

use super::{ClaimPlanner, PolicyMode};
use crate::model::{
    export::{Export, Source},
    names::{self, PATH, READ_ONLY, SERVER},
    options,
    policy::Grant,
    problem::Reason::{
        ExportNotGranted, ExportWouldBeRefused, GrantWithdrawn, MountOptionConflict, TooManyReleasedVolumes,
        UnsafeValue,
    },
};

/// A refusal names so many of the namespace's grants. More would not fit into an Event.
const MOST_GRANTS_SHOWN: usize = 3;

impl<'a> ClaimPlanner<'a> {
    /// The mount options of the export's grant, or `None` without one. While a move is enabled, a grant of the old
    /// export or of the new one covers both. The options for two servers may contradict each other, so only those of
    /// the newest name that has a grant are used.
    fn granted(self, export: &Export) -> Option<Vec<String>> {
        self.routes().names(export).find_map(|name| self.granted_by_name(&name))
    }

    /// The options of every policy that grants the export, or `None` if none does.
    fn granted_by_name(self, export: &Export) -> Option<Vec<String>> {
        self.granting(export).map(|(_, grant)| grant.options.clone()).reduce(|all, more| [all, more].concat())
    }

    /// The policies that grant the export under this very name.
    pub(super) fn granting(self, export: &Export) -> impl Iterator<Item = (&'a Key, &'a Grant)> {
        let namespace = self.claim.namespace();
        self.planner.state.grants_to(namespace).filter(move |(_, grant)| grant.allows(namespace, export))
    }

    /// The mount options that come with the right to mount `export`.
    pub(super) fn admit(self, export: &Export) -> Result<Vec<String>, Note> {
        if let Some(offer) = self.offer()? {
            return self.check_namespace(offer).map(|()| offer.options.clone());
        }
        if let Some(granted) = self.granted(export) {
            let mut all = Vec::new();
            for option in granted {
                options::add(&mut all, &option).map_err(|other| {
                    MountOptionConflict.because(format!(
                        "The policies that grant {export} demand both {other} and {option}. \
                         Ask an administrator to correct them."
                    ))
                })?;
            }
            return Ok(all);
        }
        if self.routes().names(export).all(|name| name.server.is_local()) {
            let advice = "is a loopback or link-local address. Use the server's own, or ask for an NfsExportPolicy.";
            return Err(UnsafeValue.about(SERVER, &export.server.to_string(), advice));
        }
        if self.planner.policies_count() && self.planner.limits.policy != PolicyMode::Audit {
            return Err(ExportNotGranted.because(self.no_grant(export)));
        }
        Ok(Vec::new())
    }

    /// Warns a bound claim whose namespace would not get its export today.
    pub(super) fn missing_grant(self, source: &Source) -> Option<Note> {
        let why = match self.offer().ok()? {
            Some(offer) => self.check_namespace(offer).err()?.message,
            None if !self.planner.policies_count() => return None,
            None => match source.export() {
                Ok(export) if self.granted(&export).is_some() => return None,
                Ok(export) => format!(
                    "No NfsExportPolicy grants {export} to the namespace {}. Ask an administrator for a grant, or \
                     delete the claim.",
                    self.claim.namespace()
                ),
                Err(flaw) => format!("No policy can grant its PV's export, whose server or path {}", flaw.1),
            },
        };
        Some(GrantWithdrawn.because(format!("The volume stays bound, but a new claim for it would be refused. {why}")))
    }

    /// Why a new claim for this PV would be refused under `--policy=require`.
    pub(super) fn audit(self, source: &Source, mount_options: &[String]) -> Option<Note> {
        if self.planner.limits.policy != PolicyMode::Audit || self.class.is_some() {
            return None;
        }
        let why = match source.export().map(|export| (self.granted(&export), export)) {
            Err(flaw) => format!("Its PV's server or path {}", flaw.1),
            Ok((None, export)) => self.no_grant(&export),
            Ok((Some(granted), _)) => granted.iter().find_map(|option| {
                let other = options::add(&mut mount_options.to_vec(), option).err()?;
                Some(format!("Its mount option {other} contradicts a policy's {option}. Remove it."))
            })?,
        };
        Some(ExportWouldBeRefused.because(format!("This claim would be refused. {why}")))
    }

    /// A tenant may not list policies, so this says what they grant to the tenant's own namespace.
    fn no_grant(self, export: &Export) -> String {
        let namespace = self.claim.namespace();
        let permits = self.planner.state.grants_to(namespace).flat_map(|(_, grant)| &grant.exports);
        let nearest_first: BTreeSet<_> = permits.map(|permit| permit.compare(namespace, export)).collect();
        let mut shown: Vec<_> = nearest_first.iter().take(MOST_GRANTS_SHOWN).map(|(_, words)| words.clone()).collect();
        let more = nearest_first.len() - shown.len();
        shown.extend((more > 0).then(|| format!("and {more} more")));
        let remedy = if self.granted(&Export { read_only: true, ..export.clone() }).is_some() {
            format!("It is granted read-only: set {READ_ONLY} to \"true\".")
        } else if shown.is_empty() {
            "The namespace has no grant at all: ask an administrator for an NfsExportPolicy that selects it.".into()
        } else {
            format!(
                "The namespace may use: {}. Correct {SERVER} or {PATH}, or ask an administrator for an NfsExportPolicy.",
                shown.join("; ")
            )
        };
        format!("No NfsExportPolicy grants {export} to the namespace {namespace}. {remedy}")
    }

    /// No quota counts Released PVs, so a tenant could otherwise pile them up without end.
    pub(super) fn may_retain(self) -> Result<(), Note> {
        let limit = self.planner.limits.max_released_per_namespace;
        if self.planner.state.has_released(self.claim.namespace(), limit) {
            return Err(TooManyReleasedVolumes.because(format!(
                "{}: \"Retain\" is refused, as the namespace has reached its limit of {limit} Released PVs. \
                 Use Delete, claim one of them again, or ask an administrator to remove some.",
                names::RECLAIM_POLICY
            )));
        }
        Ok(())
    }
}
