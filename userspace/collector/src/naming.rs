// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names the frames of collected stacks.

use std::time::{Duration, Instant};

use runwind_profile::{Sample, Symbolizer, Tables};

use crate::Stack;

/// The longest that stacks wait for debug information at a stretch.
const PATIENCE: Duration = Duration::from_secs(1);
/// In the long run, they wait for one part in this many of the time.
const WAITING_SHARE: u32 = 10;

/// A [`Symbolizer`] that is told of each object when a frame first refers to it.
#[derive(Default)]
pub struct Namer {
    symbolizer: Symbolizer,
    /// By object number.
    told: Vec<bool>,
    /// How much patience was used up, and when.
    waited: Option<(Duration, Instant)>,
}

impl Namer {
    /// Names the frames of `stack`, with what debug information can be had in a short time.
    pub fn name(&mut self, stack: &Stack) -> Sample {
        let sample = self.name_by_symbols(stack);
        let start = Instant::now();
        let used = self.waited.map_or(Duration::ZERO, |(used, then)| {
            used.saturating_sub((start - then) / WAITING_SHARE)
        });
        self.symbolizer.read_debug_info(PATIENCE.saturating_sub(used));
        let end = Instant::now();
        self.waited = Some((PATIENCE.min(used + (end - start)), end));
        sample
    }

    /// Names the frames of `stack`, and leaves debug information to the [`symbolizer`](Self::symbolizer).
    pub fn name_by_symbols(&mut self, stack: &Stack) -> Sample {
        for id in stack.sample.user.iter().map(|frame| frame.object).filter(|&id| id != 0) {
            let index = id as usize;
            if index >= self.told.len() {
                self.told.resize(index + 1, false);
            }
            if !std::mem::replace(&mut self.told[index], true) {
                let object = stack.objects.get(id);
                self.symbolizer.add_object(id, object.path.clone(), object.elf.clone());
            }
        }
        self.symbolizer.symbolize(&stack.sample)
    }

    /// To read debug information with.
    pub fn symbolizer(&mut self) -> &mut Symbolizer {
        &mut self.symbolizer
    }

    /// What the samples refer to.
    pub fn tables(&self) -> &Tables {
        self.symbolizer.tables()
    }
}
