// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The records that a read returns.

use std::hash::{Hash, Hasher};

use crate::{uapi, Error, Result};

/// A type that is nothing but integers.
///
/// # Safety
///
/// Every bit pattern is a valid value.
unsafe trait Plain: Copy + 'static {}

macro_rules! plain {
    ($($type:ty),*) => {
        // SAFETY: The uapi header's structures hold only integers.
        $(unsafe impl Plain for $type {})*
    };
}

plain!(
    u64,
    uapi::rust_unwind_code,
    uapi::rust_unwind_entry,
    uapi::rust_unwind_frame,
    uapi::rust_unwind_handoff,
    uapi::rust_unwind_hijack,
    uapi::rust_unwind_hit,
    uapi::rust_unwind_interpreted,
    uapi::rust_unwind_mapping,
    uapi::rust_unwind_memory,
    uapi::rust_unwind_record,
    uapi::rust_unwind_request,
    uapi::rust_unwind_sample,
    uapi::rust_unwind_sharing_trace,
    uapi::rust_unwind_trace,
    uapi::rust_unwind_value,
    uapi::rust_unwind_waker,
    uapi::rust_unwind_weighted
);

/// The `T` at the start of `bytes`. Fields that an older module does not send are 0.
#[inline]
fn decode<T: Plain>(bytes: &[u8]) -> T {
    if bytes.len() < size_of::<T>() {
        return decode_short(bytes);
    }
    // SAFETY: There are enough bytes, and any bytes make a valid `T`.
    unsafe { bytes.as_ptr().cast::<T>().read_unaligned() }
}

#[cold]
fn decode_short<T: Plain>(bytes: &[u8]) -> T {
    let mut whole = bytes.to_vec();
    whole.resize(size_of::<T>(), 0);
    decode(&whole)
}

/// Takes a record off the front: its header, its structure, and what follows that.
#[inline(always)]
fn split_record<'a>(
    bytes: &mut &'a [u8],
) -> Result<(uapi::rust_unwind_record, &'a [u8], &'a [u8])> {
    let header: uapi::rust_unwind_record = decode(bytes);
    match bytes
        .split_off(..header.size as usize)
        .and_then(|record| record.split_at_checked(header.fixed_size.into()))
    {
        Some((fixed, tail)) if fixed.len() >= size_of_val(&header) => Ok((header, fixed, tail)),
        _ => Err(Error::BadRecord),
    }
}

/// Splits off an array of `count` values of type `T`.
#[inline]
fn split_array<T>(bytes: &[u8], count: u32) -> Result<(&[u8], &[u8])> {
    match bytes.split_at_checked(count as usize * size_of::<T>()) {
        Some(parts) => Ok(parts),
        None => Err(Error::BadRecord),
    }
}

fn elements<T: Plain>(bytes: &[u8]) -> impl ExactSizeIterator<Item = T> + DoubleEndedIterator + '_ {
    bytes.chunks_exact(size_of::<T>()).map(decode)
}

/// A moment in a thread, and its kernel stack.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    /// Which thread, when, and the cookie of its trace.
    pub fields: uapi::rust_unwind_sample,
    /// The nanoseconds of a [`Record::Sample`] that stands for several periods, as the rate was lowered.
    pub length: Option<u64>,
    kernel: &'a [u8],
    /// It is padded with zeros.
    cgroup: &'a [u8],
}

impl<'a> Sample<'a> {
    /// The path of the thread's cgroup, if that was [asked for](crate::Config::cgroup_paths) and is known.
    #[inline]
    pub fn cgroup(&self) -> &'a [u8] {
        let length = self.cgroup.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        &self.cgroup[..length]
    }

    /// Kernel addresses, innermost first.
    #[inline]
    pub fn kernel(&self) -> impl ExactSizeIterator<Item = u64> + 'a {
        elements(self.kernel)
    }
}

/// A sample of an event or a wait.
#[derive(Clone, Copy, Debug)]
pub struct Weighted<'a> {
    /// The moment and the kernel stack. A wait has the time at which it began.
    pub sample: Sample<'a>,
    /// The events that it stands for; nanoseconds for a clock or a wait.
    pub weight: u64,
    /// The thread was off the CPU.
    pub is_wait: bool,
    /// The cookie is 0, though the thread has a user stack.
    pub not_reached: bool,
    /// The id that its event was started with.
    pub event: u32,
    /// Why the thread was off the CPU, if the module says.
    pub wait: Option<Wait>,
}

