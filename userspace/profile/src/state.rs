// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a thread was doing during a sample.

use crate::Sample;

/// A state of the scheduler, or a class of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The thread ran.
    OnCpu,
    /// The thread did not run, for whatever reason.
    OffCpu,
}

impl State {
    /// Every state that can be asked for.
    pub const ALL: [Self; 2] = [Self::OnCpu, Self::OffCpu];

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::OnCpu => "on-cpu",
            Self::OffCpu => "off-cpu",
        }
    }

    /// Whether the thread was in this state. States may overlap, so one can narrow another.
    pub fn covers(self, sample: &Sample) -> bool {
        match self {
            Self::OnCpu => !sample.off_cpu,
            Self::OffCpu => sample.off_cpu,
        }
    }
}
