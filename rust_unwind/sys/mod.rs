// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Small safe types over the kernel interfaces that the `kernel` crate does not wrap.

pub(crate) mod caller;
pub(crate) mod cgroup;
pub(crate) mod counter;
pub(crate) mod cpu_timer;
pub(crate) mod file;
pub(crate) mod heap;
pub(crate) mod interrupt;
pub(crate) mod misc_device;
pub(crate) mod mm;
pub(crate) mod once;
pub(crate) mod per_cpu;
pub(crate) mod perf;
pub(crate) mod poll;
pub(crate) mod probe;
pub(crate) mod sched;
pub(crate) mod slot;
pub(crate) mod task;
mod task_list;
pub(crate) mod task_work;
pub(crate) mod tracepoint;
pub(crate) mod unload;
pub(crate) mod user_memory;
pub(crate) mod vma;

use kernel::alloc::Flags;
use kernel::prelude::*;

use crate::glue;

/// An error that the `kernel` crate has no constant for in some series.
macro_rules! errno {
    ($name:ident) => {
        kernel::error::Error::from_errno(const { -(kernel::bindings::$name as i32) })
    };
}
pub(crate) use errno;

/// A handler behind the table of callbacks that the glue passes back to each of them.
#[repr(C)]
struct WithOps<O, H> {
    ops: O,
    handler: H,
}

impl<O, H> WithOps<O, H> {
    fn as_ops(&self) -> *const O {
        core::ptr::from_ref(self).cast()
    }

    /// # Safety
    ///
    /// `ops` points to a `Self` that lasts for `'a`.
    unsafe fn handler<'a>(ops: *const O) -> &'a H {
        // SAFETY: The caller's promise.
        unsafe { &(*ops.cast::<Self>()).handler }
    }
}

/// The flags for what an ioctl allocates, which is charged to the caller.
pub(crate) fn charged() -> Flags {
    GFP_KERNEL_ACCOUNT | __GFP_NOWARN
}

/// The flags for what a walk needs while it runs. The profiled program does not pay for that, and
/// it fails rather than wait long or have a process killed.
pub(crate) fn uncharged() -> Flags {
    // SAFETY: `Flags` has one field, a `gfp_t`, and `transmute` checks that it is no larger. No
    // series has a constant for `__GFP_NORETRY`, or a public constructor.
    let no_retry = unsafe { core::mem::transmute::<u32, Flags>(glue::ru_gfp_no_retry()) };
    GFP_KERNEL | __GFP_NOWARN | no_retry
}

/// `count` values made by `make`. Sleeps.
pub(crate) fn filled<T>(count: usize, flags: Flags, make: impl Fn() -> T) -> Result<KVVec<T>> {
    let mut values = KVVec::with_capacity(count, flags)?;
    for _ in 0..count {
        values.push_within_capacity(make()).map_err(|_| ENOMEM)?;
    }
    Ok(values)
}

/// The module's parameter of that name.
pub(crate) fn session_memory_mib() -> u32 {
    // SAFETY: It has no preconditions.
    unsafe { glue::ru_session_memory_mib() }
}

/// Whether the caller has CAP_SYS_ADMIN in the initial user namespace.
pub(crate) fn is_admin() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { glue::ru_is_admin() }
}

/// Whether the caller has been killed. Any context.
pub(crate) fn is_dying() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { glue::ru_is_dying() }
}

/// Whether lockdown forbids showing the kernel's state. Sleeps.
pub(crate) fn is_locked_down() -> bool {
    // SAFETY: It has no preconditions.
    unsafe { glue::ru_perf_locked_down() }
}

/// The CPU that this ran on. Any context.
pub(crate) fn cpu() -> u32 {
    kernel::cpu::CpuId::current().as_u32()
}

/// Any context.
pub(crate) fn is_online(cpu: u32) -> bool {
    // SAFETY: It has no preconditions.
    unsafe { glue::ru_cpu_online(cpu) }
}

/// CLOCK_MONOTONIC in nanoseconds. Any context.
pub(crate) fn now() -> u64 {
    // SAFETY: It has no preconditions.
    unsafe { kernel::bindings::ktime_get_mono_fast_ns() }
}

/// Whether `address` is in this module's own code or data. Any context.
fn is_module_address(address: u64) -> bool {
    // SAFETY: It only compares the address.
    unsafe { glue::ru_is_module_address(address) }
}
