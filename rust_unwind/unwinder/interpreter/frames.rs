// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs the descriptions of a process's interpreters on one of its threads. Sleeping contexts only.

use core::ops::Range;

use kernel::prelude::*;
use kernel::transmute::AsBytes;

use super::{Description, Interpreter};
use crate::limits;
use crate::runwind_core::fetch::{Machine, Space};
use crate::runwind_core::interpreter::{
    self, Definitions, Entry, KnownCode, Links, Peeker, Site, Stop,
};
use crate::runwind_core::rule::Register;
use crate::runwind_core::step::{Cursor, Registers};
use crate::runwind_core::trace::{place_of, End};
use crate::sys::heap::Heap;
use crate::sys::user_memory::UserMemory;
use crate::sys::{self, uncharged};
use crate::unwinder::budget::GrownBuffer;
use crate::unwinder::code_map::CodeMap;
use crate::unwinder::spaces::KnownSpace;
use crate::unwinder::walker::Walk;
use crate::unwinder::Unwinder;

/// The definition of some code, to be sent before any trace that uses its number.
pub(crate) struct Definition<'a> {
    pub(crate) object: u32,
    pub(crate) number: u32,
    pub(crate) oldest: u32,
    pub(crate) address: u64,
    pub(crate) values: &'a [u64],
}

/// The frames of one interpreter.
pub(crate) struct Interpreted<'a> {
    pub(crate) object: u32,
    /// The number of its [`Stop`].
    pub(crate) end: u32,
    pub(crate) entries: &'a [Entry],
}

/// The frames that the last walk has found of each interpreter, one after the other.
#[derive(Default)]
pub(crate) struct Entries {
    buffer: GrownBuffer<Entry>,
    /// Each one's object, why it ends, and the index of its first entry and of the one after its last.
    parts: [(u32, u32, Range<usize>); limits::INTERPRETERS],
    part_count: usize,
}

impl Entries {
    #[inline(always)]
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = Interpreted<'_>> {
        self.parts.get(..self.part_count).unwrap_or_default().iter().map(|(object, end, range)| {
            let entries = self.buffer.as_slice().get(range.clone()).unwrap_or_default();
            Interpreted { object: *object, end: *end, entries }
        })
    }

    /// The number of entries in all.
    #[inline(always)]
    pub(crate) fn count(&self) -> usize {
        self.parts.get(self.part_count.wrapping_sub(1)).map_or(0, |(.., range)| range.end)
    }

    /// Those of the first interpreter that has any.
    #[inline(never)]
    pub(crate) fn links(&self) -> Option<Links<'_>> {
        self.iter().map(|part| Links(part.entries)).find(|links| links.exist())
    }
}

impl Unwinder {
    /// Fills `found` from the interpreters that the thread of `walk` may be in. `send` is given up
    /// to `most_bytes` of definitions, and says whether there was room.
    #[inline(never)]
    pub(crate) fn walk_interpreters(
        &self,
        walk: &Walk<'_>,
        known: &mut KnownSpace,
        found: &mut Entries,
        most_bytes: usize,
        send: &dyn Fn(Definition<'_>) -> bool,
    ) {
        found.part_count = 0;
        // Each frame may have an anchor.
        let room = walk.depth.saturating_add(1).saturating_mul(2);
        let has_room = found.buffer.make_room(&self.budget, room).is_ok();
        let (buffer, mut used) = (found.buffer.first(room), 0usize);
        // A mapping of the heap that cannot be looked up must not cost the hand-off.
        let space = walk.space.afresh();
        let memory = &UserMemory::new(&space);
        memory.reads_left.set(limits::WALK_READS);
        let (mut index, mut bytes_left) = (0usize, most_bytes);
        // Each round passes or removes one, and may find another in the place of that.
        for _ in 0..2 * limits::INTERPRETERS {
            let Some(&loaded) = known.interpreters.all().get(index) else { break };
            if !may_be_in(walk, loaded.object) {
                index = index.wrapping_add(1);
                continue;
            }
            let mut region = known.region(loaded.code);
            if region.is_none() {
                CodeMap::new(known, &self.objects, memory, walk.thread).find(loaded.code);
                region = known.region(loaded.code);
            }
            let region = region.filter(|region| loaded.is_in(region));
            let Some(interpreter) = region.and_then(|region| region.rules.interpreter()) else {
                known.interpreters.remove(index);
                continue;
            };
            index = index.wrapping_add(1);
            let thread = InInterpreter {
                heap: Heap { memory, windows: &known.heap_windows },
                walk,
                thread_pointer: walk.thread.thread_pointer().0,
                bias: loaded.bias,
            };
            let object = loaded.object;
            let mut sender = Sender { interpreter, object, values: None, bytes_left, send };
            let (process, mut program) = walk.thread.program();
            // Another thread may wake and free what is being copied, so no later walk relies on that.
            if !walk.thread.is_current() {
                program ^= sys::now().rotate_left(16);
            }
            let Description { instructions, hints, .. } = &*interpreter.description;
            let known = KnownCode(&interpreter.slots);
            let described =
                interpreter::Interpreter { instructions, known, hints, process, program };
            let free = buffer.get_mut(used..).unwrap_or_default();
            let (count, stop) =
                interpreter::walk(&described, &thread, &mut sender, free, walk.depth);
            if sender.bytes_left != bytes_left && interpreter.is_crowded() {
                self.objects.note_crowded_cache(object);
            }
            bytes_left = sender.bytes_left;
            let Some(part) = found.parts.get_mut(found.part_count) else { break };
            let end = if has_room { stop } else { Stop::NoRoom };
            *part = (object, end as u32, used..used.wrapping_add(count));
            (used, found.part_count) = (part.2.end, found.part_count.wrapping_add(1));
        }
    }
}

/// A stack that is complete shows whether it passes through `object`.
fn may_be_in(walk: &Walk<'_>, object: u32) -> bool {
    !walk.registers.compat
        && (walk.outcome.end != End::Outermost
            || walk.frames.iter().rev().any(|frame| place_of(frame).0 == object))
}

struct InInterpreter<'a> {
    heap: Heap<'a>,
    walk: &'a Walk<'a>,
    thread_pointer: u64,
    bias: u64,
}

