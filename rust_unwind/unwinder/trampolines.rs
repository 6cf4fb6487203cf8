// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Takes a thread out of the code that the kernel has it run for a uprobe. Sleeping contexts only.
//!
//! That code has no unwind data, and is no part of the program. The thread counts as being at the
//! instruction that it will go on with.

use crate::arch::{Native, TrampolineFrame, UserAbi};
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;
use crate::runwind_core::step::{Cursor, Memory};
use crate::sys::task::{Thread, UserRegisters};
use crate::sys::user_memory::UserMemory;
use crate::sys::vma::UprobesPage;

/// The return address that a uretprobe has replaced, in a call whose caller has `sp`.
pub(crate) fn replaced_return_address(
    thread: Thread<'_>,
    sp: Address,
    compat: bool,
) -> Option<Address> {
    let at_entry = sp.0.checked_sub(Native::pushed_by_call(compat))?;
    let probe = thread.uretprobes().find(|probe| probe.sp == at_entry)?;
    Some(Native::strip_return_address(probe.return_address))
}

/// Returns whether the thread was in a trampoline, so that `registers` have changed.
#[cold]
pub(crate) fn leave(
    registers: &mut UserRegisters,
    thread: Thread<'_>,
    memory: &UserMemory<'_>,
) -> bool {
    let Some((pc, sp)) = destination(registers, thread, memory) else { return false };
    registers.move_to(pc, sp);
    true
}

/// The PC and SP that the thread will leave its trampoline with.
fn destination(
    registers: &UserRegisters,
    thread: Thread<'_>,
    memory: &UserMemory<'_>,
) -> Option<(Address, Address)> {
    let Cursor { pc, sp, .. } = Cursor::top::<Native>(registers);
    let above = |base: Address, bytes| base.0.checked_add(bytes).map(Address);
    let page = memory.space.vma(pc)?;
    let Some(kind) = page.uprobes else {
        let call = Native::call_to_uprobe_trampoline(pc, memory)?;
        memory.space.vma(call.target).filter(|page| page.uprobes == Some(UprobesPage::Call))?;
        return Some((call.return_address, above(sp, call.skipped)?));
    };
    let frame = match pc.0.wrapping_sub(page.start.0) {
        0 if kind == UprobesPage::Return => TrampolineFrame::default(),
        offset => Native::in_uprobe_trampoline(&memory.uprobes_code(&page)?, offset)?,
    };
    let at_entry = above(sp, frame.pushed)?;
    let saved_at = |slot: Option<Address>| memory.word(slot?).ok().map(Address);
    match kind {
        UprobesPage::Call => {
            Some((saved_at(Some(at_entry))?, above(above(at_entry, 8)?, frame.skipped)?))
        }
        UprobesPage::Return => {
            // The system call forgets the address, and leaves it in the first word that was pushed.
            let handed_back = || saved_at(at_entry.offset(-8).filter(|_| frame.has_entered_kernel));
            let replaced = replaced_return_address(thread, at_entry, registers.compat);
            Some((replaced.or_else(handed_back)?, at_entry))
        }
    }
}
