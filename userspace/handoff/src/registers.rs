// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The registers of the frame that a walk has reached.

use runwind_core::address::CodeAddress;

use crate::arch::Arch;
use crate::rule::Register;
use crate::snapshot::{Snapshot, Walked};
use crate::End;

/// What is known of one frame's registers.
#[derive(Clone, Debug)]
pub struct Registers {
    pub pc: CodeAddress,
    pub sp: u64,
    /// The size of a vector in units of 8 bytes, which arm64's CFI calls VG.
    pub vector_granules: Option<u64>,
    values: [u64; 32],
    known: u32,
}

impl Registers {
    /// A frame of which only `pc` and `sp` are known.
    pub fn new(arch: &Arch, pc: CodeAddress, sp: u64) -> Self {
        let pc = CodeAddress::new(arch.wrap(pc.value()), pc.is_instruction());
        Self { pc, sp: arch.wrap(sp), vector_granules: None, values: [0; 32], known: 0 }
    }

    /// The registers of the topmost frame. A stack pointer that is not known reads as 0.
    pub fn top(arch: &Arch, snapshot: &Snapshot) -> Self {
        let mut top = Self::new(arch, CodeAddress::Instruction(snapshot.pc), 0);
        for (register, &number) in (0..).zip(arch.snapshot_numbers) {
            let known = snapshot.known_registers & 1 << number != 0;
            top.set(register, known.then(|| arch.wrap(snapshot.registers[usize::from(number)])));
        }
        top.sp = top.stored(arch.sp).unwrap_or(0);
        top
    }

    /// The registers of the module's last frame.
    pub fn last(arch: &Arch, walked: &Walked) -> Self {
        let interrupted = walked.frames.last().is_some_and(|frame| frame.interrupted);
        let mut last =
            Self::new(arch, CodeAddress::new(walked.last_pc, interrupted), walked.last_sp);
        last.set(arch.fp, walked.last_fp);
        last
    }

    /// The registers of this frame's caller, if this frame has changed none that a call preserves.
    #[inline]
    pub fn caller(&self, arch: &Arch, pc: CodeAddress, sp: u64) -> Self {
        // A compiler keeps the CFA in a scratch register across a call to a leaf that it knows.
        let known = if self.pc.is_instruction() { self.known } else { self.known & arch.preserved };
        // The call has overwritten the link register.
        let known = arch.link.map_or(known, |link| known & !(1 << link));
        Self { pc, sp, known, ..*self }
    }

    #[inline]
    pub fn get(&self, arch: &Arch, register: Register) -> Result<u64, End> {
        match register {
            _ if register == arch.sp => Ok(self.sp),
            _ if register == arch.pc => Ok(self.pc.value()),
            _ if Some(register) == arch.vector_granules => {
                self.vector_granules.ok_or(End::UnknownRegister)
            }
            _ => self.stored(register).ok_or(End::UnknownRegister),
        }
    }

    #[inline]
    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
        }
    }

    fn stored(&self, register: Register) -> Option<u64> {
        let value = *self.values.get(usize::from(register))?;
        (self.known & 1 << register != 0).then_some(value)
    }
}
