// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The effects of x86 instructions. In every mode, registers have x86-64's numbers.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};

use super::{memory_operand, number, RSP};
use crate::{Effect, Operand};

pub(super) fn of(decoded: &Instruction, bitness: u32) -> Vec<Effect> {
    let known = if bitness == 64 { spelled_out(decoded) } else { addition(decoded) };
    known.unwrap_or_else(|| {
        let mut factory = InstructionInfoFactory::new();
        let used = factory.info(decoded).used_registers().iter();
        let written =
            used.filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead));
        written.filter_map(|used| number(used.register()).map(Effect::Clobber)).collect()
    })
}

fn addition(decoded: &Instruction) -> Option<Vec<Effect>> {
    let adds = decoded.mnemonic() == Mnemonic::Add && decoded.try_immediate(1).is_err();
    let result = number(decoded.op0_register()).filter(|_| adds)?;
    Some(vec![Effect::AddOther(result)])
}

fn spelled_out(decoded: &Instruction) -> Option<Vec<Effect>> {
    use iced_x86::Register::{AH, BH, CH, DH};
    use Mnemonic::*;
    let (first, second) = (decoded.op0_register(), decoded.op1_register());
    if [first, second].iter().any(|register| matches!(register, AH | BH | CH | DH)) {
        return None;
    }
    let is_whole = first.is_gpr64();
    let has_memory = decoded.op_kinds().any(|kind| kind == OpKind::Memory);
    let operand = has_memory.then(|| memory_operand(decoded)).flatten();
    let sum = operand
        .and_then(|place| Some((place.base.filter(|_| place.index.is_none())?, place.offset)));
    let amount = || decoded.try_immediate(1).ok().map(|amount| amount as i64);
    let effect = match (decoded.mnemonic(), number(first), number(second)) {
        (Push, Some(from), _) if is_whole => {
            return Some(vec![Effect::Store(from, (RSP, -8)), Effect::Set(RSP, (RSP, -8))]);
        }
        (Mov, Some(to), Some(from)) if is_whole => Effect::Set(to, (from, 0)),
        (Mov | Movzx | Movsx | Movsxd, Some(to), Some(from)) => Effect::SetPart(to, from),
        (Mov, Some(to), None) if is_whole => Effect::Load(to, sum?),
        (Mov, None, Some(from)) => Effect::store(from, sum?, second.size() as u8),
        (Add, Some(to), Some(from)) if is_whole => Effect::Add(to, to, from, 1),
        (Add, Some(to), None) if is_whole && has_memory => Effect::AddOther(to),
        (Add, Some(to), None) if is_whole => Effect::Set(to, (to, amount()?)),
        (Sub, Some(to), None) if is_whole => Effect::Set(to, (to, amount()?.wrapping_neg())),
        (Lea, Some(to), _) if is_whole => match operand? {
            Operand { is_relative: true, offset, .. } => Effect::OwnAddress(to, offset as u64),
            Operand { index: Some(_), .. } => Effect::AddOther(to),
            _ => Effect::Set(to, sum?),
        },
        _ => return None,
    };
    Some(vec![effect])
}
