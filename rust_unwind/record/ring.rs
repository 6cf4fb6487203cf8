// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A session's ring: the records that go in, and the reader that takes them out.
//!
//! Part of its memory is split into a lane for each CPU, so that CPUs do not write to each other's
//! cache lines. Hand-offs, and whatever a lane has no room for, go to the common rest.

use core::slice;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{fence, AtomicBool, AtomicU64};

use kernel::cpu::nr_cpu_ids;
use kernel::prelude::*;
use kernel::sync::{new_condvar, new_mutex, new_spinlock};
use kernel::sync::{CondVar, CondVarTimeoutResult, Mutex, SpinLock};
use kernel::time::msecs_to_jiffies;
use kernel::transmute::AsBytes;
use kernel::uaccess::UserSliceWriter;

use super::header::{header, header_word, words};
use super::last_trace::Sharing;
use crate::runwind_core::merge::{Front, Merge};
use crate::runwind_core::ring::{Reservation, Ring};
use crate::runwind_core::trace::FrameWords;
use crate::sys::counter::Counter;
use crate::sys::{self, charged, filled};
use crate::uapi;

/// The lanes together take at most this part of the memory.
const LANES_FRACTION: usize = 8;
/// The bytes of a lane. If they would be fewer, there are no lanes.
const LANE_SIZES: core::ops::RangeInclusive<usize> = 8 << 10..=1 << 20;
/// The reader is woken when the common part, or a lane, is this part full.
const WAKE_FRACTION: usize = 4;
const LANE_WAKE_FRACTION: usize = 2;
/// An interrupt cannot wake the reader, so the reader also looks for itself.
const LOOK_EVERY_MS: u32 = 50;
const NANOSECONDS_PER_MS: u64 = 1_000_000;
/// Hand-offs and definitions of code leave this part free, so they cannot crowd out samples.
const HANDOFF_SPARE_FRACTION: usize = 8;
/// Samples leave this part free, so that each one's trace has room to say what became of it.
const SAMPLE_SPARE_FRACTION: usize = 16;

type Part = Ring<KVVec<AtomicU64>>;

/// Two 32-bit fields as the word that holds them.
fn pair_word(first: u32, second: u32) -> u64 {
    let (low, high) = if cfg!(target_endian = "big") { (second, first) } else { (first, second) };
    u64::from(low) | (u64::from(high) << 32)
}

/// What follows the frames of a trace.
pub(super) trait Payload {
    /// The number of words that [`Payload::write`] appends.
    fn words(&self) -> usize;

    fn write(self, out: &mut Reservation<'_>);
}

/// A trace that is written but not yet visible. It must be committed or discarded.
#[must_use]
pub(crate) struct OpenTrace<'a> {
    ring: &'a RecordRing,
    reservation: Reservation<'a>,
    record: uapi::rust_unwind_record,
    sample_count: Option<&'a AtomicU64>,
    has_handoff: bool,
    /// When its room was reserved.
    time: u64,
}

impl OpenTrace<'_> {
    /// When its walk, and the copy of any hand-off, had ended.
    pub(super) fn end_time(&self) -> u64 {
        if self.has_handoff {
            sys::now()
        } else {
            self.time
        }
    }

    /// An urgent trace does not wait for a batch to gather. Not in interrupts.
    pub(crate) fn commit(self, sample_count: u64, urgent: bool) {
        let ring = self.ring;
        self.commit_quietly(sample_count, urgent);
        ring.wake_if_ready();
    }

    /// Commits without waking the reader. Any context.
    pub(crate) fn commit_quietly(self, sample_count: u64, urgent: bool) {
        if let Some(word) = self.sample_count {
            word.store(sample_count, Relaxed);
        }
        if urgent || self.has_handoff {
            self.ring.is_urgent.store(true, SeqCst);
        }
        self.reservation.commit(header_word(self.record));
    }

    pub(crate) fn discard(mut self) {
        self.record.type_ = uapi::RUST_UNWIND_RECORD_PADDING as u16;
        self.has_handoff = false;
        self.commit(0, false);
    }
}

