// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Judges a converted table by gimli's own rows and expression evaluator.
//!
//! Both sides are evaluated for a made-up thread, in which every register and every word of
//! memory has a value of its own.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EndianSlice, EvaluationResult, Location,
    RegisterRule, RunTimeEndian, UnwindContext, UnwindExpression, UnwindSection, Value, Vendor,
};
use runwind_core::rule::{Base, Indirect, Recovery};
use runwind_core::sframe::Abi;
use runwind_elf::{Architecture, Coverage, Elf, HoleReason, Table};

use crate::support::{convert_with_coverage, rule_at};

type Frames<'a> = EhFrame<EndianSlice<'a, RunTimeEndian>>;

fn register(number: u16) -> u64 {
    (u64::from(number) + 1) << 40
}

fn memory(address: u64) -> u64 {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn evaluate(frames: &Frames, place: UnwindExpression<usize>, pc: u64, cfa: Option<u64>) -> u64 {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = place.get(frames).unwrap().evaluation(encoding);
    cfa.into_iter().for_each(|cfa| evaluation.set_initial_value(cfa));
    let mut state = evaluation.evaluate();
    loop {
        state = match state.unwrap() {
            EvaluationResult::RequiresRegister { register: number, .. } => {
                let value = if number == gimli::X86_64::RA { pc } else { register(number.0) };
                evaluation.resume_with_register(Value::Generic(value))
            }
            EvaluationResult::RequiresMemory { address, .. } => {
                evaluation.resume_with_memory(Value::Generic(memory(address)))
            }
            _ => match evaluation.result()[0].location {
                Location::Address { address } => return address,
                ref other => panic!("{other:?}"),
            },
        };
    }
}

fn recover(recovery: Recovery, cfa: u64, home: u16) -> u64 {
    let sum = |base, offset: i32| match base {
        Base::Cfa => cfa.wrapping_add_signed(offset.into()),
        Base::Register(number) => register(number.0).wrapping_add_signed(offset.into()),
    };
    match recovery {
        Recovery::Value(base, offset) => sum(base, offset),
        Recovery::Saved(base, offset) => memory(sum(base, offset)),
        Recovery::Indirect(Indirect { base, index, offset, addend }) => {
            let indexed = index.map_or(0, |index| 8 * register(index.0));
            memory(sum(Base::Register(base), offset) + indexed).wrapping_add_signed(addend.into())
        }
        Recovery::Retained => register(home),
        Recovery::Undefined => panic!("an undefined value in a frame that has a caller"),
    }
}

struct Judge<'a> {
    frames: Frames<'a>,
    table: &'a Table,
    coverage: &'a Coverage,
    abi: Abi,
    suspect_code: Vec<std::ops::Range<u64>>,
}

impl Judge<'_> {
    /// Whether the row finds FP by an expression or the CFA in arm64's x0, or is in a function that
    /// switches contexts or after a save of register 0.
    fn may_mislead(&self, row: &gimli::UnwindTableRow<usize>, pc: u64) -> bool {
        let fp = row.register(gimli::Register(self.abi.fp().0));
        let in_x0 =
            matches!(row.cfa(), CfaRule::RegisterAndOffset { register, .. } if register.0 == 0);
        matches!(fp, Some(RegisterRule::Expression(_)))
            || (in_x0 && self.abi == Abi::Aarch64Little)
            || self.suspect_code.iter().any(|code| code.contains(&pc))
    }

    fn check(&self, row: &gimli::UnwindTableRow<usize>, ra: u16, signal: bool, pc: u64) {
        let cfa = match *row.cfa() {
            CfaRule::RegisterAndOffset { register: base, offset } => {
                register(base.0).wrapping_add_signed(offset)
            }
            CfaRule::Expression(place) => evaluate(&self.frames, place, pc, None),
        };
        let run = |place| evaluate(&self.frames, place, pc, Some(cfa));
        let value = |number| match row.register(gimli::Register(number)) {
            None | Some(RegisterRule::SameValue) => Some(register(number)),
            Some(RegisterRule::Offset(offset)) => Some(memory(cfa.wrapping_add_signed(offset))),
            Some(RegisterRule::ValOffset(offset)) => Some(cfa.wrapping_add_signed(offset)),
            Some(RegisterRule::Register(other)) => Some(register(other.0)),
            Some(RegisterRule::Expression(place)) => Some(memory(run(place))),
            Some(RegisterRule::ValExpression(place)) => Some(run(place)),
            Some(_) => None,
        };
        let (sp, fp) = (self.abi.sp().0, self.abi.fp().0);
        let sp_differs = self.abi != Abi::S390x
            && row.register(gimli::Register(sp)).is_some()
            && value(sp) != Some(cfa);
        let Some(rule) = rule_at(self.table, pc) else {
            let is_computed = matches!(row.cfa(), CfaRule::Expression(_));
            let hole = self.coverage.holes.iter().find(|hole| hole.code.contains(&pc));
            let reason = hole.unwrap_or_else(|| panic!("unlisted hole at {pc:#x}")).reason;
            let misleads = reason == HoleReason::Misleading && self.may_mislead(row, pc);
            let inexpressible = sp_differs || is_computed || value(fp).is_none();
            assert!(inexpressible || misleads, "needless hole at {pc:#x}");
            return;
        };
        assert_eq!(rule.is_outermost(), value(ra).is_none(), "at {pc:#x}");
        if !rule.is_outermost() {
            let signed =
                row.register(gimli::AArch64::RA_SIGN_STATE) == Some(RegisterRule::Constant(1));
            let expected = ([Some(cfa), value(ra), value(fp)], signal, signed, false);
            let found = [(rule.cfa, 0), (rule.ra, ra), (rule.fp, fp)];
            let found = found.map(|(recovery, home)| Some(recover(recovery, cfa, home)));
            assert_eq!((found, rule.signal, rule.ra_signed, sp_differs), expected, "at {pc:#x}");
        }
    }
}

