// SPDX-License-Identifier: GPL-2.0 OR MIT

//! /dev/rust_unwind and its ioctls. Sleeping contexts only.

use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};

use crate::arch::Native;
use crate::argument::{reserved, user_slice, Argument};
use crate::event::EVENT_FLAGS;
use crate::probing::{Probing, PROBE_FLAGS};
use crate::sampling::{self, Sampling, START_FLAGS};
use crate::session::Session;
use crate::sys::misc_device::OpenFile;
use crate::sys::mm::AddressSpace;
use crate::sys::task::Thread;
use crate::sys::user_memory::UserMemory;
use crate::sys::{charged, plain};
use crate::tables::ObjectSection;
use crate::unwind::address::Address;
use crate::unwind::arch::Arch;
use crate::{limits, ranges, remote, uapi};

/// One open of the device.
#[pin_data(PinnedDrop)]
pub(crate) struct Device {
    #[pin]
    sampling: Mutex<Sampling>,
    #[pin]
    probing: Mutex<Option<Probing>>,
    #[pin]
    ranges: Mutex<ranges::Owner>,
    session: Arc<Session>,
}

impl OpenFile for Device {
    fn open() -> Result<Pin<KBox<Self>>> {
        let device = try_pin_init!(Self {
            sampling <- new_mutex!(Sampling::default()),
            probing <- new_mutex!(None),
            ranges <- new_mutex!(ranges::Owner::new()),
            session: Session::new()?,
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
        self.session.close();
    }
}

impl Device {
    fn serve(&self, command: u32, argument: Argument) -> Result {
        let session = &self.session;
        let current = current!();
        let space = &AddressSpace::of(current).ok_or(ESRCH)?.patient();
        match command {
            uapi::RUST_UNWIND_QUERY => argument.update(0, query),
            uapi::RUST_UNWIND_CONFIGURE => argument.update(
                uapi::RUST_UNWIND_CONFIG_NO_HANDOFF,
                |config: &mut uapi::rust_unwind_config| {
                    reserved(config.reserved)?;
                    session.configure(config)
                },
            ),
            uapi::RUST_UNWIND_REGISTER_RANGE => {
                let range = ranges::Checked::new(&session.budget, space, &argument.read(0)?)?;
                self.ranges.lock().register(range)
            }
            uapi::RUST_UNWIND_UNREGISTER_RANGE => {
                let range: uapi::rust_unwind_range = argument.read(0)?;
                self.ranges.lock().unregister(space, Address(range.text))
            }
            uapi::RUST_UNWIND_FIND_OBJECT => argument.update(0, |it| self.find_object(space, it)),
            uapi::RUST_UNWIND_OPEN_OBJECT => {
                session.require_admin()?;
                session.objects.open(argument)
            }
            uapi::RUST_UNWIND_RETIRE_OBJECTS => {
                session.require_admin()?;
                argument.update(0, |request| session.objects.retire(request, &session.walkers))
            }
            uapi::RUST_UNWIND_FORGET_OBJECT => {
                session.require_admin()?;
                session.objects.forget(&argument.read(0)?)
            }
            uapi::RUST_UNWIND_REGISTER_SECTION => self.register_section(&argument.read(0)?),
            uapi::RUST_UNWIND_UNREGISTER_SECTION => {
                let section: uapi::rust_unwind_section = argument.read(0)?;
                session
                    .objects
                    .change(section.object, |it| it.in_place.take().map(drop).ok_or(ENOENT))
            }
            uapi::RUST_UNWIND_UPLOAD_TABLE => self.upload_table(&argument.read(0)?),
            uapi::RUST_UNWIND_UNWIND_SELF => argument.update(0, |it| self.unwind_self(space, it)),
            uapi::RUST_UNWIND_UNWIND_THREAD => {
                argument.update(0, |thread: &mut uapi::rust_unwind_thread| {
                    reserved(thread.reserved)?;
                    thread.cookie = remote::request(session, thread.tid)?;
                    Ok(())
                })
            }
            uapi::RUST_UNWIND_START => {
                let start = argument.read(START_FLAGS)?;
                self.sampling.lock().start(session, &start)
            }
            uapi::RUST_UNWIND_STOP => {
                argument.read::<uapi::rust_unwind_stop>(0).map(|_| self.stop())
            }
            uapi::RUST_UNWIND_READ => {
                argument.update(0, |it| session.open_stream()?.queue.read(it))
            }
            uapi::RUST_UNWIND_COUNTERS => argument.update(0, |counters| {
                let probing = self.probing.lock();
                session.report(probing.as_ref().map_or(0, Probing::missed), counters);
                Ok(())
            }),
            uapi::RUST_UNWIND_WATCH => {
                let watch = argument.read(START_FLAGS)?;
                self.with_probing(space, |probing| probing.watch(&watch))
            }
            uapi::RUST_UNWIND_ATTACH => {
                let probe = argument.read(PROBE_FLAGS)?;
                self.with_probing(space, |probing| probing.attach(session, space, &probe))
            }
            uapi::RUST_UNWIND_FILTER => {
                let filter = argument.read(uapi::RUST_UNWIND_FILTER_CGROUP)?;
                self.sampling.lock().filter(session, &filter)
            }
            uapi::RUST_UNWIND_START_EVENT => {
                let event = argument.read(START_FLAGS | EVENT_FLAGS)?;
                self.sampling.lock().start_event(session, &event)
            }
            uapi::RUST_UNWIND_START_WAITS => {
                let watch = argument.read(START_FLAGS)?;
                self.sampling.lock().start_waits(session, &watch)
            }
            uapi::RUST_UNWIND_SWEEP_WAITS => argument
                .update(uapi::RUST_UNWIND_SWEEP_LAST, |it| self.sampling.lock().sweep(session, it)),
            _ => Err(ENOTTY),
        }
    }

    fn stop(&self) {
        *self.sampling.lock() = Sampling::default();
        let mut probing = self.probing.lock();
        self.session.counters.count_lost(probing.take().map_or(0, |it| it.missed()));
        drop(probing);
        if let Some(stream) = self.session.stream() {
            stream.queue.interrupt();
        }
    }

    fn with_probing(
        &self,
        space: &AddressSpace<'_>,
        change: impl FnOnce(&mut Probing) -> Result,
    ) -> Result {
        self.session.open_stream()?;
        match &mut *self.probing.lock() {
            Some(probing) => change(probing),
            none => change(none.insert(Probing::new(space)?)),
        }
    }

    fn find_object(&self, space: &AddressSpace<'_>, at: &mut uapi::rust_unwind_location) -> Result {
        reserved(at.reserved)?;
        let vma = space.vma(Address(at.address)).ok_or(EFAULT)?;
        at.object = self.session.objects.meet(&vma, &UserMemory::new(space))?.ok_or(ENOENT)?.id;
        at.file_offset = at.address.wrapping_sub(vma.file_base().0);
        Ok(())
    }

    fn register_section(&self, request: &uapi::rust_unwind_section) -> Result {
        let section = Arc::new(ObjectSection::in_place(&self.session.budget, request)?, charged())?;
        self.session.objects.change(request.object, |sections| {
            sections.in_place.replace(section).map_or(Ok(()), |_| Err(EEXIST))
        })
    }

    fn upload_table(&self, request: &uapi::rust_unwind_section) -> Result {
        let table = Arc::new(ObjectSection::uploaded(&self.session.budget, request)?, charged())?;
        self.session.objects.change(request.object, |sections| {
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
        let (session, depth) = (&self.session, request.capacity.min(limits::MAX_DEPTH));
        session.walkers.walk(session, Thread(current!()), space, depth, |walk| {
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
            | uapi::RUST_UNWIND_FEATURE_RETIRE_OBJECTS
            | sampling::FEATURES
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