/// Its `SeqCst` accesses are ordered with the fences of `wait` and `wake_if_ready`, so no wake-up is lost.
#[pin_data]
pub(crate) struct RecordRing {
    /// The lanes, by CPU number, and then the common part.
    parts: KVVec<Part>,
    /// The reader should not wait with what is in the ring.
    is_urgent: AtomicBool,
    /// The reader should return, even with nothing.
    interrupted: AtomicBool,
    /// So should every other reader that is waiting when this changes.
    interrupts: Counter,
    /// A reader may be asleep, and nobody has woken it yet.
    is_awaited: AtomicBool,
    #[pin]
    readable: CondVar,
    #[pin]
    wait_lock: SpinLock<()>,
    /// Its holder is the only reader.
    #[pin]
    fronts: Mutex<KVVec<Front>>,
}

impl RecordRing {
    /// Sleeps.
    pub(crate) fn new(size: u32) -> Result<Pin<KBox<Self>>> {
        let (size, cpus) = (size as usize, nr_cpu_ids() as usize);
        let share = (size / LANES_FRACTION).checked_div(cpus).unwrap_or(0);
        // A power of two is what the allocator would give anyway.
        let lane_size = share.min(*LANE_SIZES.end()).checked_ilog2().map_or(0, |bits| 1 << bits);
        let lanes = if LANE_SIZES.contains(&lane_size) { cpus } else { 0 };
        let common_size = size.saturating_sub(lanes.saturating_mul(lane_size));
        let mut parts = KVVec::new();
        for index in 0..=lanes {
            let size = if index < lanes { lane_size } else { common_size };
            parts.push(Ring::new(filled(size / 8, charged(), AtomicU64::default)?), charged())?;
        }
        let fronts = filled(parts.len(), charged(), Front::default)?;
        let ring = pin_init!(Self {
            parts,
            is_urgent: AtomicBool::new(false),
            interrupted: AtomicBool::new(false),
            interrupts: Counter::default(),
            is_awaited: AtomicBool::new(false),
            readable <- new_condvar!(),
            wait_lock <- new_spinlock!(()),
            fronts <- new_mutex!(fronts),
        });
        KBox::pin_init(ring, charged())
    }

    fn lanes(&self) -> &[Part] {
        self.parts.split_last().map_or(&[], |(_, lanes)| lanes)
    }

