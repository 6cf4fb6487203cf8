// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads the FDEs and instructions that compilers usually write. gimli reads all others.
//!
//! Inlined into the converter, these take a fraction of the time of gimli's general parser.

use gimli::{CallFrameInstruction as Instruction, Reader, Register, RunTimeEndian, Vendor};

use super::{Cie, Slice};

/// An `.eh_frame` FDE of 32-bit DWARF, read as if its addresses were relative and of four bytes.
pub(super) struct UsualFde<'a> {
    pub cie_offset: usize,
    /// Its code, measured from the start of the section.
    pub start: i64,
    pub size: u64,
    pub instructions: &'a [u8],
}

impl<'a> UsualFde<'a> {
    #[inline(always)]
    pub(super) fn at(section: &'a [u8], offset: usize, endian: RunTimeEndian) -> Option<Self> {
        let mut rest = Slice::new(section.get(offset..)?, endian);
        let length = rest.read_u32().ok().filter(|&length| length <= i32::MAX as u32)?;
        rest.truncate(length as usize).ok()?;
        let cie_distance = rest.read_u32().ok().filter(|&distance| distance != 0)?;
        let cie_offset = (offset + 4).checked_sub(cie_distance as usize)?;
        let start = offset as i64 + 8 + i64::from(rest.read_i32().ok()?);
        let size = rest.read_i32().ok()?.try_into().ok()?;
        let augmentation_size = rest.read_u8().ok().filter(|&size| size < 0x80)?;
        let instructions = rest.slice().get(augmentation_size.into()..)?;
        Some(Self { cie_offset, start, size, instructions })
    }

    /// Whether the FDEs of `cie` have this form.
    #[inline]
    pub(super) fn belongs_with(cie: &Cie) -> bool {
        cie.address_size() == 8
            && cie.fde_address_encoding() == Some(gimli::DW_EH_PE_pcrel | gimli::DW_EH_PE_sdata4)
    }
}

/// The instruction at the start of `bytes` and the bytes after it, if it is a usual one.
#[inline(always)]
pub(crate) fn usual_instruction(
    bytes: &[u8],
    endian: RunTimeEndian,
    vendor: Vendor,
) -> Option<(Instruction<usize>, &[u8])> {
    let (&opcode, mut rest) = bytes.split_first()?;
    let operand = opcode & 0x3f;
    let register = Register(operand.into());
    let instruction = match gimli::DwCfa(opcode) {
        _ if opcode & 0xc0 == gimli::DW_CFA_advance_loc.0 => {
            Instruction::AdvanceLoc { delta: operand.into() }
        }
        gimli::DW_CFA_def_cfa_offset => {
            Instruction::DefCfaOffset { offset: number(&mut rest)?.into() }
        }
        _ if opcode & 0xc0 == gimli::DW_CFA_offset.0 => {
            Instruction::Offset { register, factored_offset: number(&mut rest)?.into() }
        }
        _ if opcode & 0xc0 == gimli::DW_CFA_restore.0 => Instruction::Restore { register },
        gimli::DW_CFA_nop => Instruction::Nop,
        gimli::DW_CFA_advance_loc1 => {
            Instruction::AdvanceLoc { delta: (*rest.split_off_first()?).into() }
        }
        gimli::DW_CFA_advance_loc2 => {
            let delta = Slice::new(rest.split_off(..2)?, endian).read_u16().ok()?;
            Instruction::AdvanceLoc { delta: delta.into() }
        }
        gimli::DW_CFA_def_cfa => {
            let register = Register(number(&mut rest)?);
            Instruction::DefCfa { register, offset: number(&mut rest)?.into() }
        }
        gimli::DW_CFA_def_cfa_register => {
            Instruction::DefCfaRegister { register: Register(number(&mut rest)?) }
        }
        gimli::DW_CFA_remember_state => Instruction::RememberState,
        gimli::DW_CFA_restore_state => Instruction::RestoreState,
        gimli::DW_CFA_AARCH64_negate_ra_state if vendor == Vendor::AArch64 => {
            Instruction::NegateRaState
        }
        _ => return None,
    };
    Some((instruction, rest))
}

/// Takes a ULEB128 number of one or two bytes.
#[inline(always)]
fn number(bytes: &mut &[u8]) -> Option<u16> {
    let (number, rest) = match **bytes {
        [low @ ..0x80, ref rest @ ..] => (low.into(), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u16::from(low & 0x7f) | u16::from(high) << 7, rest),
        _ => return None,
    };
    *bytes = rest;
    Some(number)
}
