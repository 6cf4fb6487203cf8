// SPDX-License-Identifier: GPL-2.0 OR MIT

//! /dev/rust_unwind and its ioctls. Sleeping contexts only.

use core::mem::offset_of;
use core::sync::atomic::Ordering::SeqCst;

use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};

use crate::arch::Native;
use crate::argument::{reserved, user_slice, Argument};
use crate::record::filter::Filter;
use crate::record::{Recorder, Stream};
use crate::request::{self, EVENT_FLAGS, START_FLAGS};
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;
use crate::source::probe::{Probing, PROBE_FLAGS};
use crate::source::remote;
use crate::source::sampling::Sampling;
use crate::source::scope::Target;
use crate::sys::misc_device::OpenFile;
use crate::sys::mm::AddressSpace;
use crate::sys::perf::{self, Access};
use crate::sys::task::{self, Thread};
use crate::sys::user_memory::UserMemory;
use crate::sys::{self, charged, plain, poll};
use crate::tables::ObjectSection;
use crate::{limits, ranges, uapi};

/// One open of the device: a session.
#[pin_data(PinnedDrop)]
pub(crate) struct Device {
    #[pin]
    sampling: Mutex<Sampling>,
    #[pin]
    probing: Mutex<Option<Probing>>,
    #[pin]
    ranges: Mutex<ranges::Owner>,
    opened_by_admin: bool,
    recorder: Arc<Recorder>,
}

impl OpenFile for Device {
    fn open() -> Result<Pin<KBox<Self>>> {
        let opened_by_admin = sys::is_admin();
        let device = try_pin_init!(Self {
            sampling <- new_mutex!(Sampling::default()),
            probing <- new_mutex!(None),
            ranges <- new_mutex!(ranges::Owner::new()),
            recorder: Recorder::new(opened_by_admin)?,
            opened_by_admin,
        });
        KBox::try_pin_init(device, charged())
    }

    fn ioctl(&self, command: u32, argument: u64) -> Result {
        self.serve(command, Argument(argument))
    }
}

#[pinned_drop]
impl PinnedDrop for Device {
    fn drop(self: Pin<&mut Self>) {
        self.stop();
        self.recorder.close();
    }
}

