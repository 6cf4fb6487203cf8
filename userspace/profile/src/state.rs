// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a thread was doing during a sample.

/// A state of the scheduler, or a class of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The thread ran.
    OnCpu,
    /// The thread did not run, for whatever reason.
    OffCpu,
    /// It slept, other than for I/O.
    Asleep,
    /// It slept, and the kernel counted that as a wait for I/O.
    Io,
    /// It waited for a CPU.
    Runnable,
}

impl State {
    /// Every state that can be asked for, by its number.
    pub const ALL: [Self; 5] = [Self::OnCpu, Self::OffCpu, Self::Asleep, Self::Io, Self::Runnable];

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::OnCpu => "on-cpu",
            Self::OffCpu => "off-cpu",
            Self::Asleep => "asleep",
            Self::Io => "io",
            Self::Runnable => "runnable",
        }
    }

    /// The words for people.
    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::OnCpu => "on CPU",
            Self::OffCpu => "off CPU",
            Self::Io => "in I/O",
            other => other.name(),
        }
    }

    /// The frame that stands for it.
    pub(crate) fn marker(self) -> String {
        format!("[{}]", self.text())
    }

    /// Whether a thread that is in `narrowest` is in this state too.
    pub fn covers(self, narrowest: Self) -> bool {
        self == narrowest || (self == Self::OffCpu && narrowest != Self::OnCpu)
    }

    /// Whether a waker ends it.
    pub(crate) fn is_sleep(self) -> bool {
        matches!(self, Self::Asleep | Self::Io)
    }
}