/// How a wait divides into sleep and time in a runqueue.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// The thread slept from the sample's time until this one.
    pub runnable_from: u64,
    /// The kernel counts that sleep as a wait for I/O.
    pub is_io: bool,
    /// The sleep ended within this wait, so there is a [`Waker`] if those were asked for.
    pub is_woken: bool,
}

/// A sample of whoever ends a sleep.
#[derive(Clone, Copy, Debug)]
pub struct Waker<'a> {
    /// Its time is the wait's [`runnable_from`](Wait::runnable_from).
    pub sample: Sample<'a>,
    /// The thread that slept.
    pub woken_tid: u32,
    /// An interrupt or a softirq did it, on top of the sample's thread.
    pub is_interrupt: bool,
    /// The cookie is 0, though the thread has a user stack.
    pub not_reached: bool,
}

/// A sample that a probe took.
#[derive(Clone, Debug)]
pub struct Hit<'a> {
    /// The moment and the kernel stack.
    pub sample: Sample<'a>,
    /// The id that the probe was attached with.
    pub probe: u32,
    /// The cookie is 0, though the thread has a user stack.
    pub not_reached: bool,
    /// What the probe's steps fetched.
    pub values: Values<'a>,
}

/// What a step fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// A word in the machine's byte order, or a string.
    Whole(&'a [u8]),
    /// The start of a longer string.
    Cut(&'a [u8]),
    /// The memory could not be read.
    Fault,
}

/// The values of a hit, in order.
#[derive(Clone, Debug)]
pub struct Values<'a>(&'a [u8]);

impl<'a> Values<'a> {
    /// The values in bytes that [`Values::as_bytes`] gave.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Those that are left, to be kept for later.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.0
    }
}

impl<'a> Iterator for Values<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        let (header, rest) = self.0.split_at_checked(size_of::<uapi::rust_unwind_value>())?;
        let uapi::rust_unwind_value { status, length } = decode(header);
        let (padded, rest) = rest.split_at_checked((length as usize).next_multiple_of(8))?;
        self.0 = rest;
        Some(match status {
            uapi::RUST_UNWIND_VALUE_WHOLE => Value::Whole(&padded[..length as usize]),
            uapi::RUST_UNWIND_VALUE_CUT => Value::Cut(&padded[..length as usize]),
            _ => Value::Fault,
        })
    }
}

/// A frame that may lie at any address, so that it can be compared where the module wrote it.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed)]
pub struct PackedFrame(pub uapi::rust_unwind_frame);

impl PackedFrame {
    #[inline]
    fn bits(self) -> u128 {
        // SAFETY: The sizes are equal, and a frame has no padding.
        unsafe { std::mem::transmute(self) }
    }
}

impl PartialEq for PackedFrame {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for PackedFrame {}

impl Hash for PackedFrame {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(self.bits());
    }
}

/// The definition of an interpreter's code.
#[derive(Clone, Debug)]
pub struct Code<'a> {
    /// The interpreter, and the number and address of the code.
    pub fields: uapi::rust_unwind_code,
    /// What the interpreter's steps copied.
    pub values: Values<'a>,
}

/// The frames of one interpreter in a trace.
#[derive(Clone, Copy, Debug)]
pub struct Interpreted<'a> {
    /// The interpreter, and why its frames end.
    pub fields: uapi::rust_unwind_interpreted,
    entries: &'a [u8],
    stack_pointers: &'a [u8],
}

impl<'a> Interpreted<'a> {
    fn new(fixed: &[u8], tail: &'a [u8]) -> Result<Self> {
        let fields: uapi::rust_unwind_interpreted = decode(fixed);
        let count = |count: u64| u32::try_from(count).map_err(|_| Error::BadRecord);
        let (entries, rest) =
            split_array::<uapi::rust_unwind_entry>(tail, count(fields.entry_count)?)?;
        let (stack_pointers, _) = split_array::<u64>(rest, count(fields.sp_count)?)?;
        Ok(Self { fields, entries, stack_pointers })
    }

    /// Its frames and their anchors, innermost first.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = uapi::rust_unwind_entry> + 'a {
        elements(self.entries)
    }

    /// Those of the trace's native frames. There may be none if no such frame is the interpreter's.
    pub fn stack_pointers(&self) -> impl ExactSizeIterator<Item = u64> + 'a {
        elements(self.stack_pointers)
    }
}

