// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How far the code that begins at a label goes, by its own control flow.

use std::collections::BTreeMap;
use std::ops::Range;

use runwind_elf::Elf;
use runwind_instructions::{Class, Image, Mode};

use crate::arch::is_function_entry;

/// The most code that is followed from one label.
const LONGEST_CODE: u64 = 256 << 10;

/// The code that follows a label without a gap, and that it leads to without a call.
#[derive(Clone, Copy)]
pub(crate) struct Flow {
    pub(crate) end: u64,
    /// The code has a jump through a register or a table, which may lead further.
    pub(crate) is_open: bool,
}

struct Code {
    image: Image,
    mode: Mode,
}

/// The flow from the start of `bounds`, within them.
pub(crate) fn follow(elf: &Elf, mut bounds: Range<u64>) -> Flow {
    let Some(mode) = elf.architecture().map(Mode::of) else {
        return Flow { end: bounds.start, is_open: true };
    };
    let length = (bounds.end - bounds.start).min(LONGEST_CODE);
    let mut image = Image::default();
    image.add(bounds.start, elf.read(bounds.start, length as usize).unwrap_or_default());
    let code = Code { image, mode };
    let (mut reached, mut pending) = (BTreeMap::new(), vec![bounds.start]);
    let mut is_open = false;
    while let Some(address) = pending.pop() {
        if !bounds.contains(&address) || reached.contains_key(&address) {
            continue;
        }
        let Ok(instruction) = code.image.decode(mode, address) else { continue };
        let (next, target) = (instruction.end(), instruction.direct_target());
        reached.insert(address, next);
        match instruction.class {
            Class::Call => {
                // What is called is another function, unless the call only fetches its own address.
                if let Some(callee) = target.filter(|&callee| callee > next) {
                    bounds.end = bounds.end.min(callee);
                }
                // A call that never returns is often the last instruction of its function.
                if code.starts_function(next) {
                    continue;
                }
            }
            // A jump over nothing but padding is a tail call to the next function.
            Class::Jump if target == Some(code.after_padding(next)) => {}
            Class::Jump | Class::ConditionalJump => {
                is_open |= target.is_none();
                pending.extend(target);
            }
            _ => {}
        }
        if instruction.falls_through() {
            pending.push(next);
        }
    }
    let mut end = bounds.start;
    for (&start, &next) in reached.range(..bounds.end) {
        if start > end && code.after_padding(end) < start {
            break;
        }
        end = end.max(next);
    }
    Flow { end: end.min(bounds.end), is_open }
}

impl Code {
    fn after_padding(&self, address: u64) -> u64 {
        const LONGEST_PADDING: usize = 64;
        let following = self.image.instructions(self.mode, address).map_while(Result::ok);
        let padding = following.take(LONGEST_PADDING).take_while(|next| next.is_nop || next.traps);
        padding.last().map_or(address, |last| last.end())
    }

    /// Whether a function's first instruction comes next, or padding up to where one could begin.
    fn starts_function(&self, address: u64) -> bool {
        const FUNCTION_ALIGNMENT: u64 = 8;
        let mut code = [0; 4];
        self.image.read(address, &mut code);
        let padded = self.after_padding(address);
        is_function_entry(self.mode, code)
            || (padded > address && padded.is_multiple_of(FUNCTION_ALIGNMENT))
    }
}