impl Device {
    fn serve(&self, command: u32, argument: Argument) -> Result {
        let (recorder, unwinder) = (&self.recorder, &self.recorder.unwinder);
        let current = current!();
        let space = &AddressSpace::of(current).ok_or(ESRCH)?.patient();
        match command {
            uapi::RUST_UNWIND_QUERY => argument.update(0, query),
            uapi::RUST_UNWIND_CONFIGURE => argument.update(
                uapi::RUST_UNWIND_CONFIG_NO_HANDOFF,
                |config: &mut uapi::rust_unwind_config| {
                    reserved(config.reserved)?;
                    recorder.configure(|old| request::config(config, old))
                },
            ),
            uapi::RUST_UNWIND_REGISTER_RANGE => {
                let range = ranges::Checked::new(&unwinder.budget, space, &argument.read(0)?)?;
                self.ranges.lock().register(range)
            }
            uapi::RUST_UNWIND_UNREGISTER_RANGE => {
                let range: uapi::rust_unwind_range = argument.read(0)?;
                self.ranges.lock().unregister(space, Address(range.text))
            }
            uapi::RUST_UNWIND_FIND_OBJECT => argument.update(0, |it| self.find_object(space, it)),
            uapi::RUST_UNWIND_OPEN_OBJECT => {
                self.require_admin()?;
                unwinder.objects.open(argument)
            }
            uapi::RUST_UNWIND_RETIRE_OBJECTS => {
                self.require_admin()?;
                argument.update(0, |request| unwinder.objects.retire(request, &unwinder.walkers))
            }
            uapi::RUST_UNWIND_FORGET_OBJECT => {
                self.require_admin()?;
                unwinder.objects.forget(&argument.read(0)?)
            }
            uapi::RUST_UNWIND_REGISTER_SECTION => self.register_section(&argument.read(0)?),
            uapi::RUST_UNWIND_UNREGISTER_SECTION => {
                let section: uapi::rust_unwind_section = argument.read(0)?;
                unwinder
                    .objects
                    .change(section.object, |it| it.in_place.take().map(drop).ok_or(ENOENT))
            }
            uapi::RUST_UNWIND_UPLOAD_TABLE => self.upload_table(&argument.read(0)?),
            uapi::RUST_UNWIND_UNWIND_SELF => argument.update(0, |it| self.unwind_self(space, it)),
            uapi::RUST_UNWIND_UNWIND_THREAD => {
                argument.update(0, |thread: &mut uapi::rust_unwind_thread| {
                    reserved(thread.reserved)?;
                    self.require_admin()?;
                    let task = task::find(thread.tid)?;
                    self.open_source()?;
                    thread.cookie = remote::request(recorder, task)?;
                    Ok(())
                })
            }
            uapi::RUST_UNWIND_START => {
                self.start(&request::cpu_clock(&argument.read(START_FLAGS)?), false)
            }
            uapi::RUST_UNWIND_START_EVENT => {
                self.start(&argument.read(START_FLAGS | EVENT_FLAGS)?, true)
            }
            uapi::RUST_UNWIND_START_WAITS => {
                let target = self.traced_target(&argument.read(START_FLAGS)?)?;
                self.sampling.lock().start_waits(recorder, &target)
            }
            uapi::RUST_UNWIND_SWEEP_WAITS => argument.update(
                uapi::RUST_UNWIND_SWEEP_LAST,
                |sweep: &mut uapi::rust_unwind_sweep| {
                    self.require_admin()?;
                    reserved(sweep.reserved)?;
                    let is_last = sweep.flags & uapi::RUST_UNWIND_SWEEP_LAST != 0;
                    sweep.remaining = self.sampling.lock().sweep(is_last)?;
                    Ok(())
                },
            ),
            uapi::RUST_UNWIND_FILTER => {
                self.filter(&argument.read(uapi::RUST_UNWIND_FILTER_CGROUP)?)
            }
            uapi::RUST_UNWIND_WATCH => {
                let target = self.traced_target(&argument.read(START_FLAGS)?)?;
                self.with_probing(|probing| probing.watch(recorder, &target))
            }
            uapi::RUST_UNWIND_ATTACH => {
                let probe: uapi::rust_unwind_probe = argument.read(PROBE_FLAGS)?;
                self.open_source()?;
                if probe.flags & uapi::RUST_UNWIND_PROBE_KERNEL != 0 {
                    perf::allow(Access::Kernel)?;
                }
                self.with_probing(|probing| probing.attach(recorder, space, &probe))
            }
            uapi::RUST_UNWIND_STOP => {
                argument.read::<uapi::rust_unwind_stop>(0).map(|_| self.stop())
            }
            uapi::RUST_UNWIND_READ => argument.update(0, |read| {
                self.open_stream()?.ring.read(read, || {
                    if let Some(mut sampling) = self.sampling.try_lock() {
                        sampling.follow_hotplug();
                    }
                })
            }),
            uapi::RUST_UNWIND_POLL => argument.update(0, |request: &mut uapi::rust_unwind_poll| {
                self.require_admin()?;
                request.time = poll::until_readable(request.fd as u32, request.timeout_ms)?;
                Ok(())
            }),
            uapi::RUST_UNWIND_COUNTERS => {
                let first_size = offset_of!(uapi::rust_unwind_counters, wait_time_lost);
                argument.update_grown(first_size, 0, |counters| {
                    self.count(counters);
                    Ok(())
                })
            }
            _ => Err(ENOTTY),
        }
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

    /// Prepares for a call that takes samples.
    fn open_source(&self) -> Result {
        self.open_stream()?;
        if self.recorder.shows_kernel() && perf::allow(Access::Kernel).is_err() {
            self.recorder.hide_kernel();
        }
        Ok(())
    }

    fn permitted_target(&self, flags: u32, tid: u32) -> Result<Target> {
        self.require_admin()?;
        let target = request::target(flags, tid)?;
        if let Target::Everything = target {
            perf::allow(Access::AllCpus)?;
        }
        self.open_source()?;
        Ok(target)
    }

    fn traced_target(&self, watch: &uapi::rust_unwind_watch) -> Result<Target> {
        self.require_admin()?;
        reserved(watch.reserved)?;
        perf::allow(Access::Tracing)?;
        self.permitted_target(watch.flags, watch.tid)
    }

    fn start(&self, event: &uapi::rust_unwind_event, is_weighted: bool) -> Result {
        self.require_admin()?;
        let mut sampling = self.sampling.lock();
        let is_weighted = is_weighted || self.recorder.filter.get().is_some();
        let trigger = request::trigger(event, is_weighted)?;
        let target = self.permitted_target(event.flags, event.tid)?;
        let weighted_event = is_weighted.then_some((event.type_, event.config));
        sampling.start(&self.recorder, trigger, weighted_event, &target)
    }

    fn filter(&self, request: &uapi::rust_unwind_filter) -> Result {
        self.require_admin()?;
        let filter = Filter::new(request)?;
        let sampling = self.sampling.lock();
        if !sampling.is_idle() {
            return Err(EBUSY);
        }
        self.recorder.filter.set(filter)
    }

    fn stop(&self) {
        *self.sampling.lock() = Sampling::default();
        let mut probing = self.probing.lock();
        self.recorder.counters().count_lost(probing.take().map_or(0, |probing| probing.missed()));
        drop(probing);
        if let Some(stream) = self.recorder.stream() {
            stream.ring.interrupt();
        }
    }

    fn with_probing(&self, change: impl FnOnce(&mut Probing) -> Result) -> Result {
        match &mut *self.probing.lock() {
            Some(probing) => change(probing),
            none => change(none.insert(Probing::new()?)),
        }
    }

    fn count(&self, out: &mut uapi::rust_unwind_counters) {
        let (recorder, probing) = (&self.recorder, self.probing.lock());
        let (counters, missed) = (recorder.counters(), probing.as_ref().map_or(0, Probing::missed));
        let waiting = recorder.stream().map_or(0, |stream| stream.pending.waiting()) as u64;
        out.walks_pending = waiting.saturating_add(recorder.requests.load(SeqCst).into());
        out.samples_lost = counters.samples_lost.get().saturating_add(missed);
        out.samples = counters.samples.get().saturating_add(missed);
        out.walks_complete = counters.walks_complete.get();
        out.walks = counters.walks.get();
        out.cache_misses = counters.cache_misses.get();
        out.frames = counters.frames.get();
        out.handoffs = counters.handoffs.get();
        out.handoffs_lost = counters.handoffs_lost.get();
        (out.objects, out.table_bytes) = recorder.unwinder.objects.totals();
        out.wait_time_lost = counters.wait_time_lost.get();
        out.periods_missed = counters.periods_missed.get();
        out.traces_lost = recorder.stream().map_or(0, |stream| stream.traces_lost.get());
        out.throttles = counters.throttles.get();
        out.programs_unsampled = counters.programs_unsampled.get();
    }

    fn find_object(&self, space: &AddressSpace<'_>, at: &mut uapi::rust_unwind_location) -> Result {
        reserved(at.reserved)?;
        let vma = space.vma(Address(at.address)).ok_or(EFAULT)?;
        at.object =
            self.recorder.unwinder.objects.meet(&vma, &UserMemory::new(space))?.ok_or(ENOENT)?.id;
        at.file_offset = at.address.wrapping_sub(vma.file_base().0);
        Ok(())
    }

    fn register_section(&self, request: &uapi::rust_unwind_section) -> Result {
        let section =
            Arc::new(ObjectSection::in_place(&self.recorder.unwinder.budget, request)?, charged())?;
        self.recorder.unwinder.objects.change(request.object, |sections| {
            sections.in_place.replace(section).map_or(Ok(()), |_| Err(EEXIST))
        })
    }

    fn upload_table(&self, request: &uapi::rust_unwind_section) -> Result {
        let table =
            Arc::new(ObjectSection::uploaded(&self.recorder.unwinder.budget, request)?, charged())?;
        self.recorder.unwinder.objects.change(request.object, |sections| {
            sections.table = Some(table);
            Ok(())
        })
    }

    fn unwind_self(
        &self,
        space: &AddressSpace<'_>,
        request: &mut uapi::rust_unwind_self,
    ) -> Result {
        reserved(request.reserved)?;
        let (unwinder, depth) = (&self.recorder.unwinder, request.capacity.min(limits::MAX_DEPTH));
        unwinder.walkers.walk(unwinder, Thread(current!()), space, depth, |walk| {
            request.depth = walk.frames.len() as u32;
            request.end = walk.end;
            let bytes = plain::bytes(walk.frames.as_flattened());
            user_slice(request.frames, bytes.len()).writer().write_slice(bytes)
        })?
    }
}

fn query(info: &mut uapi::rust_unwind_info) -> Result {
    info.abi_version = uapi::RUST_UNWIND_ABI_VERSION;
    info.sframe_abi = Native::ABI as u32;
    let kernel_probes =
        uapi::RUST_UNWIND_FEATURE_KERNEL_PROBES | uapi::RUST_UNWIND_FEATURE_USER_READS;
    info.features = u64::from(
        uapi::RUST_UNWIND_FEATURE_IN_PLACE
            | uapi::RUST_UNWIND_FEATURE_TABLES
            | uapi::RUST_UNWIND_FEATURE_SAMPLING
            | uapi::RUST_UNWIND_FEATURE_EVENTS
            | uapi::RUST_UNWIND_FEATURE_WAITS
            | uapi::RUST_UNWIND_FEATURE_POLL
            | if cfg!(CONFIG_CGROUPS) { uapi::RUST_UNWIND_FEATURE_CGROUP_FILTER } else { 0 }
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
