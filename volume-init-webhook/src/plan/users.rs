//! Who a container runs as, as far as its pod says.

use fixer::User;

use super::PodVolume;
use crate::model::{pod::Use, security::id};

/// What the user of one container means for the volume.
#[derive(Clone, Copy, Debug, Default)]
pub struct Process {
    /// The user to prepare the volume for, if the pod says enough to serve one.
    pub served: Option<User>,
    /// Set in place of that if the image decides the user, and the pod has no `fsGroup` through which to serve it.
    pub unknown: Option<User>,
    pub may_be_root: bool,
}

impl PodVolume<'_, '_> {
    pub(super) fn fs_group(self) -> Option<u32> {
        id(self.pod.spec.security_context.fs_group)
    }

    pub(super) fn process(self, used: &Use) -> Process {
        let (own, pod) = (&used.container.security_context, &self.pod.spec.security_context);
        let (uid, gid) = (id(own.run_as_user.or(pod.run_as_user)), id(own.run_as_group.or(pod.run_as_group)));
        let may_be_root = uid.map_or(own.run_as_non_root.or(pod.run_as_non_root) != Some(true), |uid| uid == 0);
        let (passes_modes, may_chown) = (own.gives_root("DAC_OVERRIDE"), own.gives_root("CHOWN"));
        let ends_first = used.is_init && !used.container.is_sidecar();
        let served = match uid {
            // An init container that is root with either capability can get at any file, and needs nothing from us.
            Some(0) if ends_first && (passes_modes || may_chown) => None,
            // Root itself needs nothing. But its entrypoint often switches to a user of the image, which counts on
            // `fsGroup`. So with that, the volume is prepared for an unknown user in that group.
            Some(0) if passes_modes => self.fs_group().filter(|gid| *gid != 0).map(|_| User::ANY),
            Some(0) => Some(User { uid, gid: gid.or(Some(0)) }),
            // An image that is given no user and no group may well start as root, and look after its files itself.
            None if may_be_root && self.fs_group().is_none() && (!passes_modes || gid.is_none_or(|gid| gid == 0)) => {
                None
            }
            _ => Some(User { uid, gid }),
        };
        Process { served, unknown: (uid.is_none() && served.is_none()).then_some(User { uid, gid }), may_be_root }
    }
}
