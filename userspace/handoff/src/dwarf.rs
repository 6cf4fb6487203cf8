// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rules from `.eh_frame` and `.debug_frame`.

use std::ops::Range;
use std::sync::Arc;

use gimli::constants::{DW_OP_breg0, DW_OP_minus, DW_OP_plus};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice,
    FrameDescriptionEntry, RegisterRule, RunTimeEndian, UnwindContext, UnwindExpression,
    UnwindSection,
};
use runwind_elf::Blob;

use crate::arch::Arch;
use crate::expression::Expression;
use crate::rule::{Register, Rule, Value};

type Bytes<'a> = EndianSlice<'a, RunTimeEndian>;
type Fde<'a> = FrameDescriptionEntry<Bytes<'a>>;

/// Which of the two encodings a section has.
#[derive(Clone, Copy)]
pub enum Flavour {
    EhFrame,
    DebugFrame,
}

/// A CFI section with an index of its functions.
pub struct Cfi {
    arch: &'static Arch,
    flavour: Flavour,
    bytes: Vec<u8>,
    bases: BaseAddresses,
    /// Each FDE's first address and its offset in the section, sorted.
    index: Vec<(u64, usize)>,
}

/// Evaluates `$body` with `$section` as gimli's type for the section of `$cfi`.
macro_rules! with_section {
    ($cfi:expr, |$section:ident| $body:expr) => {
        match $cfi.flavour {
            Flavour::EhFrame => with_section!(EhFrame, $cfi, $section, $body),
            Flavour::DebugFrame => with_section!(DebugFrame, $cfi, $section, $body),
        }
    };
    ($kind:ident, $cfi:expr, $section:ident, $body:expr) => {{
        let mut $section = $kind::new(&$cfi.bytes, $cfi.arch.endian);
        $section.set_vendor($cfi.arch.vendor);
        $section.set_address_size($cfi.arch.word);
        $body
    }};
}

impl Cfi {
    /// Indexes `section`: from `header`, its `.eh_frame_hdr`, if that has a table.
    pub fn new(arch: &'static Arch, flavour: Flavour, section: Blob, header: Option<Blob>) -> Self {
        let bases = BaseAddresses::default().set_eh_frame(section.address);
        let mut cfi = Self { arch, flavour, bytes: section.bytes, bases, index: Vec::new() };
        let listed = header.and_then(|header| cfi.listed_in(&header, section.address));
        cfi.index = listed.unwrap_or_else(|| with_section!(cfi, |section| cfi.scan(&section)));
        cfi.index.sort_unstable();
        cfi
    }

    fn listed_in(&self, header: &Blob, section_address: u64) -> Option<Vec<(u64, usize)>> {
        let bases = self.bases.clone().set_eh_frame_hdr(header.address);
        let header = EhFrameHdr::new(&header.bytes, self.arch.endian);
        let header = header.parse(&bases, self.arch.word).ok()?;
        let table = header.table()?;
        let entries = table.iter(&bases).map(|entry| {
            let (start, fde) = entry.ok()?;
            let offset = fde.direct().ok()?.checked_sub(section_address)?;
            Some((start.direct().ok()?, usize::try_from(offset).ok()?))
        });
        entries.collect()
    }

