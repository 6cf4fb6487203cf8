// SPDX-License-Identifier: GPL-2.0 OR MIT

//! x86-64.

use runwind_core::address::Address;
use runwind_core::arch::{self as shared, Arch as _, Architecture, Correction};

use super::{Arch, Family, GoAbi, X86Abi, SAME_NUMBERS};
use crate::code::Code;

pub static X86_64: Arch = Arch {
    snapshot_numbers: SAME_NUMBERS.split_at(16).0,
    retpoline_frame,
    go: Some(GoAbi { caller_link: None, callback_slot: 0 }),
    ..Arch::new(Architecture::X86_64, Arch::core_signal_rule::<shared::X86_64>, Family::X86(ABI))
};

const ABI: X86Abi =
    X86Abi { system_call: [0x0f, 0x05], clone_numbers: [56, 435], call_alignment: 16 };

fn retpoline_frame(code: &dyn Code, pc: u64) -> Option<i64> {
    match shared::X86_64::correction(Address(pc), &code)? {
        Correction::FrameSize(size) => Some(size.into()),
        Correction::Unknown => None,
    }
}
