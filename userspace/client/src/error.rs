// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What can go wrong, with the next step where there is one.

use nix::errno::Errno;

use crate::Limit;

pub(crate) const ATTACHING: &str = "attach a probe";

/// The result of a call.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The device does not exist.
    #[error("the rust_unwind module is not loaded; load it with modprobe or insmod, or ask `runwind doctor`")]
    NotLoaded,
    /// The device may not be opened.
    #[error("no permission to open /dev/rust_unwind; run this as root")]
    NoAccess,
    /// The device could not be opened for another reason.
    #[error("cannot open /dev/rust_unwind")]
    Open(#[source] std::io::Error),
    /// The module speaks another ABI.
    #[error("the loaded module has ABI version {0}; load the one that came with this program")]
    AbiVersion(u32),
    /// The module refused an ioctl.
    #[error("cannot {action}: {}", explain(.action, *.errno))]
    Refused {
        /// What was asked.
        action: &'static str,
        /// The module's answer.
        errno: Errno,
    },
    /// The module refused an ioctl because of one of its limits.
    #[error("cannot {action}: that is past the limit on the {limit}")]
    PastLimit {
        /// What was asked.
        action: &'static str,
        /// The module's answer.
        errno: Errno,
        /// Which limit that stands for.
        limit: Limit,
    },
    /// The bytes are not records.
    #[error("a record from the module is malformed")]
    BadRecord,
}

impl Error {
    pub(crate) fn refusal(action: &'static str, errno: Errno, limit: Option<Limit>) -> Self {
        match limit {
            Some(limit) => Self::PastLimit { action, errno, limit },
            None => Self::Refused { action, errno },
        }
    }

    /// The module's answer, if it gave one.
    pub fn errno(&self) -> Option<Errno> {
        match self {
            Self::Refused { errno, .. } | Self::PastLimit { errno, .. } => Some(*errno),
            _ => None,
        }
    }
}

fn explain(action: &str, errno: Errno) -> &'static str {
    match errno {
        Errno::EPERM => "this needs CAP_SYS_ADMIN; run it as root, outside any user namespace",
        Errno::ENOTTY => "the loaded module is too old for this; load a newer one",
        Errno::ENOEXEC => "the section lacks the SFrame magic number",
        Errno::EPROTONOSUPPORT => "the section has an unknown SFrame version or flag",
        Errno::EMEDIUMTYPE => "the section is for another architecture",
        Errno::ENODATA => "the section is truncated",
        Errno::EBADMSG => "a function or row of the section is malformed",
        Errno::ERANGE => "a value is outside the module's limits",
        Errno::EEXIST => "that is covered already",
        Errno::ENOENT => "there is no such object or section",
        Errno::ESRCH => "there is no such thread",
        Errno::EOPNOTSUPP if action == ATTACHING => "the kernel will not probe this instruction",
        Errno::EOPNOTSUPP => "this kernel or processor does not support that",
        Errno::EILSEQ => "no instruction starts there",
        Errno::EACCES => "the kernel is locked down",
        other => other.desc(),
    }
}