    fn scan<'a, S: UnwindSection<Bytes<'a>>>(&self, section: &S) -> Vec<(u64, usize)> {
        let mut index = Vec::new();
        let mut entries = section.entries(&self.bases);
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(partial) = entry else { continue };
            // A linker leaves the FDE of a function that it discarded at address 0.
            match partial.parse(S::cie_from_offset) {
                Ok(fde) if fde.initial_address() != 0 => {
                    index.push((fde.initial_address(), fde.offset()));
                }
                _ => {}
            }
        }
        index
    }

    /// The last FDE that starts at or before `address` and is not empty.
    fn fde_before(&self, address: u64) -> gimli::Result<Option<Fde<'_>>> {
        let count = self.index.partition_point(|&(start, _)| start <= address);
        for &(_, offset) in self.index[..count].iter().rev().take(16) {
            let fde = with_section!(self, |section| {
                section.fde_from_offset(&self.bases, offset.into(), UnwindSection::cie_from_offset)
            })?;
            if fde.len() != 0 {
                return Ok(Some(fde));
            }
        }
        Ok(None)
    }

    /// The addresses between the functions on either side of `address`.
    pub fn gap(&self, address: u64) -> Range<u64> {
        let next = self.index.partition_point(|&(start, _)| start <= address);
        let start = self.fde_before(address).ok().flatten().map_or(0, |fde| fde.end_address());
        start..self.index.get(next).map_or(u64::MAX, |&(start, _)| start)
    }

    /// The rule for the instruction at `address`, if an FDE covers it.
    pub fn rule(&self, address: u64) -> gimli::Result<Option<Rule>> {
        let fde = self.fde_before(address)?.filter(|fde| fde.contains(address));
        let rule = fde.map(|fde| with_section!(self, |section| self.row(&section, &fde, address)));
        // On arm64, glibc's longjmp and setcontext call their argument the CFA. It is no stack.
        let argument = self.arch.link().map(|_| self.arch.result);
        let sound =
            |rule: &Rule| !matches!(rule.cfa, Value::Register(it, _) if Some(it) == argument);
        Ok(rule.transpose()?.filter(sound))
    }

    /// The CFA's expression in the first row that has `register` in `slot`.
    fn cfa_when_saved<'a>(
        &self,
        section: &impl UnwindSection<Bytes<'a>>,
        fde: &Fde<'a>,
        register: Register,
        slot: &UnwindExpression<usize>,
    ) -> gimli::Result<Option<UnwindExpression<usize>>> {
        let mut context = UnwindContext::new();
        let mut rows = fde.rows(section, &self.bases, &mut context)?;
        while let Some(row) = rows.next_row()? {
            if row.register(gimli::Register(register)) == Some(RegisterRule::Expression(*slot)) {
                let CfaRule::Expression(cfa) = row.cfa() else { break };
                return Ok(Some(*cfa));
            }
        }
        Ok(None)
    }

    fn row<'a>(
        &self,
        section: &impl UnwindSection<Bytes<'a>>,
        fde: &Fde<'a>,
        address: u64,
    ) -> gimli::Result<Rule> {
        let arch = self.arch;
        let mut context = UnwindContext::new();
        let row = fde.unwind_info_for_address(section, &self.bases, &mut context, address)?;
        let code = |expression: &UnwindExpression<usize>| -> gimli::Result<&[u8]> {
            Ok(expression.get(section)?.0.slice())
        };
        let evaluated = |code: &[u8]| {
            let encoding = fde.cie().encoding();
            Value::Expression(Arc::new(Expression { bytes: code.into(), encoding }))
        };
        let expression = |expression: &UnwindExpression<usize>| code(expression).map(evaluated);
        // In an SVE frame, gcc gives a slot by SP, and keeps that rule when SP moves on. How far
        // SP has moved is the difference between the CFA's rule now and when the slot was given.
        let slot_address = |register: Register, slot: &UnwindExpression<usize>| {
            let is_by_sp = |code: &[u8]| code.first() == Some(&(DW_OP_breg0.0 + arch.sp as u8));
            if let (Some(_), CfaRule::Expression(now)) = (arch.vector_granules, row.cfa()) {
                if let Some(then) = self.cfa_when_saved(section, fde, register, slot)? {
                    let (slot, now, then) = (code(slot)?, code(now)?, code(&then)?);
                    if now != then && [slot, now, then].into_iter().all(is_by_sp) {
                        let sum = [slot, now, &[DW_OP_plus.0], then, &[DW_OP_minus.0]];
                        return Ok(evaluated(&sum.concat()));
                    }
                }
            }
            expression(slot)
        };
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Value::Register(register.0, *offset),
            CfaRule::Expression(bytes) => expression(bytes)?,
        };
        // Compilers do not always say that an epilogue has popped a register.
        let popped = |slot: i64| match cfa {
            Value::Register(base, size) if base == arch.sp => {
                size.saturating_add(slot) < -arch.red_zone
            }
            _ => false,
        };
        let value = |register: Register, rule: &RegisterRule<usize>| -> gimli::Result<Value> {
            Ok(match rule {
                RegisterRule::Undefined | RegisterRule::Architectural => Value::Unknown,
                RegisterRule::SameValue => Value::Register(register, 0),
                RegisterRule::Offset(slot) if register < arch.pc && popped(*slot) => {
                    Value::Register(register, 0)
                }
                RegisterRule::Offset(slot) => Value::Cfa(*slot).load(),
                RegisterRule::ValOffset(offset) => Value::Cfa(*offset),
                RegisterRule::Register(other) => Value::Register(other.0, 0),
                RegisterRule::Expression(bytes) => slot_address(register, bytes)?.load(),
                RegisterRule::ValExpression(bytes) => expression(bytes)?,
                RegisterRule::Constant(value) => Value::Constant(*value),
            })
        };

        let ra_column = fde.cie().return_address_register();
        // Only an explicit "undefined" marks an outermost frame. No rule at all is an omission,
        // unless a call leaves the return address in a register.
        let unsaved = arch.link().map(|_| RegisterRule::SameValue);
        let ra = row.register(ra_column).or(unsaved).ok_or(gimli::Error::NoUnwindInfoForAddress)?;
        let mut rule = Rule::new(cfa.clone(), value(ra_column.0, &ra)?);
        for (register, recovery) in row.registers() {
            let is_tracked = register.0 < arch.pc || Some(register.0) == arch.vector_granules;
            if is_tracked && *register != ra_column {
                rule.saved.push((register.0, value(register.0, recovery)?));
            }
        }
        rule.interrupts = fde.is_signal_trampoline();
        // Where the CFA is not the caller's SP, ordinary prologues save that too.
        let restores_sp = rule.saved.iter().any(|(register, _)| *register == arch.sp);
        rule.switches_stack = rule.interrupts || (restores_sp && arch.sp_off == 0);
        // glibc's lazy binding on arm64 leaves the PLT's push out of its CFA. The return address
        // then lies above that, in the last word that the caller did not own.
        if let (RegisterRule::Offset(slot @ 0..), Some(_), false) = (ra, arch.link(), restores_sp) {
            rule.saved.push((arch.sp, Value::Cfa(slot.saturating_add(8))));
        }
        Ok(rule)
    }
}
