// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finds the row for one address, with the rule of every register.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use gimli::CallFrameInstruction::{DefCfaOffset, DefCfaOffsetSf};
use gimli::{RegisterRule, UnwindExpression};

use super::{next_position, share_out, Cfi, Change, Format, IndexedFde, State};
use crate::{Architecture, Blob, Elf};

/// Higher columns are dropped, which bounds the size of a state. No unwinder reads them.
const COLUMN_LIMIT: u16 = 128;

/// The registers that have a rule, by their DWARF numbers.
pub type Columns = BTreeMap<u16, RegisterRule<usize>>;

/// What an FDE says of some of its instructions.
pub struct Row {
    /// The rules.
    pub state: State<Columns>,
    /// The column of the return address.
    pub ra_column: u16,
    /// The FDE is that of a signal trampoline.
    pub is_signal: bool,
}

/// A section of CFI, with the FDE that the converter would use for each byte of code.
pub struct Index {
    elf: Arc<Elf>,
    section: Blob,
    format: Format,
    /// Disjoint, and in address order.
    pieces: Vec<IndexedFde>,
}

impl Index {
    /// Indexes the section of `elf` that has `format`, if that can be read.
    pub fn new(elf: Arc<Elf>, format: Format) -> Option<Self> {
        let section = match format {
            Format::EhFrame => elf.eh_frame().ok()??,
            Format::DebugFrame => elf.debug_frame().ok()??,
        };
        Some(Self::of_section(elf, section, format))
    }

    /// Indexes the CFI that a runtime has made for `code`, which no file holds.
    pub fn of_generated_code(
        architecture: Architecture,
        code: Range<u64>,
        section: Blob,
        format: Format,
    ) -> Self {
        Self::of_section(Elf::without_content(architecture, code).into(), section, format)
    }

    fn of_section(elf: Arc<Elf>, section: Blob, format: Format) -> Self {
        let mut pieces = share_out(Cfi::new(&elf, &section, format).list().fdes, &[]);
        pieces.sort_unstable_by_key(|piece| piece.code.start);
        Self { elf, section, format, pieces }
    }

    /// The code that each FDE describes, in order.
    pub fn functions(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        self.pieces.iter().map(|piece| piece.code.clone())
    }

    /// The one of [those](Self::functions) that holds `address`.
    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        Some(self.split(address).0.last()?.code.clone()).filter(|code| code.contains(&address))
    }

    /// The addresses around `address` that no FDE describes. There are none if one describes it.
    pub fn gap(&self, address: u64) -> Option<Range<u64>> {
        let (before, after) = self.split(address);
        let start = before.last().map_or(0, |piece| piece.code.end);
        (start <= address).then(|| start..after.first().map_or(u64::MAX, |piece| piece.code.start))
    }

    /// The row for `address`, or the first of its FDE's earlier rows that is `wanted`. There is
    /// none in a [gap](Self::gap), or if the FDE is malformed up to there.
    pub fn row(&self, address: u64, wanted: impl Fn(&Columns) -> bool) -> Option<Row> {
        let piece = self.split(address).0.last().filter(|piece| piece.code.contains(&address))?;
        let mut cfi = Cfi::new(&self.elf, &self.section, self.format);
        let fde = cfi.fde(piece.offset)?;
        let (cie, mut position) = (&*fde.cie, fde.start);
        let (mut state, mut initial) = (State::<Columns>::default(), Columns::new());
        // gcc ends an SVE frame with a bare offset, which in DWARF leaves the expression in force.
        let mut overruled = None;
        for (instructions, is_cie) in
            [(cfi.initial_instructions(cie), true), (cfi.instructions(&fde)?, false)]
        {
            let mut remembered = Vec::new();
            for instruction in instructions {
                let instruction = instruction.ok()?;
                if let Some(end) = next_position(&instruction, cie, position).filter(|_| !is_cie) {
                    if end > address || wanted(&state.columns) {
                        break;
                    }
                    position = end;
                    continue;
                }
                if let DefCfaOffset { .. } | DefCfaOffsetSf { .. } = instruction {
                    overruled = state.cfa_expression;
                }
                let (register, rule) = match state.execute(&instruction, cie, &mut remembered)? {
                    Change::Set(register, rule) if register.0 < COLUMN_LIMIT => {
                        (register.0, Some(rule))
                    }
                    Change::Restore(register) => (register.0, initial.get(&register.0).cloned()),
                    _ => continue,
                };
                match rule {
                    Some(rule) => state.columns.insert(register, rule),
                    None => state.columns.remove(&register),
                };
            }
            if is_cie {
                initial = state.columns.clone();
            }
        }
        if overruled.is_some() && overruled == state.cfa_expression {
            return None;
        }
        let (ra_column, is_signal) = (cie.return_address_register().0, cie.is_signal_trampoline());
        Some(Row { state, ra_column, is_signal })
    }

    /// The bytes of an expression that one of its rows names.
    pub fn expression(&self, place: UnwindExpression<usize>) -> Option<&[u8]> {
        self.section.bytes.get(place.offset..)?.get(..place.length)
    }

    /// The pieces that start at or before `address`, and the others.
    fn split(&self, address: u64) -> (&[IndexedFde], &[IndexedFde]) {
        self.pieces.split_at(self.pieces.partition_point(|piece| piece.code.start <= address))
    }
}