/// The user stack of the samples with one cookie.
#[derive(Clone, Copy, Debug)]
pub struct Trace<'a> {
    /// The cookie, the number of its samples, and why the frames end.
    pub fields: uapi::rust_unwind_trace,
    pub(crate) frames: &'a [u8],
    /// Its lane, and how many outer frames it leaves to that lane's last trace.
    pub(crate) sharing: Option<(u32, u32)>,
    /// The records of interpreters, and then those of a hand-off.
    nested: &'a [u8],
}

impl<'a> Trace<'a> {
    #[inline(always)]
    fn new(fixed: &[u8], tail: &'a [u8]) -> Result<Self> {
        let fields: uapi::rust_unwind_trace = decode(fixed);
        let (frames, nested) = split_array::<uapi::rust_unwind_frame>(tail, fields.depth)?;
        let sharing = fixed.get(..size_of::<uapi::rust_unwind_sharing_trace>()).map(|fixed| {
            let uapi::rust_unwind_sharing_trace { lane, shared_depth, .. } = decode(fixed);
            (lane, shared_depth)
        });
        Ok(Self { fields, frames, sharing, nested })
    }

    /// The frames, innermost first.
    pub fn frames(
        &self,
    ) -> impl ExactSizeIterator<Item = uapi::rust_unwind_frame> + DoubleEndedIterator + 'a {
        elements(self.frames)
    }

    /// The same frames, without a copy.
    #[inline]
    pub fn packed_frames(&self) -> &'a [PackedFrame] {
        let depth = self.frames.len() / size_of::<PackedFrame>();
        // SAFETY: There are bytes for that many frames, which need no alignment and may have any bits.
        unsafe { std::slice::from_raw_parts(self.frames.as_ptr().cast(), depth) }
    }

    /// The records of its hand-off, if it has one.
    #[inline]
    pub fn handoff(&self) -> Option<Records<'a>> {
        let mut rest = self.nested;
        while !rest.is_empty() {
            let handoff = Records::new(rest);
            match split_record(&mut rest) {
                Ok((header, ..))
                    if u32::from(header.type_) == uapi::RUST_UNWIND_RECORD_INTERPRETED => {}
                _ => return Some(handoff),
            }
        }
        None
    }

    /// Whether it has neither a hand-off nor the frames of an interpreter.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.nested.is_empty()
    }

    /// The frames of each interpreter that has been [described](crate::Session::describe_interpreter).
    pub fn interpreted(&self) -> impl Iterator<Item = Interpreted<'a>> {
        Records::new(self.nested).map_while(|record| match record {
            Ok(Record::Interpreted(interpreted)) => Some(interpreted),
            _ => None,
        })
    }
}

