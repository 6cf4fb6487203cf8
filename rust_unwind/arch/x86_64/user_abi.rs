// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The signal frames and uprobe trampolines of x86-64. Needs no kernel.

use crate::arch::user_abi::{TrampolineCall, TrampolineFrame, UserAbi};
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::{Arch, X86_64};
use crate::runwind_core::step::Memory;

impl UserAbi for X86_64 {
    const FRAME_RECORD_RETURN_ADDRESS: Option<i64> = Some(8);
    const SIGNAL_FRAME_ALIGNMENT: u64 = 16;

    /// The frame is a `ucontext`, whose `uc_stack` names the stack.
    fn is_signal_frame(_: Address, word: impl Fn(i64) -> Option<u64>, stack: (u64, u64)) -> bool {
        word(16) == Some(stack.0) && word(32) == Some(stack.1)
    }

    /// A 32-bit sigcontext holds SP twice, and the user's code and stack selectors.
    fn compat_interrupted_sp(word: impl Fn(i64) -> Option<u64>) -> Option<Address> {
        let field = |offset| word(offset).map(|word| word as u32);
        let selectors = field(60)? as u16 == 0x23 && field(72)? as u16 == 0x2b;
        field(28).filter(|&sp| selectors && field(68) == Some(sp)).map(|sp| Address(sp.into()))
    }

    /// Both trampolines push three registers, make a system call, pop and return. Their
    /// instructions are read, not assumed, since they differ between kernels.
    fn in_uprobe_trampoline(code: &[u8], offset: u64) -> Option<TrampolineFrame> {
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

    /// The kernel plants ten bytes: a step past the red zone, and a call.
    fn call_to_uprobe_trampoline(pc: Address, memory: &impl Memory) -> Option<TrampolineCall> {
        let mut code = [0; 10];
        memory.read(pc.offset(-5)?, &mut code).ok()?;
        let &[0xe8, a, b, c, d] = code.strip_prefix(&Self::SKIP_RED_ZONE)? else { return None };
        let return_address = pc.offset(5)?;
        let target = return_address.offset(i32::from_le_bytes([a, b, c, d]).into())?;
        Some(TrampolineCall { target, return_address, skipped: Self::CONVENTION.red_zone as u64 })
    }
}
