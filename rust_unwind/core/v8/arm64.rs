// SPDX-License-Identifier: GPL-2.0 OR MIT

//! On arm64, code without a frame is about to make one or to return, and the link register is intact.

use super::super::address::Address;
use super::super::pattern::{pattern, Pattern};
use super::super::rule::Register;
use super::super::step::Memory;
use super::ReturnAddress;

/// Each function starts at a multiple of this.
pub const CODE_ALIGNMENT: u64 = 32;
/// Where the return address is without a frame.
pub const IN_LINK: ReturnAddress = ReturnAddress::Popped(Register(30));
/// No prologue or epilogue has more instructions than this.
pub const LOOKAHEAD: u64 = 12;
/// `add x29, sp, #N`, which `mov x29, sp` is too.
pub const SET_FP: Pattern = pattern(0xffc0_03ff, 0x9100_03fd);
/// `ret`
pub const RETURN: Pattern = pattern(0xffff_fc1f, 0xd65f_0000);
/// `ldp x29, x30`, from any address.
pub const RESTORE_FP: Pattern = pattern(0xfe40_7c1f, 0xa840_781d);
/// `b` and `bl`; and `br` and `blr`.
pub const LEAVING: [Pattern; 2] =
    [pattern(0x7c00_0000, 0x1400_0000), pattern(0xffdf_fc1f, 0xd61f_0000)];
/// `tbz` over at most three instructions, which leave code that has become invalid.
pub const SKIP: Pattern = pattern(0x7f07_ff00, 0x3600_0000);
/// Where that has its distance, in instructions.
pub const SKIP_SHIFT: u64 = 5;

pub(super) fn return_address(
    Address(mut pc): Address,
    memory: &impl Memory,
) -> Option<ReturnAddress> {
    for _ in 0..LOOKAHEAD {
        let mut bytes = [0; 4];
        memory.read(Address(pc), &mut bytes).ok()?;
        let code = u64::from(u32::from_le_bytes(bytes));
        if SET_FP.matches(code) || RETURN.matches(code) {
            return Some(IN_LINK);
        }
        if RESTORE_FP.matches(code) || LEAVING.iter().any(|leaving| leaving.matches(code)) {
            return None;
        }
        let distance = if SKIP.matches(code) { code >> SKIP_SHIFT & 7 } else { 1 };
        pc = pc.wrapping_add(distance << 2);
    }
    None
}
