// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The instructions of a run of code, without the data among them.
//!
//! First come those that the first one leads to. What is left, such as the cases of a switch, counts
//! only if it decodes cleanly and fits between those.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use runwind_instructions::{Class, Image, Instruction, Mode, Target};

use crate::arch;
use crate::error::Result;
use crate::program::Program;

/// Data that is found late may have been read as code, so the reading is repeated, up to this often.
const ROUNDS: usize = 8;

#[derive(Default)]
pub(crate) struct Body {
    pub instructions: BTreeMap<u64, Instruction>,
    /// The addresses that a branch leads to.
    pub targets: BTreeSet<u64>,
    /// Where bytes begin that are neither instructions nor known as data.
    pub unread: Vec<u64>,
}

struct Disassembler<'a> {
    image: &'a Image,
    code: Range<u64>,
    modes: BTreeMap<u64, Mode>,
    /// The end of each run of data, by its start.
    data: BTreeMap<u64, u64>,
    /// What ARM code takes the address of within itself: data of an unknown size.
    taken: BTreeSet<u64>,
    pending: BTreeSet<u64>,
    body: Body,
}

impl Body {
    pub fn read(program: &Program, code: Range<u64>, mode: Mode) -> Result<Self> {
        let image = &program.image(code.clone())?;
        let (mut modes, mut data) = (BTreeMap::from([(code.start, mode)]), BTreeMap::new());
        let mut marks = program.marks(code.clone()).peekable();
        while let Some((address, mode)) = marks.next() {
            if let Some(mode) = mode {
                modes.insert(address, mode);
            } else {
                data.insert(address, marks.peek().map_or(code.end, |&(next, _)| next));
            }
        }
        let (taken, pending, body) = Default::default();
        let mut disassembler = Disassembler { image, code, modes, data, taken, pending, body };
        for _ in 0..ROUNDS {
            let known = disassembler.data.clone();
            disassembler.read();
            if disassembler.data == known {
                break;
            }
        }
        Ok(disassembler.body)
    }

    /// The instructions that run straight into the one at `address`, the nearest first.
    pub fn before(&self, address: u64) -> impl Iterator<Item = &Instruction> {
        let mut next = address;
        let earlier = self.instructions.range(..address).rev().map(|(_, before)| before);
        earlier.take_while(move |before| {
            std::mem::replace(&mut next, before.address) == before.end() && before.falls_through()
        })
    }
}