/// Converts `elf`, and checks both ends of every row and all of a row that has an expression.
/// Returns the number of rows too.
pub fn checked_table(elf: &Elf) -> (Table, Coverage, usize) {
    let (table, coverage) = convert_with_coverage(elf).unwrap();
    let section = table.section().unwrap();
    section.validate().unwrap();
    let blob = elf.eh_frame().unwrap().unwrap();
    let endian = if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let mut frames = EhFrame::new(&blob.bytes, endian);
    frames.set_vendor(Vendor::AArch64);
    let suspect_code = (elf.symbols().unwrap().into_iter())
        .filter_map(|symbol| match (&symbol.name[..], symbol.address + symbol.size) {
            (b"swapcontext", end) => Some(symbol.address..end),
            // The part that loads the registers has no symbol, and comes next.
            (b"_longjmp", end) if elf.architecture() == Some(Architecture::Arm64) => {
                Some(end..end + 128)
            }
            _ => None,
        })
        .collect();
    let abi = section.header().abi;
    let mut judge = Judge { frames, table: &table, coverage: &coverage, abi, suspect_code };
    let bases = BaseAddresses::default().set_eh_frame(blob.address);
    let mut context = UnwindContext::new();
    let mut entries = frames.entries(&bases);
    let (mut row_count, mut described) = (0, 0);
    while let Some(entry) = entries.next().unwrap() {
        let CieOrFde::Fde(partial) = entry else { continue };
        let fde = partial.parse(EhFrame::cie_from_offset).unwrap();
        described += fde.len();
        // On s390x, each form of longjmp ends with `br %r4; j .`.
        if elf
            .read(fde.end_address() - 6, 6)
            .is_ok_and(|code| code == [0x07, 0xf4, 0xa7, 0xf4, 0, 0])
        {
            judge.suspect_code.push(fde.initial_address()..fde.end_address());
        }
        let mut rows = fde.rows(&frames, &bases, &mut context).unwrap();
        while let Some(row) = rows.next_row().unwrap() {
            let code = row.start_address()..row.end_address().min(fde.end_address());
            if row.register(gimli::X86_64::RAX).is_some() {
                judge.suspect_code.push(code.start..fde.end_address());
            }
            let stride = match row.cfa() {
                CfaRule::Expression(_) => 1,
                _ => code.clone().count().max(2) - 1,
            };
            for pc in code.step_by(stride) {
                // Whatever clang's CFI says, a function has no frame left at its `br %r14`.
                if abi == Abi::S390x
                    && elf.read(pc & !1, 2).is_ok_and(|bytes| bytes == [0x07, 0xfe])
                {
                    if let Some(rule) = rule_at(&table, pc).filter(|rule| !rule.is_outermost()) {
                        assert_eq!(recover(rule.cfa, 0, 0), register(15) + 160, "at {pc:#x}");
                    }
                    continue;
                }
                judge.check(
                    row,
                    fde.cie().return_address_register().0,
                    fde.is_signal_trampoline(),
                    pc,
                );
            }
            row_count += 1;
        }
    }
    assert_eq!(coverage.described_bytes, described);
    (table, coverage, row_count)
}
