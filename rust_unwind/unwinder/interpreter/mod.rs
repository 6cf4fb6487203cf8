// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The description of an object's interpreter, and the code that it has sent. Sleeping contexts only.

mod frames;
mod loaded;

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use kernel::prelude::*;
use kernel::sync::Arc;

use super::budget::{Budget, Charge};
use super::region::Region;
use super::tables::Segment;
use crate::limits;
use crate::runwind_core::fetch::Step;
use crate::runwind_core::interpreter::{compile, Instruction, Slot};
use crate::runwind_core::ring::CacheLine;
use crate::sys::{charged, filled};
pub(crate) use frames::{Definition, Entries};
pub(crate) use loaded::LoadedInterpreters;

/// Each table has this many times the slots of the last.
const GROWTH: usize = 4;

struct Description {
    instructions: KVVec<Instruction>,
    segments: KVec<Segment>,
    hints: KVVec<AtomicU64>,
    /// The next number for code. It is apart from what warm walks read.
    next_number: KBox<CacheLine<AtomicU32>>,
    _charge: Charge,
}

/// A description with one table of known code. When that is crowded, another takes its place.
pub(crate) struct Interpreter {
    description: Arc<Description>,
    slots: KVVec<Slot>,
    /// The first numbers of this table, and of the one before, which slow walks may still be using.
    first_number: u32,
    oldest_number: u32,
    _charge: Charge,
}

impl Interpreter {
    /// `steps` have been validated.
    pub(crate) fn new(
        budget: &Arc<Budget>,
        steps: &[Step],
        segments: KVec<Segment>,
    ) -> Result<Arc<Self>> {
        const FIXED_SIZE: usize = limits::HINTS * size_of::<AtomicU64>() + size_of::<Description>();
        let lists = steps.len().saturating_mul(size_of::<Instruction>());
        let lists = lists.saturating_add(size_of_val(segments.as_slice()));
        let _charge = Charge::for_request(budget, lists.saturating_add(FIXED_SIZE))?;
        let mut instructions = filled(steps.len(), charged(), Instruction::default)?;
        let count = compile(steps, &mut instructions).map_err(|_| EINVAL)?;
        instructions.truncate(count);
        let hints = filled(limits::HINTS, charged(), AtomicU64::default)?;
        let next_number = KBox::new(CacheLine::default(), charged())?;
        let description = Arc::new(
            Description { instructions, segments, hints, next_number, _charge },
            charged(),
        )?;
        Self::with_table(budget, description, *limits::CODE_SLOTS.start(), 0)
    }

    fn with_table(
        budget: &Arc<Budget>,
        description: Arc<Description>,
        length: usize,
        oldest_number: u32,
    ) -> Result<Arc<Self>> {
        let _charge = Charge::for_request(budget, length.saturating_mul(size_of::<Slot>()))?;
        let slots = filled(length, charged(), Slot::default)?;
        let first_number = description.next_number.0.load(Relaxed);
        Ok(Arc::new(Self { description, slots, first_number, oldest_number, _charge }, charged())?)
    }

    fn numbers_used(&self) -> usize {
        self.description.next_number.0.load(Relaxed).wrapping_sub(self.first_number) as usize
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.numbers_used() >= self.slots.len() / 2
    }

    /// The same description with an empty table.
    pub(super) fn renewed(&self, budget: &Arc<Budget>) -> Result<Arc<Self>> {
        let length = self.slots.len().saturating_mul(GROWTH).min(*limits::CODE_SLOTS.end());
        Self::with_table(budget, self.description.clone(), length, self.first_number)
    }

    /// A number for a definition of `size` bytes. A large one uses up several, so that renewing the
    /// table also bounds the bytes that the reader must keep.
    fn new_number(&self, size: usize) -> Option<u32> {
        if self.numbers_used() >= *limits::CODE_SLOTS.end() {
            return None;
        }
        let count = (size / limits::BYTES_PER_CODE).saturating_add(1) as u32;
        let take = || self.description.next_number.0.fetch_add(count, Relaxed);
        core::iter::repeat_with(take).take(2).find(|&number| number != 0)
    }

    /// What is added to the object's link-time addresses, if `region` is its code.
    fn load_bias(&self, region: &Region) -> Option<u64> {
        let [start, end] =
            [region.start, region.end].map(|at| at.0.wrapping_sub(region.object_base.0));
        let Segment { file_offset, section_offset, .. } =
            self.description.segments.iter().find(|segment| {
                segment.file_offset.0 < end
                    && start < segment.file_offset.0.saturating_add(segment.size)
            })?;
        Some(region.object_base.0.wrapping_add(file_offset.0).wrapping_sub(*section_offset as u64))
    }
}
