// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Attaching a session's probes, and choosing whose hits count. Sleeping contexts only, unless a
//! method says otherwise.

use core::num::NonZeroU32;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};

use crate::argument::{reserved, user_slice};
use crate::budget::Charge;
use crate::hit::{Kind, Probe};
use crate::sampling::reach_of;
use crate::session::Session;
use crate::sys::errno;
use crate::sys::mm::{AddressSpace, Pinned};
use crate::sys::perf::{Event, Mark, Timers};
use crate::sys::probe::{Place, Probes};
use crate::sys::task::{self, Thread};
use crate::sys::{self, charged, plain};
use crate::unwind::address::{Address, FileOffset};
use crate::unwind::fetch::{self, Invalid, Operation, Step};
use crate::{arch, limits, uapi};

pub(crate) const PROBE_FLAGS: u32 = uapi::RUST_UNWIND_PROBE_KERNEL | uapi::RUST_UNWIND_PROBE_RETURN;

/// The threads whose hits count.
#[pin_data]
pub(crate) struct Scope {
    /// What the watched threads carry. perf hands it down to their children.
    mark: Mark,
    everything: AtomicBool,
    /// The tool's own hits would cause more of them, without end.
    tool: Pinned,
    /// The address space that is attaching a uprobe. It gets the breakpoint too, because the kernel
    /// reports an instruction that it cannot probe only when it first places one.
    attaching: AtomicUsize,
    /// Taken once for each uprobe that is attached.
    #[pin]
    census: Mutex<Option<Census>>,
}

impl Scope {
    /// Any context.
    pub(crate) fn has_current(&self) -> bool {
        match self.everything.load(Relaxed) {
            true => AddressSpace::of(current!()).is_none_or(|space| space.id() != self.tool.id()),
            false => self.mark.is_active_on(Thread(current!())),
        }
    }

    /// It may say yes wrongly: the first hit then takes the breakpoint away. Sleeps.
    pub(crate) fn has_space(&self, id: usize) -> bool {
        let (attaching, current) = (self.attaching.load(Relaxed), current!());
        if id == attaching {
            return true;
        }
        if self.everything.load(Relaxed) {
            return id != self.tool.id();
        }
        match AddressSpace::of(current) {
            Some(own) if own.id() == id => self.mark.is_active_in(&own),
            // The kernel asks about each process that maps the file, and lets none fork meanwhile.
            Some(own) if own.id() == attaching => {
                self.census.lock().get_or_insert_with(|| Census::take(self.mark)).may_have(id)
            }
            _ => Census::take(self.mark).may_have(id),
        }
    }
}

/// The address spaces that have a watched thread, at one moment.
struct Census {
    ids: [u64; 64],
    is_whole: bool,
}

impl Census {
    fn take(mark: Mark) -> Self {
        let mut ids = [0; 64];
        Self { is_whole: mark.spaces(&mut ids).is_some(), ids }
    }

    fn may_have(&self, id: usize) -> bool {
        !self.is_whole || self.ids.contains(&(id as u64))
    }
}

/// A session's probes. Dropping it detaches them.
pub(crate) struct Probing {
    probes: Probes<Probe>,
    /// After the probes, which look for their mark.
    watched: Timers<()>,
    scope: Arc<Scope>,
}

impl Probing {
    /// `tool` is the caller's address space.
    pub(crate) fn new(tool: &AddressSpace<'_>) -> Result<Self> {
        let watched = Timers::new(())?;
        let mark = watched.mark();
        let scope = pin_init!(Scope {
            mark,
            everything: AtomicBool::new(false),
            tool: tool.pin(),
            attaching: AtomicUsize::new(0),
            census <- new_mutex!(None),
        });
        Ok(Self { scope: Arc::pin_init(scope, charged())?, probes: Probes::new(), watched })
    }

    /// The hits for which the kernel could not run a handler.
    pub(crate) fn missed(&self) -> u64 {
        self.probes.missed()
    }

