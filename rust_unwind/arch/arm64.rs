// SPDX-License-Identifier: GPL-2.0 OR MIT

//! arm64.

use crate::sys::glue;
use crate::unwind::address::Address;
use crate::unwind::arch::{Arm64, Strip};

pub(crate) use super::get_user::{can_read_inline, read_inline};

pub(crate) type Native = Arm64<ByCpu>;

pub(crate) const REGISTER_COUNT: usize = 32;
pub(crate) const RED_ZONE: u64 = 0;
pub(crate) const FRAME_RECORD_RETURN_ADDRESS: Option<i64> = Some(8);
pub(crate) const SIGNAL_FRAME_ALIGNMENT: u64 = 16;

/// The bits below the tag, and below the one that selects the kernel's half.
const USER_BITS: u64 = (1 << 55) - 1;

/// How wide the signature is depends on the CPU and on the kernel's configuration.
pub(crate) struct ByCpu;

impl Strip for ByCpu {
    #[inline]
    fn strip(saved: u64) -> u64 {
        // SAFETY: It has no preconditions.
        untagged(Address(unsafe { glue::ru_arch_strip(saved) })).0
    }
}

pub(crate) fn by_dwarf_number(general: [u64; 32]) -> [u64; REGISTER_COUNT] {
    general
}

pub(crate) fn pushed_by_call(_compat: bool) -> u64 {
    0
}

/// A kernel address keeps bit 55, and so stays outside every mapping.
#[inline(always)]
pub(crate) fn untagged(address: Address) -> Address {
    Address(address.0 & (u64::MAX >> 8))
}

pub(crate) fn return_address_mask() -> u64 {
    ByCpu::strip(USER_BITS)
}

pub(crate) fn is_signal_frame(
    _: Address,
    word: impl Fn(i64) -> Option<u64>,
    stack: (u64, u64),
) -> bool {
    word(144) == Some(stack.0) && word(160) == Some(stack.1)
}

pub(crate) fn compat_interrupted_sp(_: impl Fn(i64) -> Option<u64>) -> Option<Address> {
    None
}
