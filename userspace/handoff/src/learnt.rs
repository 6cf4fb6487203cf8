// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The rules that hand-offs have found for one process's generated code, in the module's form.
//!
//! The rule at an instruction stays the same for as long as the code does. So each is kept with the
//! code that it was drawn from, which the module compares at every use.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use runwind_core::address::{CodeAddress, FunctionOffset};
use runwind_core::rule::Rule;
use runwind_core::sframe::Abi;
use runwind_elf::encode::{Encoder, Format, Function};

use crate::address_space::AddressSpace;
use crate::arch::Arch;
use crate::code::Code;
use crate::infer::{AnalysedCode, Memo};
use crate::{sframe, Method, Objects, Snapshot};

/// A hand-off has at least this much code around each frame that it has any for.
const BEFORE: u64 = 15;
const AFTER: u64 = 1024;
/// The code that stands for a rule which neither CFI nor the instructions have given.
const AFTER_A_GUESS: u64 = 256;
/// The module compares at most twice this.
const FURTHEST: u64 = 2048;
/// What a rule takes besides its code.
const RULE_BYTES: usize = 128;

/// How a walk has left a frame of generated code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) pc: CodeAddress,
    pub(crate) rule: Rule,
    pub(crate) method: Method,
}

/// The rule for one instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LearntRule {
    rule: Rule,
    /// What the module is to say of a caller that it finds.
    pub method: Method,
    /// Where `code` was.
    pub code_address: u64,
    /// The rule holds while the process has these bytes there.
    pub code: Vec<u8>,
}

/// The rules of one process.
#[derive(Default)]
pub struct Learnt {
    /// By the address at which a frame is looked up.
    rules: BTreeMap<u64, LearntRule>,
    size: usize,
    abi: Option<Abi>,
}

impl Learnt {
    /// Each rule with its address, in order.
    pub fn rules(&self) -> impl Iterator<Item = (u64, &LearntRule)> {
        self.rules.iter().map(|(&address, rule)| (address, rule))
    }

    /// About how many bytes they take.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The rules as an SFrame section at address 0.
    pub fn table(&self) -> Vec<u8> {
        let Some(abi) = self.abi else { return Vec::new() };
        let mut encoder = Encoder::new(Format::new(abi));
        for (address, learnt) in self.rules() {
            // A rule that SFrame cannot hold leaves a hole, and its frames are still handed off.
            let _ = encoder.add(&Function::new(address, 1, &[(FunctionOffset(0), learnt.rule)]));
        }
        encoder.finish(0).unwrap_or_default()
    }

    /// Adds the rule of `step`, and returns whether that is news.
    pub(crate) fn add(
        &mut self,
        step: Step,
        snapshot: &Snapshot,
        objects: &mut dyn Objects,
    ) -> bool {
        let address = step.pc.for_lookup();
        let is_current = |known: &LearntRule| {
            known.rule == step.rule
                && snapshot.bytes_from(known.code_address).starts_with(&known.code)
        };
        if self.rules.get(&address).is_some_and(is_current) {
            return false;
        }
        let Some(Range { start, end }) = basis(step, snapshot, objects) else { return false };
        let Some(code) = snapshot.bytes_from(start).get(..(end - start) as usize) else {
            return false;
        };
        let method = if step.method == Method::Dwarf { Method::Table } else { step.method };
        let new = LearntRule { rule: step.rule, method, code_address: start, code: code.into() };
        self.size += RULE_BYTES + code.len();
        self.abi = Abi::of(snapshot.architecture);
        if let Some(old) = self.rules.insert(address, new) {
            self.size -= RULE_BYTES + old.code.len();
        }
        true
    }
}

/// The code that the rule of `step` rests on.
fn basis(step: Step, snapshot: &Snapshot, objects: &mut dyn Objects) -> Option<Range<u64>> {
    let (address, space) = (step.pc.for_lookup(), AddressSpace::new(snapshot));
    let mapping = space.mapping(address)?;
    let near = address.saturating_sub(BEFORE)..address.saturating_add(AFTER_A_GUESS);
    let basis = match step.method {
        Method::Dwarf => {
            let (index, inside) = objects.generated_cfi(address)?;
            near.start..address.saturating_add((index.function(inside)?.end - inside).min(AFTER))
        }
        Method::Inferred => read_by_inference(step, snapshot).unwrap_or(near),
        _ => near,
    };
    Some(basis.start.max(mapping.start)..basis.end.min(mapping.end)).filter(|code| !code.is_empty())
}

/// The code that it takes to infer the rule of `step`, if the instructions give that.
fn read_by_inference(step: Step, snapshot: &Snapshot) -> Option<Range<u64>> {
    let (arch, address) = (Arch::of(snapshot.architecture), step.pc.for_lookup());
    let read = Cell::new((address.saturating_sub(BEFORE), address + 1));
    let code = Watched { space: AddressSpace::new(snapshot), snapshot, address, read };
    let memo = Memo::default();
    let rules = AnalysedCode::new(arch, &code, &memo).analyser.infer(step.pc);
    let (start, end) = code.read.get();
    let is_inferred = rules.iter().any(|rule| sframe::to_core(arch, rule) == Some(step.rule));
    is_inferred.then_some(start..end)
}

/// Code that notes how much of the copy around `address` is read.
struct Watched<'a> {
    space: AddressSpace<'a>,
    snapshot: &'a Snapshot<'a>,
    address: u64,
    read: Cell<(u64, u64)>,
}

impl Code for Watched<'_> {
    fn read(&self, from: u64, buffer: &mut [u8]) -> usize {
        let length = self.space.read(from, buffer);
        let (start, end) = self.read.get();
        let start = start.min(from).max(self.address.saturating_sub(FURTHEST));
        let end = end.max(from.saturating_add(length as u64)).min(self.address + FURTHEST);
        // What lies in another copy is a callee, whose rule is its own.
        if length > 0 && self.snapshot.bytes_from(start).len() as u64 >= end - start {
            self.read.set((start, end));
        }
        length
    }

    fn may_be_code(&self, address: u64) -> bool {
        self.space.may_be_code(address)
    }
}
