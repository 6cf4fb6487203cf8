// SPDX-License-Identifier: GPL-2.0 OR MIT

//! /dev/rust_unwind and its ioctls, whose structures only this folder reads. Sleeping contexts only.

mod abi_checks;
mod argument;
mod objects;
mod ranges;
mod sampling;
mod serving;

use core::mem::offset_of;

use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};
use kernel::transmute::AsBytes;

use crate::arch::Native;
use crate::record::{Recorder, Stream};
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;
use crate::service::Server;
use crate::source::probe::Probing;
use crate::source::sampling::Sampling;
use crate::sys::misc_device::OpenFile;
use crate::sys::mm::AddressSpace;
use crate::sys::once::OnceBox;
use crate::sys::task::Thread;
use crate::sys::{self, charged, poll};
use crate::unwinder::{ranges::OwnedRanges, Unwinder};
use crate::{limits, uapi};
use argument::{reserved, user_slice, Argument};

/// One open of the device: a session.
#[pin_data(PinnedDrop)]
pub(crate) struct Device {
    #[pin]
    sampling: Mutex<Sampling>,
    #[pin]
    probing: Mutex<Option<Probing>>,
    #[pin]
    ranges: Mutex<OwnedRanges>,
    server: OnceBox<Arc<Server>>,
    opened_by_admin: bool,
    recorder: Arc<Recorder>,
}

impl OpenFile for Device {
    fn open() -> Result<Pin<KBox<Self>>> {
        let opened_by_admin = sys::is_admin();
        let device = try_pin_init!(Self {
            sampling <- new_mutex!(Sampling::default()),
            probing <- new_mutex!(None),
            ranges <- new_mutex!(OwnedRanges::new()),
            server: OnceBox::new(),
            recorder: Recorder::new(opened_by_admin)?,
            opened_by_admin,
        });
        KBox::try_pin_init(device, charged())
    }

    fn ioctl(&self, command: u32, argument: u64) -> Result {
        match self.dispatch(command, Argument(argument)) {
            // The CPUs' caches may be all that holds a table that was replaced.
            Err(error) if error == sys::errno!(EDQUOT) => {
                self.unwinder().release_stale_regions();
                self.dispatch(command, Argument(argument))
            }
            result => result,
        }
    }
}

impl Device {
    /// A call that is refused for lack of memory may be made again.
    #[inline(never)]
    fn dispatch(&self, command: u32, argument: Argument) -> Result {
        let current = current!();
        let space = &AddressSpace::of(current).ok_or(ESRCH)?.patient();
        match command {
            uapi::RUST_UNWIND_QUERY => argument.update(0, query),
            uapi::RUST_UNWIND_CONFIGURE => {
                argument.update(sampling::CONFIG_FLAGS, |request| self.configure(request))
            }
            uapi::RUST_UNWIND_REGISTER_RANGE => self.register_range(space, argument.read(0)?),
            uapi::RUST_UNWIND_UNREGISTER_RANGE => {
                let range: uapi::rust_unwind_range = argument.read(0)?;
                self.ranges.lock().unregister(space, Address(range.text))
            }
            uapi::RUST_UNWIND_DESCRIBE_RANGES => {
                self.require_admin()?;
                self.describe_ranges(argument.read(0)?)
            }
            uapi::RUST_UNWIND_FIND_OBJECT => argument.update(0, |at| self.find_object(space, at)),
            uapi::RUST_UNWIND_OPEN_OBJECT => {
                self.require_admin()?;
                self.open_object(argument)
            }
            uapi::RUST_UNWIND_RETIRE_OBJECTS => {
                self.require_admin()?;
                argument.update(0, |request| self.retire_objects(request))
            }
            uapi::RUST_UNWIND_FORGET_OBJECT => {
                self.require_admin()?;
                self.forget_object(argument.read(0)?)
            }
            uapi::RUST_UNWIND_REGISTER_SECTION => self.register_section(argument.read(0)?),
            uapi::RUST_UNWIND_UNREGISTER_SECTION => self.unregister_section(argument.read(0)?),
            uapi::RUST_UNWIND_UPLOAD_TABLE => self.upload_table(argument.read(0)?),
            uapi::RUST_UNWIND_DESCRIBE_INTERPRETER => {
                self.require_admin()?;
                self.describe_interpreter(argument.read(uapi::RUST_UNWIND_INTERPRETER_V8)?)
            }
            uapi::RUST_UNWIND_UNWIND_SELF => {
                argument.update(0, |request| self.unwind_self(space, request))
            }
            uapi::RUST_UNWIND_UNWIND_THREAD => {
                argument.update(0, |request| self.unwind_thread(request))
            }
            uapi::RUST_UNWIND_START => self.start(argument),
            uapi::RUST_UNWIND_START_EVENT => self.start_event(argument),
            uapi::RUST_UNWIND_START_WAITS => self.start_waits(argument),
            uapi::RUST_UNWIND_SWEEP_WAITS => {
                argument.update(uapi::RUST_UNWIND_SWEEP_LAST, |request| self.sweep_waits(request))
            }
            uapi::RUST_UNWIND_FILTER => self.filter(argument),
            uapi::RUST_UNWIND_WATCH => self.watch(argument),
            uapi::RUST_UNWIND_ATTACH => self.attach(space, argument),
            uapi::RUST_UNWIND_SERVE => {
                argument.read::<uapi::rust_unwind_serve>(0)?;
                self.serve(space)
            }
            uapi::RUST_UNWIND_ANSWER => self.answer(argument.read(0)?),
            uapi::RUST_UNWIND_STOP => {
                argument.read::<uapi::rust_unwind_stop>(0)?;
                self.stop();
                Ok(())
            }
            uapi::RUST_UNWIND_READ => {
                argument.update(uapi::RUST_UNWIND_READ_UNHURRIED, |request| self.read(request))
            }
            uapi::RUST_UNWIND_POLL => argument.update(0, |request: &mut uapi::rust_unwind_poll| {
                self.require_admin()?;
                request.time = poll::until_readable(request.fd as u32, request.timeout_ms)?;
                Ok(())
            }),
            uapi::RUST_UNWIND_COUNTERS => {
                let first_size = offset_of!(uapi::rust_unwind_counters, wait_time_lost);
                let (mut counters, size) = argument.read_grown(first_size, 0)?;
                self.count(&mut counters);
                argument.write(&counters, size)
            }
            _ => Err(ENOTTY),
        }
    }
}

