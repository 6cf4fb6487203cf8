// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One probe, as the module attaches it.

use runwind_core::fetch::Step;
use runwind_symbols::SiteKind;

use crate::value::Argument;

/// Where the module attaches a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// At this offset in the object's file.
    File(u64),
    /// At this address in the kernel.
    Kernel(u64),
    /// At the returns of the kernel function at this address.
    KernelReturn(u64),
}

/// What it means if the kernel will not probe an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The user asked for just this, so it is an error.
    Essential,
    /// It is one of many that a glob stands for. The user must be told.
    Wanted,
    /// Nothing is lost: it is padding, or a switch.
    Optional,
}

/// One instruction to probe.
#[derive(Clone, Debug)]
pub struct Probe {
    /// Its function's name.
    pub function: String,
    /// Its distance from the function's start, which a cold part may lie before.
    pub offset: i64,
    /// What it is to the function.
    pub kind: SiteKind,
    /// Where the module attaches it.
    pub place: Place,
    /// What the module runs at each hit.
    pub steps: Vec<Step>,
    /// How to show the values that the steps fetch.
    pub arguments: Vec<Argument>,
    /// Set where not every hit is a call. It then fetches one value after its arguments.
    pub reentry: Option<Reentry>,
    /// What it means if the kernel refuses the probe.
    pub need: Need,
    /// The kernel says `EOPNOTSUPP`, and not `EILSEQ`, if no instruction starts here.
    pub has_vague_refusal: bool,
    /// A probe that fires exactly when this one would, for the case that this one is refused.
    pub substitute: Option<Box<Probe>>,
}

/// A probe's part in [`Reentries`](crate::Reentries). The number names an entry of its plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reentry {
    /// It fires when a call that is under way is about to reach the entry. It is no hit itself.
    Announces(usize),
    /// It is the entry, and is a hit unless it was announced.
    MayFollow(usize),
}