impl Disassembler<'_> {
    fn read(&mut self) {
        self.body = Body::default();
        self.pending = BTreeSet::from([self.code.start]);
        let mut address = self.code.start;
        loop {
            while let Some(start) = self.pending.pop_first() {
                let (run, _) = self.run(start);
                self.accept(run);
            }
            address = self.next_gap(address);
            if address >= self.code.end {
                return;
            }
            let gap_end = self.next_known(address);
            match self.run(address) {
                (run, true) if !run.is_empty() && !self.taken.contains(&address) => {
                    self.accept(run)
                }
                _ if self.taken.range(address..gap_end).next().is_some() => address = gap_end,
                _ => {
                    self.body.unread.push(address);
                    address = gap_end;
                }
            }
        }
    }

    fn mode_at(&self, address: u64) -> Mode {
        self.modes.range(..=address).next_back().map_or(Mode::Arm, |(_, &mode)| mode)
    }

    fn data_end(&self, address: u64) -> Option<u64> {
        // A literal may lie within a longer run of data.
        self.data.range(..=address).rev().take(64).map(|(_, &end)| end).find(|&end| end > address)
    }

    /// The first place from `address` on that is neither an instruction nor data.
    fn next_gap(&self, mut address: u64) -> u64 {
        loop {
            let aligned = address.checked_next_multiple_of(self.mode_at(address).alignment());
            address = aligned.unwrap_or(u64::MAX);
            let covering = self.body.instructions.range(..=address).next_back();
            let instruction_end = covering.map(|(_, last)| last.end()).filter(|&end| end > address);
            match instruction_end.or(self.data_end(address)) {
                Some(end) => address = end,
                None => return address,
            }
        }
    }

    fn next_known(&self, address: u64) -> u64 {
        let instruction = self.body.instructions.range(address..).next().map(|(&start, _)| start);
        let data = self.data.range(address + 1..).next().map(|(&start, _)| start);
        instruction.into_iter().chain(data).fold(self.code.end, u64::min)
    }

    /// The new instructions from `start` on, until control cannot go straight on; and whether they
    /// fit between what is known.
    fn run(&self, start: u64) -> (Vec<Instruction>, bool) {
        let mut run: Vec<Instruction> = Vec::new();
        let (mode, mut address) = (self.mode_at(start), start);
        let mut instructions = self.image.instructions(mode, start);
        loop {
            let mut literals = run.iter().filter_map(|instruction| instruction.literal.as_ref());
            if address >= self.code.end
                || self.body.instructions.contains_key(&address)
                || self.data_end(address).is_some()
                || literals.any(|literal| literal.contains(&address))
                || (address != start && self.taken.contains(&address))
                || self.mode_at(address) != mode
            {
                return (run, true);
            }
            match instructions.next() {
                Some(Ok(next)) if next.end() <= self.next_known(address) => {
                    let ends_run =
                        !next.falls_through() || matches!(next.target, Some(Target::Table { .. }));
                    address = next.end();
                    run.push(next);
                    if ends_run {
                        return (run, true);
                    }
                }
                _ => return (run, false),
            }
        }
    }

    fn accept(&mut self, run: Vec<Instruction>) {
        let mut last_taken = None;
        for instruction in run {
            let Instruction { address: here, class, target, .. } = instruction;
            if let Some(literal) = instruction.literal.clone() {
                self.add_data(literal);
            }
            let data = arch::data_taken(self.mode_at(here), &instruction);
            if let Some(data) = data.filter(|data| self.code.contains(data)) {
                self.taken.insert(data);
                last_taken = Some(data).filter(|&data| data > here);
            }
            match (target, last_taken) {
                (Some(Target::Direct { address, .. }), _)
                    if class != Class::Call || instruction.literal.is_some() =>
                {
                    self.modes.extend(instruction.changes_mode.then_some((address, Mode::Arm)));
                    self.branch_to(address);
                }
                (Some(Target::Table { start, entry_size }), _) => {
                    let origin = if entry_size == 4 { (0, 1) } else { (start, 2) };
                    self.read_table(start, entry_size, origin);
                    self.pending.extend(instruction.condition.map(|_| instruction.end()));
                }
                (Some(Target::Computed(_)), Some(start)) if class == Class::Jump => {
                    self.read_table(start, 4, (start, 1));
                }
                _ => {}
            }
            self.body.instructions.insert(here, instruction);
        }
    }

    fn branch_to(&mut self, address: u64) {
        if self.code.contains(&address) {
            self.body.targets.insert(address);
            self.pending.insert(address);
        }
    }

    fn add_data(&mut self, data: Range<u64>) {
        if self.code.contains(&data.start) && !data.is_empty() {
            let end = self.data.entry(data.start).or_default();
            *end = data.end.max(*end);
        }
    }

    /// Each entry leads to `origin + entry * scale`. The table ends where its first case begins.
    fn read_table(&mut self, start: u64, entry_size: u8, (origin, scale): (u64, u64)) {
        let (mut end, mut limit) = (start, self.code.end);
        while entry_size != 0 && end.saturating_add(entry_size.into()) <= limit {
            let mut bytes = [0; 4];
            self.image.read(end, &mut bytes[..entry_size.into()]);
            let entry = i64::from(i32::from_le_bytes(bytes));
            let target = origin.wrapping_add_signed(entry * scale as i64) & !1;
            let next = end + u64::from(entry_size);
            if !self.code.contains(&target) || (start..next).contains(&target) {
                break;
            }
            end = next;
            limit = if target >= end { limit.min(target) } else { limit };
            self.branch_to(target);
        }
        self.add_data(start..end);
    }
}