#[pinned_drop]
impl PinnedDrop for Device {
    fn drop(self: Pin<&mut Self>) {
        self.stop();
        Recorder::close(&self.recorder);
        if let Some(server) = self.server.get() {
            server.close();
        }
    }
}

impl Device {
    fn unwinder(&self) -> &Unwinder {
        &self.recorder.unwinder
    }

    /// Both the opener and the caller must be privileged, so a passed descriptor gains nothing.
    fn require_admin(&self) -> Result {
        if self.opened_by_admin && sys::is_admin() {
            Ok(())
        } else {
            Err(EPERM)
        }
    }

    fn open_stream(&self) -> Result<&Stream> {
        self.require_admin()?;
        // Lockdown is never lifted, and each refusal is logged, so one is enough.
        if self.recorder.shows_kernel() && sys::is_locked_down() {
            self.recorder.hide_kernel();
        }
        self.recorder.open_stream()
    }

    fn stop(&self) {
        if let Some(server) = self.server.get() {
            Server::stop(server);
        }
        *self.sampling.lock() = Sampling::default();
        let mut probing = self.probing.lock();
        self.recorder.counters.count_lost(probing.take().map_or(0, |probing| probing.missed()));
        drop(probing);
        if let Some(stream) = self.recorder.stream() {
            stream.ring.interrupt();
        }
    }

    fn read(&self, request: &mut uapi::rust_unwind_read) -> Result {
        let ring = &self.open_stream()?.ring;
        let is_unhurried = request.flags & uapi::RUST_UNWIND_READ_UNHURRIED != 0;
        ring.wait(request.timeout_ms, is_unhurried, || {
            self.unwinder().objects.enlarge_crowded_cache();
            if let Some(mut sampling) = self.sampling.try_lock() {
                sampling.follow_hotplug();
            }
            if let Some(mut probing) = self.probing.try_lock() {
                probing.iter_mut().for_each(Probing::follow_hotplug);
            }
        })?;
        let (length, next_size) =
            ring.read(user_slice(request.buffer, request.capacity as usize).writer())?;
        (request.length, request.next_size) = (length, next_size.unwrap_or(0));
        Ok(())
    }

