// SPDX-License-Identifier: GPL-2.0 OR MIT

//! arm64.

use core::marker::PhantomData;

use super::super::address::{Address, CodeAddress};
use super::super::rule::Register;
use super::super::sframe::Abi;
use super::super::step::{Cursor, Memory};
use super::{code_at, Arch, Convention, SignalFrame};

pub(super) const CONVENTION: Convention = Convention {
    name: "arm64",
    elf_machine: 183,
    compat: None,
    word: 8,
    is_big_endian: false,
    general_registers: 32,
    sp: 31,
    fp: 29,
    link: Some(30),
    pc: 32,
    sp_off: 0,
    red_zone: 0,
    callee_saved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    result: 0,
    first_thread_locals: 16..272,
    go_g: Some(28),
};

/// AAPCS64, little-endian. `S` knows which bits of a return address are its signature.
#[derive(Clone, Copy, Debug)]
pub struct Arm64<S = Bits48>(PhantomData<S>);

/// Removes the pointer authentication code, of either key, and the tag.
pub trait Strip {
    /// The address that `saved` returns to.
    fn strip(saved: u64) -> u64;
}

/// For the usual address space of 48 bits. The module asks the CPU instead.
#[derive(Clone, Copy, Debug)]
pub struct Bits48;

impl Strip for Bits48 {
    #[inline]
    fn strip(saved: u64) -> u64 {
        saved & ((1 << 48) - 1)
    }
}

/// `mov x8, #139` and `svc #0`.
const SIGRETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
/// x0 to x30, SP and PC follow each other from here in `struct rt_sigframe`.
const FIRST_SIGNAL_SLOT: i32 = 312;

impl<S: Strip> Arch for Arm64<S> {
    const ABI: Abi = Abi::Aarch64Little;
    const CONVENTION: &'static Convention = &CONVENTION;
    const SP_ALIGNMENT_MASK: u64 = 15;

    #[inline]
    fn strip_return_address(saved: u64) -> Address {
        Address(S::strip(saved))
    }

    /// A frame record may lie anywhere in its frame, so it does not tell the caller's SP.
    fn guess_caller(_: &Cursor, _: &impl Memory) -> Option<Cursor> {
        None
    }

    fn signal_trampoline(pc: CodeAddress, memory: &impl Memory) -> Option<SignalFrame> {
        let starts_at = |offset| code_at(Address(pc.value()), offset, memory) == Some(SIGRETURN);
        (starts_at(0) || (pc.is_instruction() && starts_at(-4))).then_some(SignalFrame::AtSp(0))
    }

    fn signal_slot(Register(number): Register) -> Option<i32> {
        let offset = i32::from(number).checked_mul(8).filter(|_| number <= Self::PC.0)?;
        offset.checked_add(FIRST_SIGNAL_SLOT)
    }
}
