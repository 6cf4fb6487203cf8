// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A session's ring: the records that go in, and the reader that takes them out.

use core::slice;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{fence, AtomicBool, AtomicU64};

use kernel::prelude::*;
use kernel::sync::{new_condvar, new_mutex, new_spinlock};
use kernel::sync::{CondVar, CondVarTimeoutResult, Mutex, SpinLock};
use kernel::time::msecs_to_jiffies;
use kernel::transmute::AsBytes;
use kernel::uaccess::UserSliceWriter;

use super::header::{header, header_word, words};
use crate::runwind_core::ring::{Reservation, Ring};
use crate::runwind_core::trace::FrameWords;
use crate::sys::{charged, filled};
use crate::uapi;

/// The reader is woken when the ring is this part full.
const WAKE_FRACTION: usize = 4;
/// An interrupt cannot wake the reader, so the reader also looks for itself.
const LOOK_EVERY_MS: u32 = 50;
/// Hand-offs leave this part of the ring free, so they cannot crowd out samples.
const HANDOFF_SPARE_FRACTION: usize = 8;
/// Samples leave this part free, so that each one's trace has room to say what became of it.
const SAMPLE_SPARE_FRACTION: usize = 16;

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
}

impl OpenTrace<'_> {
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
            self.ring.mark_urgent();
        }
        self.reservation.commit(header_word(self.record));
    }

    pub(crate) fn discard(mut self) {
        self.record.type_ = uapi::RUST_UNWIND_RECORD_PADDING as u16;
        self.has_handoff = false;
        self.commit(0, false);
    }
}

/// Its `SeqCst` accesses are ordered with the fence in `is_ready`, so no wake-up is lost.
#[pin_data]
pub(crate) struct RecordRing {
    ring: Ring<KVVec<AtomicU64>>,
    /// The reader should not wait with what lies before this position.
    urgent_until: AtomicU64,
    /// The reader should return, even with nothing.
    interrupted: AtomicBool,
    #[pin]
    readable: CondVar,
    #[pin]
    wait_lock: SpinLock<()>,
    #[pin]
    reader: Mutex<()>,
}

impl RecordRing {
    /// Sleeps.
    pub(crate) fn new(size: u32) -> Result<Pin<KBox<Self>>> {
        let words = filled(size as usize / 8, charged(), AtomicU64::default)?;
        let ring = pin_init!(Self {
            ring: Ring::new(words),
            urgent_until: AtomicU64::new(0),
            interrupted: AtomicBool::new(false),
            readable <- new_condvar!(),
            wait_lock <- new_spinlock!(()),
            reader <- new_mutex!(()),
        });
        KBox::pin_init(ring, charged())
    }

    /// Writes a record of the type `kind`, with its own header in place of the first word of `fixed`.
    /// Returns whether there was room. Any context.
    #[inline(always)]
    pub(super) fn write_sample<T: AsBytes>(
        &self,
        kind: u32,
        fixed: &T,
        kernel: &[u64],
        values: &[u64],
    ) -> bool {
        let record = header::<T>(kind, kernel.len().saturating_add(values.len()));
        let spare = self.ring.capacity() / SAMPLE_SPARE_FRACTION;
        let Some(mut out) = self.ring.reserve(record.size as usize / 8, spare) else {
            return false;
        };
        out.append(words(slice::from_ref(fixed)).get(1..).unwrap_or_default());
        out.append(kernel);
        out.append(values);
        out.commit(header_word(record));
        true
    }