    /// `walks_pending` is read first, so that the other counts include every walk that it does not.
    fn count(&self, out: &mut uapi::rust_unwind_counters) {
        let (recorder, probing) = (&self.recorder, self.probing.lock());
        let (counters, walkers) = (&recorder.counters, &self.unwinder().walkers);
        let (stream, missed) = (recorder.stream(), probing.as_ref().map_or(0, Probing::missed));
        let waiting = stream.map_or(0, |stream| stream.pending.waiting()) as u64;
        out.walks_pending = waiting.saturating_add(recorder.requests.get());
        out.samples_lost = counters.samples_lost.get().saturating_add(missed);
        out.samples = counters.cpus.sum(|cpu| cpu.samples.get()).saturating_add(missed);
        out.walks_complete = walkers.sum(|cpu| cpu.complete.get());
        out.walks = walkers.sum(|cpu| cpu.walks.get());
        out.cache_misses = walkers.sum(|cpu| cpu.cache_misses.get());
        out.frames = walkers.sum(|cpu| cpu.frames.get());
        out.handoffs = stream.map_or(0, |stream| stream.handoffs.get());
        out.handoffs_lost = stream.map_or(0, |stream| stream.handoffs_lost.get());
        (out.objects, out.table_bytes) = self.unwinder().objects.totals();
        out.wait_time_lost = counters.wait_time_lost.get();
        out.periods_missed = counters.cpus.sum(|cpu| cpu.periods_missed.get());
        out.traces_lost = stream.map_or(0, |stream| stream.traces_lost.get());
        out.throttles = counters.throttles.get();
        out.programs_unsampled = counters.programs_unsampled.get();
        out.samples_merged = counters.cpus.sum(|cpu| cpu.samples_merged.get());
    }

    fn unwind_self(
        &self,
        space: &AddressSpace<'_>,
        request: &mut uapi::rust_unwind_self,
    ) -> Result {
        reserved(request.reserved)?;
        self.unwinder().objects.enlarge_crowded_cache();
        let depth = request.capacity.min(limits::MAX_DEPTH);
        let mut written = Ok(());
        self.unwinder().walk(Thread(current!()), space, depth, |walk, _, _| {
            request.depth = walk.frames.len() as u32;
            request.end = walk.end;
            let bytes = AsBytes::as_bytes(walk.frames);
            written = user_slice(request.frames, bytes.len()).writer().write_slice(bytes);
            None
        })?;
        written
    }
}

fn query(info: &mut uapi::rust_unwind_info) -> Result {
    info.abi_version = uapi::RUST_UNWIND_ABI_VERSION;
    info.sframe_abi = Native::ABI as u32;
    let kernel_probes =
        uapi::RUST_UNWIND_FEATURE_KERNEL_PROBES | uapi::RUST_UNWIND_FEATURE_USER_READS;
    let cgroups = uapi::RUST_UNWIND_FEATURE_CGROUP_FILTER | uapi::RUST_UNWIND_FEATURE_CGROUP_PATHS;
    info.features = u64::from(
        uapi::RUST_UNWIND_FEATURE_IN_PLACE
            | uapi::RUST_UNWIND_FEATURE_TABLES
            | uapi::RUST_UNWIND_FEATURE_SAMPLING
            | uapi::RUST_UNWIND_FEATURE_EVENTS
            | uapi::RUST_UNWIND_FEATURE_EVENT_IDS
            | uapi::RUST_UNWIND_FEATURE_MERGED_SAMPLES
            | uapi::RUST_UNWIND_FEATURE_SHARED_FRAMES
            | uapi::RUST_UNWIND_FEATURE_WAITS
            | uapi::RUST_UNWIND_FEATURE_WAIT_REASONS
            | uapi::RUST_UNWIND_FEATURE_RAW_EVENTS
            | uapi::RUST_UNWIND_FEATURE_PROBE_STORE
            | if cfg!(CONFIG_EVENT_TRACING) { uapi::RUST_UNWIND_FEATURE_TRACEPOINTS } else { 0 }
            | uapi::RUST_UNWIND_FEATURE_POLL
            | uapi::RUST_UNWIND_FEATURE_DESCRIBE_RANGES
            | uapi::RUST_UNWIND_FEATURE_INTERPRETERS
            | if cfg!(CONFIG_CGROUPS) { cgroups } else { 0 }
            | uapi::RUST_UNWIND_FEATURE_SERVE
            | uapi::RUST_UNWIND_FEATURE_UNHURRIED_READS
            | uapi::RUST_UNWIND_FEATURE_RETIRE_OBJECTS
            | uapi::RUST_UNWIND_FEATURE_HANDOFF
            | uapi::RUST_UNWIND_FEATURE_UNWIND_THREAD
            | if cfg!(CONFIG_UPROBES) { uapi::RUST_UNWIND_FEATURE_USER_PROBES } else { 0 }
            | if cfg!(CONFIG_KRETPROBES) { kernel_probes } else { 0 },
    );
    info.max_depth = limits::MAX_DEPTH;
    info.max_frequency = limits::MAX_FREQUENCY;
    info.max_ring_size = limits::MAX_RING_SIZE;
    info.max_section_size = limits::MAX_SECTION_SIZE;
    Ok(())
}