    /// Room in this CPU's lane, or else in the common part, of which it leaves this fraction free.
    #[inline(always)]
    fn reserve(&self, words: usize, fraction: usize, time: u64) -> Option<Reservation<'_>> {
        self.reserve_in_lane(sys::cpu(), words, time)
            .or_else(|| self.reserve_common(words, fraction, time))
    }

    #[inline(always)]
    fn reserve_in_lane(&self, lane: u32, words: usize, time: u64) -> Option<Reservation<'_>> {
        let lane = self.lanes().get(lane as usize)?;
        lane.reserve(words, lane.capacity() / SAMPLE_SPARE_FRACTION, time)
    }

    /// Room that leaves this fraction of the common part free.
    #[cold]
    #[inline(never)]
    fn reserve_common(&self, words: usize, fraction: usize, time: u64) -> Option<Reservation<'_>> {
        let common = self.parts.last()?;
        common.reserve(words, common.capacity().checked_div(fraction).unwrap_or(0), time)
    }

    /// A trace without frames may take the last words anywhere.
    #[cold]
    #[inline(never)]
    fn reserve_spare(&self, words: usize, time: u64) -> Option<Reservation<'_>> {
        self.parts.iter().rev().find_map(|part| part.reserve(words, 0, time))
    }

    /// Writes a record of the type `kind`, with its own header in place of the first word of `fixed`.
    /// `time` is after the thread's last record was written. Returns whether there was room. Any context.
    #[inline(always)]
    pub(super) fn write_sample<T: AsBytes>(
        &self,
        time: u64,
        kind: u32,
        fixed: &T,
        kernel: &[u64],
        values: &[u64],
    ) -> bool {
        let record = header::<T>(kind, kernel.len().saturating_add(values.len()));
        let is_definition = kind == uapi::RUST_UNWIND_RECORD_CODE;
        let spare = if is_definition { HANDOFF_SPARE_FRACTION } else { SAMPLE_SPARE_FRACTION };
        let Some(mut out) = self.reserve(record.size as usize / 8, spare, time) else {
            return false;
        };
        out.append(words(slice::from_ref(fixed)).get(1..).unwrap_or_default());
        out.append(kernel);
        out.append(values);
        out.commit(header_word(record));
        true
    }

    /// Writes a trace, if there is room. Any context, without a hand-off.
    #[inline(always)]
    pub(super) fn open_trace(
        &self,
        cookie: u64,
        end: u32,
        frames: &[FrameWords],
        sharing: Option<Sharing>,
        interpreted: Option<impl Payload>,
        handoff: Option<impl Payload>,
    ) -> Option<OpenTrace<'_>> {
        let handoff_words = handoff.as_ref().map_or(0, Payload::words);
        let extra = frames.as_flattened().len().saturating_add(handoff_words);
        let extra = extra.saturating_add(interpreted.as_ref().map_or(0, Payload::words));
        let kind = uapi::RUST_UNWIND_RECORD_TRACE;
        let record = match sharing {
            Some(_) => header::<uapi::rust_unwind_sharing_trace>(kind, extra),
            None => header::<uapi::rust_unwind_trace>(kind, extra),
        };
        let (words, time) = (extra.saturating_add(usize::from(record.fixed_size) / 8), sys::now());
        let reservation = match (sharing, &handoff, frames) {
            (Some(Sharing { lane, .. }), ..) => Some(self.reserve_in_lane(lane, words, time)?),
            (None, Some(_), _) => self.reserve_common(words, HANDOFF_SPARE_FRACTION, time),
            (None, None, [_, ..]) => self.reserve(words, SAMPLE_SPARE_FRACTION, time),
            (None, None, []) => self.reserve_spare(words, time),
        };
        let Some(mut reservation) = reservation else {
            self.is_urgent.store(true, SeqCst);
            return None;
        };
        let sample_count = reservation.defer();
        reservation.append(&[cookie, pair_word(frames.len() as u32, end)]);
        if let Some(Sharing { lane, depth }) = sharing {
            reservation.append(&[pair_word(lane, depth)]);
        }
        reservation.append(frames.as_flattened());
        if let Some(interpreted) = interpreted {
            interpreted.write(&mut reservation);
        }
        let has_handoff = handoff.is_some();
        if let Some(handoff) = handoff {
            handoff.write(&mut reservation);
        }
        Some(OpenTrace { ring: self, reservation, record, sample_count, has_handoff, time })
    }

    /// Whether the reader has a batch's worth left to take from the common part. Any context.
    pub(crate) fn is_backed_up(&self) -> bool {
        self.parts.last().is_some_and(|common| common.used() >= common.capacity() / WAKE_FRACTION)
    }

    /// Ends the reader's wait. Not in interrupts.
    pub(crate) fn interrupt(&self) {
        self.interrupts.add(1);
        self.interrupted.store(true, SeqCst);
        self.wake();
    }

    #[cold]
    fn wake(&self) {
        if self.is_awaited.swap(false, SeqCst) {
            drop(self.wait_lock.lock());
            self.readable.notify_all();
        }
    }

    /// Whether the reader should take a batch, as far as these lanes and the common part show.
    #[inline(always)]
    fn is_due<'a>(&self, lanes: impl IntoIterator<Item = &'a Part>) -> bool {
        self.is_urgent.load(SeqCst)
            || self.is_backed_up()
            || lanes.into_iter().any(|lane| lane.used() >= lane.capacity() / LANE_WAKE_FRACTION)
    }

    /// Not in interrupts.
    pub(crate) fn wake_if_ready(&self) {
        // Pairs with the one in `wait`: of a committer and a reader, one sees what the other has done.
        fence(SeqCst);
        if self.is_awaited.load(SeqCst) && self.is_due(self.lanes().get(sys::cpu() as usize)) {
            self.wake();
        }
    }

    /// Moves whole records to `out`. Returns their bytes, and the size of the next record if that
    /// does not fit. Sleeps.
    pub(crate) fn read(&self, out: UserSliceWriter) -> Result<(u32, Option<u32>)> {
        let mut fronts = self.fronts.lock();
        let was_urgent = self.is_urgent.swap(false, SeqCst);
        let mut records = Merge::new(&self.parts, &mut fronts, sys::now());
        let result = move_records(&mut records, out);
        if (was_urgent && !records.is_drained()) || matches!(result, Ok((_, Some(_)))) {
            self.is_urgent.store(true, SeqCst);
        }
        result
    }

    /// Sleeps.
    fn has_batch(&self) -> bool {
        self.is_due(self.lanes())
            && Merge::new(&self.parts, &mut self.fronts.lock(), sys::now()).peek().is_some()
    }

    /// Waits for a batch. It calls `meanwhile` at first, and again and again while it waits. Sleeps.
    pub(crate) fn wait(&self, timeout_ms: u32, is_unhurried: bool, meanwhile: impl Fn()) -> Result {
        let deadline =
            sys::now().saturating_add(u64::from(timeout_ms).saturating_mul(NANOSECONDS_PER_MS));
        let interrupts = self.interrupts.get();
        let longest_sleep_ms = if is_unhurried { timeout_ms } else { LOOK_EVERY_MS };
        loop {
            meanwhile();
            let left_ms = deadline.saturating_sub(sys::now()).div_ceil(NANOSECONDS_PER_MS) as u32;
            self.is_awaited.store(true, SeqCst);
            fence(SeqCst);
            let is_interrupted =
                self.interrupted.swap(false, SeqCst) || self.interrupts.get() != interrupts;
            if is_interrupted || left_ms == 0 || self.has_batch() {
                return Ok(());
            }
            let mut guard = self.wait_lock.lock();
            if self.is_awaited.load(SeqCst) {
                let slice = msecs_to_jiffies(left_ms.min(longest_sleep_ms));
                let outcome = self.readable.wait_interruptible_timeout(&mut guard, slice);
                if let CondVarTimeoutResult::Signal { .. } = outcome {
                    return Err(EINTR);
                }
            }
        }
    }
}