    /// Writes a trace, if there is room. Any context, without a hand-off.
    pub(super) fn open_trace(
        &self,
        cookie: u64,
        end: u32,
        frames: &[FrameWords],
        handoff: Option<impl Payload>,
    ) -> Option<OpenTrace<'_>> {
        let handoff_words = handoff.as_ref().map_or(0, Payload::words);
        let extra = frames.as_flattened().len().saturating_add(handoff_words);
        let words = extra.saturating_add(size_of::<uapi::rust_unwind_trace>() / 8);
        let spare = match (&handoff, frames) {
            (Some(_), _) => self.ring.capacity() / HANDOFF_SPARE_FRACTION,
            (None, [_, ..]) => self.ring.capacity() / SAMPLE_SPARE_FRACTION,
            (None, []) => 0,
        };
        let Some(mut reservation) = self.ring.reserve(words, spare) else {
            self.mark_urgent();
            return None;
        };
        let sample_count = reservation.defer();
        reservation.append(&[cookie, pair_word(frames.len() as u32, end)]);
        reservation.append(frames.as_flattened());
        let has_handoff = handoff.is_some();
        if let Some(handoff) = handoff {
            handoff.write(&mut reservation);
        }
        let record = header::<uapi::rust_unwind_trace>(uapi::RUST_UNWIND_RECORD_TRACE, extra);
        Some(OpenTrace { ring: self, reservation, record, sample_count, has_handoff })
    }

    /// Whether the reader has a batch's worth left to take. Any context.
    pub(crate) fn is_backed_up(&self) -> bool {
        self.ring.used() >= self.ring.capacity() / WAKE_FRACTION
    }

    /// Ends the reader's wait. Not in interrupts.
    pub(crate) fn interrupt(&self) {
        self.interrupted.store(true, SeqCst);
        self.wake();
    }

    /// The reader should not wait with anything that is in the ring by now.
    fn mark_urgent(&self) {
        self.urgent_until.fetch_max(self.ring.reserved(), SeqCst);
    }

    fn wake(&self) {
        drop(self.wait_lock.lock());
        self.readable.notify_all();
    }

    fn is_ready(&self) -> bool {
        // Pairs with itself: of a committer and a reader, one sees what the other has done.
        fence(SeqCst);
        let ring = &self.ring;
        let due = ring.released() < self.urgent_until.load(SeqCst) || self.is_backed_up();
        (due && ring.peek().is_some()) || self.interrupted.load(SeqCst)
    }

    /// Not in interrupts.
    pub(crate) fn wake_if_ready(&self) {
        if self.is_ready() {
            self.wake();
        }
    }

    /// Moves whole records to `out`. Returns their bytes, and the size of the next record if that
    /// does not fit. Sleeps.
    pub(crate) fn read(&self, mut out: UserSliceWriter) -> Result<(u32, Option<u32>)> {
        let _only_reader = self.reader.lock();
        let mut length = 0u32;
        while let Some(first) = self.ring.peek() {
            let mut record = uapi::rust_unwind_record::default();
            record.as_bytes_mut().copy_from_slice(&first.to_ne_bytes());
            let count = record.size as usize / 8;
            if u32::from(record.type_) != uapi::RUST_UNWIND_RECORD_PADDING {
                if record.size as usize > out.len() {
                    self.mark_urgent();
                    return Ok((length, Some(record.size)));
                }
                match self.copy_front(count, &mut out) {
                    Ok(()) => length = length.saturating_add(record.size),
                    // The records before this one have left the ring, so they must be reported.
                    Err(EFAULT) if length > 0 => break,
                    Err(error) => return Err(error),
                }
            }
            self.ring.pop(count);
        }
        Ok((length, None))
    }

    /// Copies the oldest record, which is committed and has `count` words. The caller is the reader.
    fn copy_front(&self, count: usize, out: &mut UserSliceWriter) -> Result {
        for part in self.ring.front(count).ok_or(EIO)?.parts() {
            // SAFETY: An atomic word has the layout of a word. The record is committed, so only
            // the reader writes to it, in `pop`.
            out.write_slice(unsafe {
                slice::from_raw_parts(part.as_ptr().cast(), size_of_val(part))
            })?;
        }
        Ok(())
    }

    /// Waits for a batch. It calls `meanwhile` at first, and again and again while it waits. Sleeps.
    pub(crate) fn wait(&self, mut timeout_ms: u32, meanwhile: impl Fn()) -> Result {
        loop {
            meanwhile();
            let mut guard = self.wait_lock.lock();
            if timeout_ms == 0 || self.is_ready() {
                break;
            }
            let slice = timeout_ms.min(LOOK_EVERY_MS);
            match self.readable.wait_interruptible_timeout(&mut guard, msecs_to_jiffies(slice)) {
                CondVarTimeoutResult::Signal { .. } => return Err(EINTR),
                CondVarTimeoutResult::Timeout => timeout_ms = timeout_ms.saturating_sub(slice),
                CondVarTimeoutResult::Woken { .. } => break,
            }
        }
        self.interrupted.store(false, SeqCst);
        Ok(())
    }
}
