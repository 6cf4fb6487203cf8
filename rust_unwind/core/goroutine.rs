// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the Go runtime keeps of a thread's stacks, on 64-bit architectures.
//!
//! A thread (`m`) has a system stack (`g0`) and runs one goroutine (`curg`). When it leaves one
//! for the other, only these structures say where it was. They are told by their pointers to each
//! other, so nothing has to be known of the program.

use core::ops::Range;

use super::address::Address;
use super::rule::{Base, Indirect, Recovery, Register};

/// Offsets in a `g`. The runtime's linker and its C code rely on the first three.
const STACK_START: i64 = 0;
const STACK_END: i64 = 8;
const THREAD: i64 = 48;
const SAVED_SP: i64 = 56;
const SAVED_PC: i64 = 64;
const SAVED_G: i64 = 72;
/// The link register is in the first since Go 1.25. Until then, that word is always 0.
const SAVED_LINK: [i64; 2] = [88, 96];

/// The most bytes that `mcall` and `morestack` put on the system stack.
pub const ROOT_FRAME_LIMIT: u64 = 16;

/// The pseudo-registers that an extended table counts a CFA from, where Go switches stacks. Each
/// stands in for SP, and may lie on another stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub enum GoRegister {
    /// The goroutine's SP: SP on its own stack, and its saved one at the top of the system stack.
    Goroutine = 4096,
    /// The goroutine's saved SP. The caller is where it goes on, and there is none without it.
    Resumed,
    /// SP, while the thread has no goroutine. The scheduler may find another than it came with.
    Idle,
    /// FP.
    Chained,
    /// The goroutine's SP while C runs. The CFA is indirect, and its offset leads from SP to the
    /// depth that `asmcgocall` has saved. The `g` is in the next word.
    CgoDepthFirst,
    /// Like [`Self::CgoDepthFirst`], but the `g` is in the word before.
    CgoDepthLast,
}

impl GoRegister {
    /// Its number in a table.
    pub const fn register(self) -> Register {
        Register(self as u16)
    }

    /// The one that `cfa` counts from, if it counts from any.
    #[inline(always)]
    pub fn of(cfa: Recovery) -> Option<Self> {
        use GoRegister::*;
        let (Recovery::Value(Base::Register(base), _) | Recovery::Indirect(Indirect { base, .. })) =
            cfa
        else {
            return None;
        };
        let all = [Goroutine, Resumed, Idle, Chained, CgoDepthFirst, CgoDepthLast];
        all.into_iter().find(|candidate| candidate.register() == base)
    }
}

/// A `g`: a goroutine, or a thread's system stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Goroutine {
    /// Where the structure is.
    pub address: Address,
    /// The bounds of its stack.
    pub stack: Range<u64>,
    /// Its SP when it was last left. It may be stale, or 0.
    pub saved_sp: u64,
    /// Where it goes on from there.
    pub saved_pc: u64,
    /// Its link register, if it was left before a function had saved that.
    pub saved_link: u64,
}

impl Goroutine {
    /// The bytes of the structure that a hand-off has. They reach to its state and its number.
    pub const SIZE: u64 = 192;

    /// Whether a goroutine is at `address`. The `g` for signal handlers is never scheduled.
    pub fn is_scheduled(address: Address, word: &impl Fn(Address) -> Option<u64>) -> bool {
        address.offset(SAVED_G).and_then(word) == Some(address.0)
    }

    /// The one at `address`.
    pub fn read(address: Address, word: &impl Fn(Address) -> Option<u64>) -> Option<Self> {
        let field = |offset| word(address.offset(offset)?);
        let [link, older_link] = SAVED_LINK.map(field);
        Some(Self {
            address,
            stack: field(STACK_START)?..field(STACK_END)?,
            saved_sp: field(SAVED_SP)?,
            saved_pc: field(SAVED_PC)?,
            saved_link: link.filter(|&link| link != 0).or(older_link)?,
        })
    }

    /// The SP that `asmcgocall` goes back to, by the `g` and the `depth` that it has saved. A
    /// callback may move the stack. Without a `g` it has not switched, and has saved SP itself.
    pub fn sp_beneath_c(g: u64, depth: u64, word: &impl Fn(Address) -> Option<u64>) -> Option<u64> {
        if g == 0 {
            return Some(depth);
        }
        Some(word(Address(g).offset(STACK_END)?)?.wrapping_sub(depth))
    }
}

/// An `m`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoThread {
    /// Where the structure is.
    pub address: Address,
    /// The `g` that led here.
    pub found_by: Address,
    /// The system stack.
    pub system: Goroutine,
    /// The goroutine that it runs, unless it is between two.
    pub current: Option<Goroutine>,
}

impl GoThread {
    /// The bytes of the structure that are read. `curg` has been at 184 and at 192.
    pub const SIZE: u64 = 256;

    /// The thread that the first `g` among `candidates` belongs to.
    pub fn find(
        candidates: impl IntoIterator<Item = u64>,
        word: &impl Fn(Address) -> Option<u64>,
    ) -> Option<Self> {
        candidates.into_iter().find_map(|g| Self::of(pointer(g)?, word))
    }

    /// The memory that a copy must hold for [`find`](Self::find) to find this thread in it.
    pub fn structures(&self) -> impl Iterator<Item = Range<u64>> {
        let extent = |Address(start), size| start..start.saturating_add(size);
        let current = self.current.as_ref().map(|g| g.address);
        let goroutines = [self.found_by, self.system.address].into_iter().chain(current);
        core::iter::once(extent(self.address, Self::SIZE))
            .chain(goroutines.map(move |g| extent(g, Goroutine::SIZE)))
    }

    fn of(found_by: Address, word: &impl Fn(Address) -> Option<u64>) -> Option<Self> {
        let follow = |base: Address, offset| pointer(word(base.offset(offset)?)?);
        let address = follow(found_by, THREAD)?;
        let belongs = |g: &Address| follow(*g, THREAD) == Some(address);
        let system = Goroutine::read(follow(address, 0).filter(belongs)?, word)?;
        if system.stack.is_empty() {
            return None;
        }
        let is_goroutine = |g: &Address| *g != system.address && Goroutine::is_scheduled(*g, word);
        let fields = (0..Self::SIZE as i64 / 8).filter_map(|index| follow(address, index << 3));
        let current = fields.filter(belongs).find(is_goroutine);
        let current = current.and_then(|g| Goroutine::read(g, word));
        Some(Self { address, found_by, system, current })
    }
}

/// `value`, if a structure could be there.
fn pointer(value: u64) -> Option<Address> {
    (value >= 4096 && value & 7 == 0).then_some(Address(value))
}
