// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names the frames of collected stacks.

use runwind_profile::{Sample, Symbolizer, Tables};

use crate::Stack;

/// A [`Symbolizer`] that is told of each object when a frame first refers to it.
#[derive(Default)]
pub struct Namer {
    symbolizer: Symbolizer,
    /// By object number.
    told: Vec<bool>,
}

impl Namer {
    /// Names the frames of `stack`.
    pub fn name(&mut self, stack: &Stack) -> Sample {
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

    /// What the samples refer to.
    pub fn tables(&self) -> &Tables {
        self.symbolizer.tables()
    }
}