/// One record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Record<'a> {
    /// A sample.
    Sample(Sample<'a>),
    /// A sample that a probe took.
    Hit(Hit<'a>),
    /// A trace.
    Trace(Trace<'a>),
    /// In a hand-off: the registers.
    Handoff(Box<uapi::rust_unwind_handoff>),
    /// In a hand-off: executable memory.
    Mapping(uapi::rust_unwind_mapping),
    /// In a hand-off: a copy of the memory at an address.
    Memory(u64, &'a [u8]),
    /// In a hand-off: a return address that a uretprobe has replaced.
    Hijack(uapi::rust_unwind_hijack),
    /// A record of a type that a later module added.
    Unknown(u16),
    /// A sample of an event or a wait.
    Weighted(Weighted<'a>),
    /// The definition of an interpreter's code.
    Code(Code<'a>),
    /// In a trace: the frames of an interpreter.
    Interpreted(Interpreted<'a>),
    /// A sample of whoever ends a sleep.
    Waker(Waker<'a>),
    /// In a hand-off: kernel code waits for an [answer](crate::Session::answer) with this stack.
    Request(uapi::rust_unwind_request),
}

/// The records in a batch. They end at the first error.
#[derive(Clone, Debug)]
pub struct Records<'a>(&'a [u8]);

impl<'a> Records<'a> {
    /// The records in `bytes`, as a read returned them.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Only the traces, which is quicker. They end silently at the first error.
    #[inline]
    pub fn traces(self) -> impl Iterator<Item = Trace<'a>> {
        let mut bytes = self.0;
        std::iter::from_fn(move || loop {
            let (header, fixed, tail) = split_record(&mut bytes).ok()?;
            if u32::from(header.type_) == uapi::RUST_UNWIND_RECORD_TRACE {
                return Trace::new(fixed, tail).ok();
            }
        })
    }

    #[inline(always)]
    fn parse(&mut self) -> Result<Record<'a>> {
        let mut rest = std::mem::take(&mut self.0);
        let (header, fixed, tail) = split_record(&mut rest)?;
        let record = match header.type_.into() {
            uapi::RUST_UNWIND_RECORD_SAMPLE => {
                let fields: uapi::rust_unwind_sample = decode(fixed);
                let (kernel, cgroup) = split_array::<u64>(tail, fields.kernel_depth)?;
                let weight = fixed.get(size_of_val(&fields)..).and_then(|rest| rest.first_chunk());
                Record::Sample(Sample {
                    fields,
                    kernel,
                    cgroup,
                    length: weight.copied().map(u64::from_ne_bytes),
                })
            }
            uapi::RUST_UNWIND_RECORD_HIT => {
                let uapi::rust_unwind_hit { sample: fields, probe, flags, .. } = decode(fixed);
                let (kernel, values) = split_array::<u64>(tail, fields.kernel_depth)?;
                let not_reached = flags & uapi::RUST_UNWIND_HIT_NOT_REACHED != 0;
                let (sample, values) =
                    (Sample { fields, kernel, cgroup: &[], length: None }, Values(values));
                Record::Hit(Hit { sample, probe, not_reached, values })
            }
            uapi::RUST_UNWIND_RECORD_WEIGHTED => {
                let uapi::rust_unwind_weighted { sample: fields, weight, flags, event } =
                    decode(fixed);
                let (kernel, cgroup) = split_array::<u64>(tail, fields.kernel_depth)?;
                let later = fixed.get(size_of::<uapi::rust_unwind_weighted>()..);
                let wait = later.and_then(|later| later.first_chunk()).map(|&time| Wait {
                    runnable_from: u64::from_ne_bytes(time),
                    is_io: flags & uapi::RUST_UNWIND_WEIGHTED_IO != 0,
                    is_woken: flags & uapi::RUST_UNWIND_WEIGHTED_WOKEN != 0,
                });
                let is_wait = flags & uapi::RUST_UNWIND_WEIGHTED_WAIT != 0;
                Record::Weighted(Weighted {
                    event,
                    wait: wait.filter(|_| is_wait),
                    sample: Sample { fields, kernel, cgroup, length: None },
                    weight,
                    is_wait,
                    not_reached: flags & uapi::RUST_UNWIND_WEIGHTED_NOT_REACHED != 0,
                })
            }
            uapi::RUST_UNWIND_RECORD_WAKER => {
                let uapi::rust_unwind_waker { sample: fields, woken_tid, flags } = decode(fixed);
                let (kernel, _) = split_array::<u64>(tail, fields.kernel_depth)?;
                Record::Waker(Waker {
                    sample: Sample { fields, kernel, cgroup: &[], length: None },
                    woken_tid,
                    is_interrupt: flags & uapi::RUST_UNWIND_WAKER_INTERRUPT != 0,
                    not_reached: flags & uapi::RUST_UNWIND_WAKER_NOT_REACHED != 0,
                })
            }
            uapi::RUST_UNWIND_RECORD_TRACE => Record::Trace(Trace::new(fixed, tail)?),
            uapi::RUST_UNWIND_RECORD_CODE => {
                Record::Code(Code { fields: decode(fixed), values: Values(tail) })
            }
            uapi::RUST_UNWIND_RECORD_INTERPRETED => {
                Record::Interpreted(Interpreted::new(fixed, tail)?)
            }
            uapi::RUST_UNWIND_RECORD_HANDOFF => Record::Handoff(Box::new(decode(fixed))),
            uapi::RUST_UNWIND_RECORD_REQUEST => Record::Request(decode(fixed)),
            uapi::RUST_UNWIND_RECORD_MAPPING => Record::Mapping(decode(fixed)),
            uapi::RUST_UNWIND_RECORD_HIJACK => Record::Hijack(decode(fixed)),
            uapi::RUST_UNWIND_RECORD_MEMORY => {
                let uapi::rust_unwind_memory { address, length, .. } = decode(fixed);
                Record::Memory(address, tail.get(..length as usize).ok_or(Error::BadRecord)?)
            }
            _ => Record::Unknown(header.type_),
        };
        self.0 = rest;
        Ok(record)
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() {
            return None;
        }
        Some(self.parse())
    }
}
