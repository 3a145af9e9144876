//! All moves taken together: which of them count, and where they lead an export.

use std::{
    collections::{BTreeMap, VecDeque},
    iter::from_fn,
};

use common::cluster::kind::Key;

use super::export_move::{ExportMove, Route};
use crate::model::export::Export;

/// The reason and the message of a move's condition.
pub type Objection = (&'static str, String);

#[derive(Default, PartialEq)]
pub struct Routes {
    /// The enabled moves that were not refused. No two `from` overlap, and they form no circle. So at most one move
    /// leads from an export, and following them always ends.
    pub in_force: Vec<(Key, Route)>,
    pub refused: BTreeMap<Key, Objection>,
}

impl Routes {
    /// Of two moves that clash, one is refused. If that were the one already in force, a mistake in a new move would
    /// send claims back to a server that is gone. So an enabled move wins over a preview, then one whose status shows
    /// it in force, then the older.
    pub fn new<'a>(moves: impl Iterator<Item = &'a ExportMove>) -> Self {
        let mut moves: Vec<_> = moves.collect();
        moves.sort_by_key(|one| (!one.enabled, !one.is_established, one.created, &one.reported.target.key));
        let (mut routes, mut accepted) = (Self::default(), Vec::new());
        for one in moves {
            let name = one.reported.target.key.clone();
            let route = one.route.clone().map_err(|cause| ("Invalid", cause));
            match route.and_then(|route| clash(&route, &accepted).map_or(Ok(route), Err)) {
                Err(objection) => drop(routes.refused.insert(name, objection)),
                Ok(route) => {
                    routes.in_force.extend(one.enabled.then(|| (name.clone(), route.clone())));
                    accepted.push((name, route));
                }
            }
        }
        routes
    }

    /// The move that takes this export, and where to.
    pub fn next(&self, export: &Export) -> Option<(&Key, Export)> {
        self.in_force.iter().find_map(|(name, route)| Some((name, route.from.translate(export, &route.to)?)))
    }

    /// Where the export is after all moves.
    pub fn destination(&self, export: &Export) -> Export {
        let mut export = export.clone();
        while let Some((_, next)) = self.next(&export) {
            export = next;
        }
        export
    }

    /// Whether two exports are the same directory once all moves are done, read-only or not.
    pub fn same_directory(&self, one: &Export, other: &Export) -> bool {
        let (one, other) = (self.destination(one), self.destination(other));
        one.server == other.server && one.path == other.path
    }

    /// Every server and path that the data of `export` has had or will have under the moves, the newest first.
    pub fn names(&self, export: &Export) -> impl Iterator<Item = Export> + use<'_> {
        let mut names = VecDeque::from([self.destination(export)]);
        from_fn(move || {
            let name = names.pop_front()?;
            names.extend(self.in_force.iter().filter_map(|(_, route)| route.to.translate(&name, &route.from)));
            Some(name)
        })
    }
}

fn clash(new: &Route, accepted: &[(Key, Route)]) -> Option<Objection> {
    if new.to.overlaps(&new.from) {
        let message = "from and to overlap, so PVs would move without end. Choose another directory.";
        return Some(("Circle", message.into()));
    }
    if let Some((name, _)) = accepted.iter().find(|(_, other)| new.from.overlaps(&other.from)) {
        return Some(("Overlap", format!("spec.from overlaps that of the move {name}. Narrow or delete one.")));
    }
    // Follows the other moves from where this one ends, each of them once.
    let (mut ends, mut unvisited) = (vec![&new.to], accepted.iter().collect::<Vec<_>>());
    while let Some(end) = ends.pop() {
        for (name, other) in unvisited.extract_if(.., |(_, other)| other.from.overlaps(end)) {
            if other.to.overlaps(&new.from) {
                let message = format!("The move {name} leads back to spec.from. To go back, delete it first.");
                return Some(("Circle", message));
            }
            ends.push(&other.to);
        }
    }
    None
}
