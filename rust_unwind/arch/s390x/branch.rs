// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Emulates a probed branch, for a guest of QEMU. Needs no kernel.
//!
//! The kernel single-steps a copy of a probed instruction. QEMU 10 reports that step for a branch
//! only if it goes to an address in a register, and otherwise runs on into whatever lies there.
//! Branches on an index are not covered.

/// An instruction, with whatever follows a short one.
pub(crate) type Instruction = [u8; 6];

/// The PSW and the general registers, as they lie in a `pt_regs`.
#[repr(C)]
pub(crate) struct Cpu {
    pub(crate) mask: u64,
    pub(crate) address: u64,
    pub(crate) general: [u64; 16],
}

/// What a branch does to its first register.
#[derive(Clone, Copy)]
enum Change {
    None,
    /// The branch counts down the bits of this mask.
    Count(u64),
    Link,
}

struct Branch {
    length: u64,
    /// From the branch to its target, if that is relative.
    distance: Option<u64>,
    is_taken: bool,
    register: usize,
    change: Change,
}

impl Branch {
    fn decode(instruction: Instruction, cpu: &Cpu) -> Option<Self> {
        let [opcode, operands, a, b, c, d] = instruction;
        let (first, second) = (operands >> 4, operands & 15);
        let [near, far] = [i16::from_be_bytes([a, b]).into(), i32::from_be_bytes([a, b, c, d])]
            .map(|halfwords| Some(i64::from(halfwords).wrapping_mul(2) as u64));
        let by_code = selects(first, (cpu.mask >> 44) as u32 & 3);
        let value = *cpu.general.get(usize::from(first))?;
        let count = |mask: u64| (near, value & mask != 1, Change::Count(mask));
        let (distance, is_taken, change) = match (opcode, second, d) {
            // BCR, BC and BIC; BRC; BRCL.
            (0x07, 1.., _) | (0x47, ..) | (0xe3, _, 0x47) => (None, by_code, Change::None),
            (0xa7, 4, _) => (near, by_code, Change::None),
            (0xc0, 4, _) => (far, by_code, Change::None),
            // BRAS; BRASL; BRCT; BRCTG.
            (0xa7, 5, _) => (near, true, Change::Link),
            (0xc0, 5, _) => (far, true, Change::Link),
            (0xa7, 6, _) => count(u32::MAX.into()),
            (0xa7, 7, _) => count(u64::MAX),
            (0xec, _, 0x64 | 0x65 | 0x76 | 0x77 | 0x7c..=0x7f) => {
                (near, compares(instruction, value, cpu)?, Change::None)
            }
            (0xec, _, 0xe4 | 0xe5 | 0xf6 | 0xf7 | 0xfc..) => {
                (None, compares(instruction, value, cpu)?, Change::None)
            }
            _ => return None,
        };
        let length = *[2, 4, 4, 6].get(usize::from(opcode >> 6))?;
        Some(Self { length, distance, is_taken, register: first.into(), change })
    }

    /// Adds `step` to the register that the branch counts in, if it counts.
    fn count(&self, step: i64, cpu: &mut Cpu) {
        if let (Change::Count(mask), Some(value)) =
            (self.change, cpu.general.get_mut(self.register))
        {
            *value = (*value & !mask) | (value.wrapping_add_signed(step) & mask);
        }
    }
}

/// The highest bit of a mask stands for outcome 0.
fn selects(mask: u8, outcome: u32) -> bool {
    mask & 8u8.wrapping_shr(outcome) != 0
}

fn compares([_, operands, _, _, extra, code]: Instruction, left: u64, cpu: &Cpu) -> Option<bool> {
    let (second, is_signed, is_narrow) = (operands & 15, code & 1 == 0, code & 2 != 0);
    let (right, mask) = match (code & 8 != 0, is_signed) {
        (true, true) => (extra as i8 as u64, second),
        (true, false) => (extra.into(), second),
        (false, _) => (*cpu.general.get(usize::from(second))?, extra >> 4),
    };
    let [left, right] = [left, right]
        .map(|word| (if is_narrow { word << 32 } else { word }) ^ (u64::from(is_signed) << 63));
    Some(selects(mask, u32::from(left < right) | (u32::from(left > right) << 1)))
}

/// Runs the branch at `address`. Returns false, with `cpu` as it was, if the kernel must step it.
pub(crate) fn pass(instruction: Instruction, address: u64, cpu: &mut Cpu) -> bool {
    let Some(branch) = Branch::decode(instruction, cpu) else { return false };
    let distance = if branch.is_taken { branch.distance } else { Some(branch.length) };
    let Some(distance) = distance else { return false };
    branch.count(-1, cpu);
    if let (Change::Link, Some(link)) = (branch.change, cpu.general.get_mut(branch.register)) {
        *link = address.wrapping_add(branch.length);
    }
    cpu.address = address.wrapping_add(distance);
    true
}

/// Undoes [`pass`] for another probe on the same instruction, if `cpu` has just come from `address`.
pub(crate) fn go_back(instruction: Instruction, cpu: &mut Cpu, address: u64) {
    let Some(branch) = Branch::decode(instruction, cpu) else { return };
    let moved = cpu.address.wrapping_sub(address);
    if branch.length == moved || branch.distance == Some(moved) {
        branch.count(1, cpu);
        cpu.address = address;
    }
}
