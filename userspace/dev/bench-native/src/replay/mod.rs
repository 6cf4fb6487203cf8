// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Real stacks of g++, moved into this process.
//!
//! libunwind's remote interface lacks its fast trace. So the objects and stacks are copied here,
//! and the words that point into them are adjusted: all unwinders then walk the same local memory.

mod capture;
mod image;

use std::hint::black_box;
use std::ops::RangeInclusive;
use std::time::Instant;

use anyhow::{ensure, Result};

use crate::object::Object;
use crate::race::{Timing, Workload};
use crate::sample::{Sample, Stack};
use crate::unwinders::Unwinder;
use capture::Snapshot;
pub use image::Image;

/// Addresses in the sampled process, and where the first of them is in this one.
type Move = (RangeInclusive<u64>, u64);

pub struct Recorded {
    pub sample: Sample,
    words: Vec<u64>,
}

impl Recorded {
    fn new(snapshot: Snapshot, code: &[Move]) -> Self {
        let Snapshot { pc, sp, fp, stack_start, stack: mut words } = snapshot;
        let (start, size) = (words.as_ptr() as u64, size_of_val(words.as_slice()));
        let stack = (stack_start..=stack_start + size as u64, start);
        let moved = |word: u64| {
            let found = code.iter().chain([&stack]).find(|(from, _)| from.contains(&word));
            found.map_or(word, |(from, to)| to + (word - from.start()))
        };
        words.iter_mut().for_each(|word| *word = moved(*word));
        // SAFETY: The words are kept beside the sample, and never resized.
        let stack = unsafe { Stack::new(start, size) };
        Self { sample: Sample { pc: moved(pc), sp: moved(sp), fp: moved(fp), stack }, words }
    }
}

pub struct Recording {
    /// In address order.
    pub objects: Vec<Object>,
    pub images: Vec<Image>,
    pub stacks: Vec<Recorded>,
}

impl Recording {
    pub fn of_gxx() -> Result<Self> {
        let (mut objects, snapshots) = capture::compilation()?;
        let (mut images, mut moves) = (Vec::new(), Vec::new());
        for object in &mut objects {
            let (image, from) = (Image::load(&object.elf)?, object.code());
            object.bias = image.bias;
            moves.push((from.start..=from.end, object.code().start));
            images.push(image);
        }
        objects.sort_by_key(|object| object.code().start);
        let stacks = snapshots.into_iter().map(|it| Recorded::new(it, &moves)).collect();
        Ok(Self { objects, images, stacks })
    }
}

/// Stacks in the order of their sampling, each with its known depth.
pub struct Replay<'a> {
    pub stacks: &'a [(&'a Recorded, usize)],
    pub batch_size: usize,
}

impl Workload for Replay<'_> {
    fn batch_count(&self) -> usize {
        self.stacks.len() / self.batch_size
    }

    fn run(&self, batch: usize, unwinder: &mut dyn Unwinder) -> Result<Timing> {
        let stacks = &self.stacks[batch * self.batch_size..][..self.batch_size];
        // A sampled thread has just used its stack, so that is in the CPU's caches.
        for (stack, _) in stacks {
            black_box(stack.words.iter().fold(0, |all, word| all ^ word));
        }
        let start = Instant::now();
        let frames = stacks.iter().map(|(stack, _)| unwinder.unwind(&stack.sample)).sum();
        let elapsed = start.elapsed();
        let expected: usize = stacks.iter().map(|(_, depth)| depth).sum();
        ensure!(frames == expected, "{} found {frames} frames of {expected}", unwinder.name());
        Ok(Timing { elapsed, frames })
    }
}