    /// WATCH.
    pub(crate) fn watch(&mut self, request: &uapi::rust_unwind_watch) -> Result {
        reserved(request.reserved)?;
        let reach = reach_of(request.flags, request.tid)?;
        // Breakpoints are placed when a probe is attached, or a file is mapped, and never later.
        if self.probes.user_count() > 0 && !reach.is_some_and(|it| it.on_exec) {
            return Err(EBUSY);
        }
        match reach {
            Some(reach) => {
                self.watched.add_thread(Thread(&*task::find(request.tid)?), Event::NONE, reach)
            }
            None => (!self.scope.everything.swap(true, Relaxed)).then_some(()).ok_or(EEXIST),
        }
    }

    /// ATTACH.
    pub(crate) fn attach(
        &mut self,
        session: &Arc<Session>,
        space: &AddressSpace<'_>,
        request: &uapi::rust_unwind_probe,
    ) -> Result {
        const KERNEL_RETURN: u32 = PROBE_FLAGS;
        let address = Address(request.address);
        let (kind, place) = match request.flags {
            0 => (Kind::User, place_in_file(space, address)?),
            uapi::RUST_UNWIND_PROBE_KERNEL => (Kind::Kernel, Place::Kernel(address)),
            KERNEL_RETURN => {
                let calls = sys::cpu_limit().saturating_add(limits::ACTIVE_CALLS);
                let calls = NonZeroU32::new(calls).ok_or(EINVAL)?;
                (Kind::KernelReturn, Place::KernelReturn(address, calls))
            }
            _ => return Err(EINVAL),
        };
        let is_full = match kind {
            Kind::User => self.probes.user_count() >= limits::MAX_USER_PROBES,
            _ => self.probes.kernel_count() >= limits::MAX_KERNEL_PROBES,
        };
        if is_full {
            return Err(ENOSPC);
        }
        let (session, scope) = (session.clone(), self.scope.clone());
        let steps = steps(request, kind)?;
        let size = size_of_val(steps.as_slice()).saturating_add(size_of::<Probe>());
        let _charge = Charge::for_request(&session.budget, size)?;
        let probe = Probe { id: request.id, kind, steps, _charge, scope, session };
        *self.scope.census.lock() = None;
        self.scope.attaching.store(space.id(), Relaxed);
        let attached = self.probes.attach(place, probe);
        self.scope.attaching.store(0, Relaxed);
        // The kernel has several words for an instruction that it will not probe.
        attached.map_err(|error| match error {
            EINVAL | ENOEXEC | ENOTSUPP | EBUSY | ENOENT => errno!(EOPNOTSUPP),
            other => other,
        })
    }
}

/// The place in its file of the byte at `address`, in a mapping that can take a breakpoint.
fn place_in_file(space: &AddressSpace<'_>, address: Address) -> Result<Place> {
    let vma = space.vma(address).ok_or(EFAULT)?;
    let offset = FileOffset(address.0.wrapping_sub(vma.file_base().0));
    Ok(Place::User(vma.file.filter(|_| vma.takes_breakpoints).ok_or(ENOENT)?, offset))
}

fn steps(request: &uapi::rust_unwind_probe, kind: Kind) -> Result<KVec<Step>> {
    let count = request.step_count as usize;
    if count > fetch::MAX_STEPS {
        return Err(ERANGE);
    }
    let mut raw = KVec::from_elem(uapi::rust_unwind_step::default(), count, charged())?;
    let bytes = plain::bytes_mut(&mut raw);
    user_slice(request.steps, bytes.len()).reader().read_slice(bytes)?;
    let mut steps = KVec::with_capacity(count, charged())?;
    for step in raw {
        reserved(step.reserved)?;
        let operation = Operation::from_code(step.operation).ok_or(EINVAL)?;
        steps.push(Step { operation, operand: step.operand }, charged())?;
    }
    match fetch::validate(&steps, arch::GENERAL_REGISTERS, kind != Kind::User) {
        Ok(()) => Ok(steps),
        Err(Invalid::TooLarge) => Err(ERANGE),
        Err(Invalid::Malformed | Invalid::ReadsKernel) => Err(EINVAL),
    }
}
