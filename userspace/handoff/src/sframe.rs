// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rules from an SFrame section and back, through the core.

use runwind_core::address::{Address, SectionOffset};
use runwind_core::rule::{Base, Recovery, Register};
use runwind_core::sframe::{Error, Section};

use crate::arch::Arch;
use crate::rule::{Rule, Value};

/// The rule for the instruction at `address`, from the section `bytes`, which is at `section`.
pub fn rule(arch: &Arch, bytes: &[u8], section: u64, address: u64) -> Result<Option<Rule>, Error> {
    if arch.word != 8 {
        // SFrame has no 32-bit ABI.
        return Ok(None);
    }
    let code = SectionOffset::between(Address(section), Address(address));
    Ok(Section::parse(bytes)?.find(code)?.map(|found| of_core(arch, &found)))
}

/// A rule of the core's, in the hand-off's form.
pub fn of_core(arch: &Arch, found: &runwind_core::rule::Rule) -> Rule {
    let sum = |base, offset: i32| match base {
        Base::Cfa => Value::Cfa(offset.into()),
        Base::Register(register) => Value::Register(register.0, offset.into()),
    };
    let value = |recovery, register| match recovery {
        // Only an uploaded table has an indirect rule, and `parse` refuses those.
        Recovery::Undefined | Recovery::Indirect(_) => Value::Unknown,
        Recovery::Retained => Value::Register(register, 0),
        Recovery::Value(base, offset) => sum(base, offset),
        Recovery::Saved(base, offset) => sum(base, offset).load(),
    };
    Rule {
        // SFrame does not say what has become of the other registers.
        saved: arch.saving_only_fp(value(found.fp, arch.fp)),
        interrupts: found.signal,
        switches_stack: found.signal,
        ..Rule::new(value(found.cfa, arch.sp), value(found.ra, arch.link.unwrap_or(arch.pc)))
    }
}

/// `rule` in the core's form, if it is an ordinary one. Registers other than FP are left out.
pub fn to_core(arch: &Arch, rule: &Rule) -> Option<runwind_core::rule::Rule> {
    let outermost = runwind_core::rule::Rule::OUTERMOST;
    if rule.is_outermost() {
        return Some(outermost);
    }
    let Value::Register(frame, size) = rule.cfa else { return None };
    let sum = |value: &Value| match *value {
        Value::Cfa(offset) => Some((Base::Cfa, offset.try_into().ok()?)),
        Value::Register(base, offset) => {
            Some((Base::Register(Register(base)), offset.try_into().ok()?))
        }
        _ => None,
    };
    let recovery = |value: &Value, own| match value {
        Value::Register(register, 0) if Some(*register) == own => Some(Recovery::Retained),
        Value::Load(slot, 0) => {
            let from_cfa = slot.above(&Value::Register(frame, size)).map(Value::Cfa);
            sum(from_cfa.as_ref().unwrap_or(slot))
                .map(|(base, offset)| Recovery::Saved(base, offset))
        }
        value => sum(value).map(|(base, offset)| Recovery::Value(base, offset)),
    };
    let fp = rule.saved(arch.fp).map_or(Some(Recovery::Retained), |fp| recovery(fp, Some(arch.fp)));
    let (cfa, ra) = (recovery(&rule.cfa, None)?, recovery(&rule.ra, arch.link)?);
    let is_ordinary = !rule.interrupts && !rule.switches_stack && arch.word == 8;
    is_ordinary.then_some(runwind_core::rule::Rule { cfa, ra, fp: fp?, ..outermost })
}