impl Machine for InInterpreter<'_> {
    fn register(&self, number: u64) -> Option<u64> {
        self.walk.registers.get(Register(number as u16))
    }

    fn address(&self) -> u64 {
        self.bias
    }

    fn flags(&self) -> u64 {
        0
    }

    fn read(&self, _: Space, address: u64, buffer: &mut [u8]) -> bool {
        self.heap.read(address, buffer)
    }
}

impl interpreter::Thread for InInterpreter<'_> {
    fn thread_pointer(&self) -> u64 {
        self.thread_pointer
    }

    fn pc(&self) -> u64 {
        self.walk.registers.pc().0
    }

    fn undescribed(&self) -> Option<Cursor> {
        let Walk { can_go_on, outcome, .. } = *self.walk;
        self.walk.generated().copied().or(can_go_on.then_some(outcome.last))
    }

    /// A read that faults is one step's work, but takes a hundred times as long.
    fn pause(&self) -> bool {
        sys::sched::yield_if_due();
        sys::is_dying() || self.heap.memory.reads_left.get() == 0
    }

    #[inline(always)]
    fn word(&self, site: Site, address: u64) -> Option<u64> {
        self.heap.word(site, address)
    }

    #[inline(always)]
    fn peeker(&self, site: Site) -> impl Peeker {
        self.heap.peeker(site)
    }

    fn swap_sites(&self, sites: [Site; 2]) {
        self.heap.windows.swap(sites);
    }
}

struct Sender<'a> {
    interpreter: &'a Interpreter,
    object: u32,
    /// Like a hand-off's lists, it lasts only for the walk. Even to drop an empty one calls the allocator.
    values: Option<KVVec<u64>>,
    bytes_left: usize,
    send: &'a dyn Fn(Definition<'_>) -> bool,
}

impl Definitions for Sender<'_> {
    fn room(&mut self, size: usize) -> Result<&mut [u8], Stop> {
        if size > self.bytes_left {
            return Err(Stop::WorkLimit);
        }
        let values = self.values.get_or_insert_default();
        let more = size.div_ceil(8).saturating_sub(values.len());
        values.extend_with(more, 0, uncharged()).map_err(|_| Stop::NoRoom)?;
        AsBytes::as_bytes_mut(values.as_mut_slice()).get_mut(..size).ok_or(Stop::NoRoom)
    }

    fn send(&mut self, address: u64, size: usize) -> Result<u32, Stop> {
        let cost = size.saturating_add(size_of::<Definition<'_>>());
        self.bytes_left = self.bytes_left.checked_sub(cost).ok_or(Stop::WorkLimit)?;
        let values =
            self.values.as_deref().unwrap_or_default().get(..size / 8).ok_or(Stop::NoRoom)?;
        let number = self.interpreter.new_number(size).ok_or(Stop::NoRoom)?;
        let (object, oldest) = (self.object, self.interpreter.oldest_number);
        (self.send)(Definition { object, number, oldest, address, values })
            .then_some(number)
            .ok_or(Stop::NoRoom)
    }
}