fn move_records(
    records: &mut Merge<'_, KVVec<AtomicU64>>,
    mut out: UserSliceWriter,
) -> Result<(u32, Option<u32>)> {
    let mut length = 0u32;
    while let Some((part, first)) = records.peek() {
        let mut record = uapi::rust_unwind_record::default();
        record.as_bytes_mut().copy_from_slice(&first.to_ne_bytes());
        let count = record.size as usize / 8;
        if u32::from(record.type_) != uapi::RUST_UNWIND_RECORD_PADDING {
            if record.size as usize > out.len() {
                return Ok((length, Some(record.size)));
            }
            match copy_front(part, count, &mut out) {
                Ok(()) => length = length.saturating_add(record.size),
                // The records before this one have left the ring, so they must be reported.
                Err(EFAULT) if length > 0 => break,
                Err(error) => return Err(error),
            }
        }
        records.pop(count);
    }
    Ok((length, None))
}

/// Copies the oldest record, which is committed and has `count` words. The caller is the reader.
fn copy_front(part: &Part, count: usize, out: &mut UserSliceWriter) -> Result {
    let mut copy = |words: &[AtomicU64]| {
        // SAFETY: An atomic word has the layout of a word. The record is committed, so nobody
        // writes to it before the reader has released it.
        out.write_slice(unsafe { slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) })
    };
    let [first, wrapped] = part.front(count).ok_or(EIO)?.parts();
    copy(first)?;
    if !wrapped.is_empty() {
        copy(wrapped)?;
    }
    Ok(())
}
