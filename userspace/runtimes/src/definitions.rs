// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The code that the module has defined for one interpreter, for as long as it may be referred to.

use std::sync::Arc;

use runwind_client::uapi;
use runwind_symbols::{InterpretedFrame, Omission, SourceFunction};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::{Definition, InlinedCall, Line, Lines};

/// A table takes many times the bytes that the module has counted for it. Past this many in all, new
/// code goes without its lines.
const MOST_LINE_BYTES: usize = 256 << 20;

struct Code {
    function: u32,
    lines: Arc<Lines>,
    origin: u64,
    inlined: Box<[InlinedCall<u32>]>,
}

/// Processes that run the same source share its functions and lines.
#[derive(Default)]
pub(crate) struct Definitions {
    /// `None` is for values that made no sense.
    code: FxHashMap<u32, Option<Code>>,
    oldest: u32,
    lines: FxHashSet<Arc<Lines>>,
    line_bytes: usize,
    functions: FxHashMap<u32, Arc<SourceFunction>>,
    function_numbers: FxHashMap<Arc<SourceFunction>, u32>,
    next_function: u32,
    may_hide_callees: bool,
}

/// The module's numbers wrap around.
pub(crate) fn is_before(number: u32, other: u32) -> bool {
    (number.wrapping_sub(other) as i32) < 0
}

impl Definitions {
    /// Adds the code with this `number`, and forgets any before `oldest`.
    pub(crate) fn add(&mut self, number: u32, oldest: u32, definition: Option<Definition>) {
        if is_before(self.oldest, oldest) {
            self.forget_before(oldest);
        }
        let code = definition.map(|Definition { function, lines, origin, inlined }| {
            self.may_hide_callees |= lines == Lines::BuiltIn { hides_callees: true };
            let numbered = |InlinedCall { function, line, caller }| InlinedCall {
                function: self.number_for(function),
                line,
                caller,
            };
            let inlined = inlined.into_iter().map(numbered).collect();
            Code { function: self.number_for(function), lines: self.share(lines), origin, inlined }
        });
        self.code.insert(number, code);
    }

    fn share(&mut self, mut lines: Lines) -> Arc<Lines> {
        if self.line_bytes + lines.size() > MOST_LINE_BYTES && !self.lines.contains(&lines) {
            lines = Lines::table([(0, Line::Number(0))]);
        }
        self.lines.get(&lines).cloned().unwrap_or_else(|| {
            self.line_bytes += lines.size();
            let shared = Arc::new(lines);
            self.lines.insert(shared.clone());
            shared
        })
    }

    fn number_for(&mut self, function: SourceFunction) -> u32 {
        if let Some(&known) = self.function_numbers.get(&function) {
            return known;
        }
        let (number, function) = (self.next_function, Arc::new(function));
        self.next_function = number.wrapping_add(1);
        self.function_numbers.insert(function.clone(), number);
        self.functions.insert(number, function);
        number
    }

    fn forget_before(&mut self, oldest: u32) {
        // Functions go a round later than their code, as stacks that are not yet named refer to them.
        let used =
            FxHashSet::from_iter(self.code.values().flatten().flat_map(|code| {
                code.inlined.iter().map(|call| call.function).chain([code.function])
            }));
        self.functions.retain(|number, _| used.contains(number));
        self.function_numbers.retain(|_, number| used.contains(number));
        self.code.retain(|&number, _| !is_before(number, oldest));
        self.lines.retain(|lines| Arc::strong_count(lines) > 1);
        self.line_bytes = self.lines.iter().map(|lines| lines.size()).sum();
        self.oldest = oldest;
    }

    pub(crate) fn function(&self, number: u32) -> Option<Arc<SourceFunction>> {
        self.functions.get(&number).cloned()
    }

    /// Which of `entries` are built-in code that a built-in caller hides. It is empty if none can be.
    pub(crate) fn hidden_callees(&self, entries: &[uapi::rust_unwind_entry]) -> Vec<bool> {
        if !self.may_hide_callees {
            return Vec::new();
        }
        let (mut hidden, mut is_hiding) = (vec![false; entries.len()], false);
        for (entry, hidden) in
            entries.iter().zip(&mut hidden).rev().filter(|(entry, _)| entry.code != 0)
        {
            let code = self.code.get(&(entry.code as u32)).and_then(Option::as_ref);
            (*hidden, is_hiding) = match code.map(|code| &*code.lines) {
                Some(&Lines::BuiltIn { hides_callees }) => (is_hiding, is_hiding || hides_callees),
                _ => (false, false),
            };
        }
        hidden
    }

    /// Adds the frames at `position` in the code with this `number`, innermost first.
    pub(crate) fn add_frames(
        &self,
        number: u64,
        position: u64,
        frames: &mut Vec<InterpretedFrame>,
    ) {
        use InterpretedFrame::{Call, Omitted};
        let code = match self.code.get(&(number as u32)) {
            Some(Some(code)) => code,
            Some(None) => return frames.push(Omitted(Omission::Unreadable)),
            None => return frames.push(Omitted(Omission::NoRoom)),
        };
        let mut place = code.lines.at(position.wrapping_sub(code.origin));
        loop {
            match place {
                Line::Number(line) => return frames.push(Call { function: code.function, line }),
                Line::Hidden => return,
                Line::Outside => return frames.push(Omitted(Omission::HalfMade)),
                Line::Inlined(index) => {
                    let InlinedCall { function, line, caller } = code.inlined[index as usize];
                    frames.push(Call { function, line });
                    place = caller;
                }
            }
        }
    }
}
