//! What the status of a move shows beside its progress: what relies on the move, and which other servers PVs name.

use std::collections::BTreeMap;

use super::progress::{LONGEST_LIST, add};
use crate::{
    model::{
        export::{Export, Path, Source},
        policy::Permit,
        request,
    },
    moves::model::export_move::{ExportMove, Route, Status},
    plan::Planner,
};

impl Planner<'_> {
    pub fn list_surroundings(self, status: &mut Status, one: &ExportMove) {
        let Ok(route) = &one.route else { return };
        for entry in self.dependents(route) {
            add(&mut status.dependent_count, &mut status.dependents, entry);
        }
        // Names are never resolved, so only an administrator can tell whether one of these is the old server too.
        let mut counts = BTreeMap::<_, usize>::new();
        let sources = self.state.volumes.iter().filter_map(|(_, volume)| volume.source());
        let others = sources.filter(|source| !route.is_needed_by(source) && !source.names(&route.to.server));
        for server in others.filter_map(Source::likely_server) {
            *counts.entry(server.to_string()).or_default() += 1;
        }
        status.other_servers =
            counts.iter().take(LONGEST_LIST).map(|(server, count)| format!("{server}: {count}")).collect();
    }

    /// The other moves, policies, classes and claims that would lead to the old export without the move.
    fn dependents(self, route: &Route) -> impl Iterator<Item = String> {
        let earlier = self.state.moves.routes.in_force.iter().filter(|(_, other)| other.to.overlaps(&route.from));
        let moves = earlier.map(|(name, _)| format!("NfsExportMove {name}: retire it first"));
        let policies = self.state.policies.iter().filter_map(|(name, policy)| {
            let mut permits = policy.grant.as_ref().ok()?.exports.iter();
            permits.any(|permit| grants_only_old(permit, route)).then(|| format!("NfsExportPolicy {name}"))
        });
        let classes = self.state.classes.iter().filter_map(|(name, class)| {
            let offer = class.offer.as_ref()?.as_ref().ok().filter(|offer| offer.server == route.from.server)?;
            samples(&offer.path, route)
                .any(|(_, export)| route.from.contains(&export))
                .then(|| format!("StorageClass {name}"))
        });
        let claims = self.state.claims.iter().filter_map(|(key, claim)| {
            let export = route.from.translate(&request::asked_export(claim)?, &route.to)?;
            Some(format!("PVC {key}: change it to {}", self.state.moves.routes.destination(&export).location()))
        });
        moves.chain(policies).chain(classes).chain(claims)
    }
}

/// Whether it grants a directory of the old export, and not the same one of the new.
fn grants_only_old(permit: &Permit, route: &Route) -> bool {
    let templates = [&permit.directory, &format!("{}/{{claim}}", permit.directory), route.from.prefix.as_str()];
    templates.into_iter().flat_map(|template| samples(template, route)).any(|(namespace, old)| {
        let new = route.from.translate(&old, &route.to);
        permit.allows(namespace, &old) && new.is_some_and(|new| !permit.allows(namespace, &new))
    })
}

/// Exports of the old server that a path with placeholders can stand for, each with the name that was filled in. Only a
/// name from the old prefix can decide whether the path lies under it, so those are tried.
fn samples<'a>(template: &str, route: &'a Route) -> impl Iterator<Item = (&'a str, Export)> {
    route.from.prefix.as_str().split('/').map(|name| if name.is_empty() { "any" } else { name }).filter_map(
        move |name| {
            let path = Path::fill(template, &[("namespace", name), ("claim", name), ("ordinal", name)]).ok()?;
            Some((name, Export { server: route.from.server.clone(), path, read_only: true }))
        },
    )
}
