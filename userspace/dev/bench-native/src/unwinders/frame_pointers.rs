// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A walk along saved frame pointers: the price to come close to.

use super::Unwinder;
use crate::sample::Sample;

pub struct FramePointers(Vec<u64>);

impl FramePointers {
    pub fn new(depth: usize) -> Self {
        Self(vec![0; depth])
    }
}

impl Unwinder for FramePointers {
    fn name(&self) -> &'static str {
        "frame_pointers"
    }

    fn unwind(&mut self, sample: &Sample) -> usize {
        let Sample { mut pc, mut fp, stack, .. } = *sample;
        for (index, slot) in self.0.iter_mut().enumerate() {
            *slot = pc;
            match (stack.word(fp), stack.word(fp.wrapping_add(8))) {
                (Some(saved_fp), Some(return_address)) => (fp, pc) = (saved_fp, return_address),
                _ => return index + 1,
            }
        }
        self.0.len()
    }

    /// This program keeps no frame pointers, so its own frames are left out.
    fn unwind_self(&mut self, beneath: &Sample) -> usize {
        self.unwind(beneath)
    }

    fn addresses(&self, depth: usize) -> Vec<u64> {
        self.0[..depth].to_vec()
    }

    fn forget(&mut self) {}
}
