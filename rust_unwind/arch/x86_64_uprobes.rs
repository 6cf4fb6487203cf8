// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The trampolines by which uprobes enter the kernel on x86-64. Any context that may read.
//!
//! Both push three registers, make a system call, pop and return. Their instructions are read, not
//! assumed, since they differ between kernels.

use super::Native;
use crate::runwind_core::address::Address;
use crate::runwind_core::step::Memory;
use crate::trampolines::{TrampolineCall, TrampolineFrame};

const RED_ZONE_CALL_SIZE: usize = 10;

/// The state `offset` bytes into the trampoline `code`, if it is of the known kind.
pub(crate) fn in_uprobe_trampoline(code: &[u8], offset: u64) -> Option<TrampolineFrame> {
    let (mut rest, mut pushed, mut has_entered_kernel) = (code, 0u64, false);
    let mut found = None;
    loop {
        if code.len().wrapping_sub(rest.len()) as u64 == offset {
            found = Some(TrampolineFrame { pushed, has_entered_kernel, skipped: 0 });
        }
        rest = match rest {
            [0x50..=0x57, rest @ ..] | [0x41, 0x50..=0x57, rest @ ..] => {
                pushed = pushed.checked_add(8)?;
                rest
            }
            [0x58..=0x5f, rest @ ..] | [0x41, 0x58..=0x5f, rest @ ..] => {
                pushed = pushed.checked_sub(8)?;
                rest
            }
            // The number of the system call, into rax or eax.
            [0x48, 0xc7, 0xc0, _, _, _, _, rest @ ..] | [0xb8, _, _, _, _, rest @ ..] => rest,
            [0x0f, 0x05, rest @ ..] => {
                has_entered_kernel = true;
                rest
            }
            [0xc3, ..] => return found,
            &[0xc2, low, high, ..] => {
                return Some(TrampolineFrame {
                    skipped: u16::from_le_bytes([low, high]).into(),
                    ..found?
                });
            }
            _ => return None,
        };
    }
}

/// The call at `pc`, if SP has just been moved past the red zone for it.
pub(crate) fn call_to_uprobe_trampoline(
    pc: Address,
    memory: &impl Memory,
) -> Option<TrampolineCall> {
    let mut code = [0; RED_ZONE_CALL_SIZE];
    memory.read(pc.offset(-5)?, &mut code).ok()?;
    let &[0xe8, a, b, c, d] = code.strip_prefix(&Native::SKIP_RED_ZONE)? else { return None };
    let return_address = pc.offset(5)?;
    let target = return_address.offset(i32::from_le_bytes([a, b, c, d]).into())?;
    Some(TrampolineCall { target, return_address, skipped: super::RED_ZONE })
}
