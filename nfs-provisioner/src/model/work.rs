//! What the queue holds.

use common::cluster::kind::Key;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    Claim(Key),
    /// Say that Kubernetes has filled in the volumeName of this claim.
    Announce(Key),
    Volume(Key),
    Policy(Key),
    Class(Key),
    /// Say so if no policy protects the exports, and count what administrators must correct.
    Configuration,
    /// Take the next PVs of this move. It may have been deleted, and have left a PV half moved.
    Move(Key),
    /// Show the progress of every move.
    MoveStatus,
}
