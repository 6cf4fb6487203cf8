// SPDX-License-Identifier: GPL-2.0 OR MIT

//! One probe, as the module attaches it.

use runwind_core::fetch::Step;
use runwind_symbols::SiteKind;

use crate::value::Argument;

/// Where the module attaches a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// At this offset in the object's file.
    File(u64),
    /// At this address in the kernel.
    Kernel(u64),
    /// At the returns of the kernel function at this address.
    KernelReturn(u64),
    /// At the tracepoint with this id.
    Tracepoint(u64),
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
    /// What its hits mean.
    pub role: Role,
    /// The offset in the file of a USDT probe's semaphore.
    pub semaphore: Option<u64>,
    /// What it means if the kernel refuses the probe.
    pub need: Need,
    /// The kernel says `EOPNOTSUPP`, and not `EILSEQ`, if no instruction starts here.
    pub has_vague_refusal: bool,
    /// A probe that fires exactly when this one would, for the case that this one is refused.
    pub substitute: Option<Box<Probe>>,
}

impl Probe {
    /// An essential probe at the start of `function`, whose hits are shown and have no arguments.
    pub(crate) fn new(function: String, kind: SiteKind, place: Place, steps: Vec<Step>) -> Self {
        Self {
            function,
            offset: 0,
            kind,
            place,
            steps,
            arguments: Vec::new(),
            role: Role::Shown,
            semaphore: None,
            need: Need::Essential,
            has_vague_refusal: false,
            substitute: None,
        }
    }
}

/// What the hits of a probe mean. The values that are named here are numbers, and follow the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Each is a sample.
    Shown,
    /// It has none. It tells an entry that the next time there is a loop's turn, and no call.
    Announces,
    /// A call begins. The values are its id, in two words.
    Starts,
    /// A call has returned. The values are its id, and its [`Outcome`](crate::Outcome).
    Ends,
    /// Like `Ends`, in the caller. The instruction may also be reached without a call.
    EndsInCaller,
    /// A sampled call of an allocator begins. The values are its id, and its weight in bytes.
    Allocates,
    /// Like `Allocates`, for `mmap`. Each counts, with its own length.
    Maps,
    /// Like `Maps`, for `mremap`. The old address and length follow.
    Remaps,
    /// The block at the value is freed, and may be one that was sampled.
    Frees,
    /// The values are an address and a length that are unmapped.
    Unmaps,
}

impl Role {
    /// Whether a hit needs its stacks.
    pub fn has_stack(self) -> bool {
        matches!(self, Self::Shown | Self::Starts | Self::Allocates | Self::Maps | Self::Remaps)
    }
}
