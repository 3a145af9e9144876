//! Two claims in one directory. NFS does not keep them apart, although a ReadWriteOnce claim expects to be alone.
//!
//! If both name the directory themselves, that may be meant, and the second gets a Warning. If a StorageClass or a
//! StatefulSet's template leads both there, nobody chose it. They are *rivals*, and the second stays Pending.

use common::{
    cluster::{events::Note, kind::Key},
    values::text::quote,
};

use super::ClaimPlanner;
use crate::model::{
    claim::{Claim, Phase},
    export::Export,
    names::{self, PATH},
    options::is_writable,
    problem::Reason::ExportShared,
};

impl<'a> ClaimPlanner<'a> {
    /// Refuses or warns a claim that is about to get `export` with these mount options.
    pub(super) fn check_sharing(self, export: &Export, options: &[String]) -> Result<Option<Note>, Note> {
        let claim = self.claim;
        let mut ahead = self.neighbours(export);
        ahead.retain(|other| other.comes_before(claim));
        let is_new_writer = claim.phase == Phase::Waiting && is_writable(options);
        let rival = ahead.iter().find(|other| is_new_writer && self.is_rival(**other));
        // A claim that is refused itself does not use the directory.
        let is_user = |other: &Claim| other.phase == Phase::Bound || other.annotation(names::PROBLEM).is_none();
        let user = || ahead.iter().find(|other| is_user(other.claim));
        let Some(other) = rival.or_else(user) else { return Ok(None) };
        let who = if other.claim.namespace() == claim.namespace() {
            format!("the claim {}", other.claim.name())
        } else {
            "a claim of another namespace".into()
        };
        let source = if self.class.is_some() { "The StorageClass's path" } else { PATH };
        let note = ExportShared.because(format!(
            "{source}: {} is also used by {who}, and NFS does not keep the two apart. Put {{claim}} or {{ordinal}} in \
             the path, or create the claim again with ReadWriteMany if sharing is meant.",
            quote(export.path.as_str()),
        ));
        if rival.is_some() { Err(note) } else { Ok(Some(note)) }
    }

    /// The names that its rivals' PVs would have. Another replica may have just created one.
    pub(super) fn volumes_of_rivals(self) -> Vec<Key> {
        let export = self.wanted_export().ok().filter(|_| self.claim.phase == Phase::Waiting);
        let rivals = export.iter().flat_map(|export| self.neighbours(export)).filter(|other| self.is_rival(*other));
        rivals.map(|other| other.claim.default_volume().into()).collect()
    }

    /// Of two claims that arrive together, the older goes first. Every plan sees the same order, so only one gets a PV.
    fn comes_before(self, other: &Claim) -> bool {
        self.claim.phase != Phase::Waiting
            || self.own_volume().is_some()
            || self.claim.creation_order < other.creation_order
    }

    fn is_rival(self, other: Self) -> bool {
        let has_same_template = self.claim.template().is_some() && self.claim.template() == other.claim.template();
        let writes = match other.own_volume().and_then(|volume| volume.managed.as_ref()) {
            Some(managed) => is_writable(&managed.options),
            None => other.directory().is_some_and(|export| !export.read_only),
        };
        (self.class.is_some() || has_same_template) && other.claim.modes.is_exclusive() && writes
    }

    /// The export that the claim has, or would get.
    fn directory(self) -> Option<Export> {
        match self.own_volume() {
            Some(volume) => volume.source()?.export().ok(),
            None => self.wanted_export().ok().filter(|_| !self.claim.deleting),
        }
    }

    /// If this claim expects to be alone: the other claims that have the directory of `export`, or would get it.
    fn neighbours(self, export: &Export) -> Vec<Self> {
        let (claim, state) = (self.claim, self.planner.state);
        if !claim.modes.is_exclusive() {
            return Vec::new();
        }
        let annotated = self.routes().names(export).flat_map(|name| state.claims_using(claim.namespace(), &name));
        let others = annotated.chain(self.claims_of_classes()).filter(|other| other.uid != claim.uid);
        let others = others.filter_map(|other| self.planner.for_claim(other));
        others.filter(|other| other.directory().is_some_and(|its| self.routes().same_directory(&its, export))).collect()
    }

    /// For a claim of a class: the claims of classes that the placeholders in its path do not tell from it.
    fn claims_of_classes(self) -> Vec<&'a Claim> {
        let (claim, state, Some(Ok(offer))) = (self.claim, self.planner.state, self.class) else { return Vec::new() };
        let all = state.claims.iter().map(|(_, other)| other);
        let others: Vec<_> = match (offer.path.contains("{namespace}"), offer.path.contains("{claim}")) {
            (true, true) => Vec::new(),
            (true, false) => state.claims.keys_in(claim.namespace()).filter_map(|key| state.claims.get(key)).collect(),
            (false, true) => all.filter(|other| other.name() == claim.name()).collect(),
            (false, false) => all.collect(),
        };
        others.into_iter().map(AsRef::as_ref).filter(|other| state.offer_to(other).is_some()).collect()
    }
}
