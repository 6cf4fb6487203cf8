// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What becomes of a sample, by where it is taken and what its thread is doing. Needs no kernel.

/// A walk that a sample of another walk queues is one generation after that. Sessions whose timers
/// fire together need the second. After this one, the thread gets to run its program.
pub(crate) const LAST_GENERATION: u8 = 7;

/// Where a sample is taken, which decides how a walk could bring about more of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A timer or a counter has interrupted user mode, so the thread has run all its task_work.
    UserModeInterrupt,
    /// A timer has interrupted the kernel, at a limited frequency.
    Timer,
    /// A hardware counter has interrupted the kernel, perhaps by an NMI and after a few events only.
    Counter,
    Fault,
    /// The thread is in the scheduler.
    Switch,
    KernelProbe,
    /// A kernel probe's hit that the last walk has brought about.
    KernelProbeAfterWalk,
    /// The kernel may emulate the instruction next, so the walk cannot wait.
    UserProbe,
    /// The user stack is not wanted, or has nothing to do with the sample.
    Stackless,
}

impl Origin {
    /// The origin of a sample whose registers are those of user mode.
    pub(crate) fn in_user_mode(self) -> Self {
        match self {
            Self::Timer | Self::Counter => Self::UserModeInterrupt,
            in_kernel => in_kernel,
        }
    }
}

/// What becomes of a sample.
#[derive(Debug, PartialEq)]
pub(crate) enum Verdict<W> {
    /// The sample is the profiler's doing, and is not recorded.
    Ignore,
    NoUserStack,
    /// The sample goes without its user stack.
    NotReached,
    WalkNow,
    Share(W),
    Queue {
        generation: u8,
    },
}

/// The current thread's walk `W` in one session.
pub(crate) enum OwnWalk<W> {
    None,
    Open(W),
    /// The trace has its number of samples, and the task_work has not returned yet.
    Closing,
}

/// Judges a sample of the kernel. `walking` is the generation of the walk that the thread is doing,
/// for any session.
pub(crate) fn judge_in_kernel<W>(
    origin: Origin,
    walking: Option<u8>,
    own: OwnWalk<W>,
) -> Verdict<W> {
    match (origin, walking, own) {
        (Origin::Fault, Some(_), _) => Verdict::Ignore,
        // The call is the module's own, so the program's stack does not explain it.
        (Origin::KernelProbe | Origin::KernelProbeAfterWalk, Some(_), _) => Verdict::NotReached,
        (_, _, OwnWalk::Open(pending)) => Verdict::Share(pending),
        (Origin::KernelProbeAfterWalk, _, _) => Verdict::NotReached,
        (_, None, _) => Verdict::Queue { generation: 0 },
        // The end of the session's own walk would cause these every time.
        (Origin::Counter | Origin::Switch, Some(_), OwnWalk::Closing) => Verdict::NotReached,
        (_, Some(LAST_GENERATION..), _) => Verdict::NotReached,
        (_, Some(generation), _) => Verdict::Queue { generation: generation.saturating_add(1) },
    }
}
