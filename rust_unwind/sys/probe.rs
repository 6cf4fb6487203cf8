// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Uprobes and kprobes.

use core::marker::PhantomData;
use core::ptr::NonNull;

use kernel::error::from_err_ptr;
use kernel::fs::File;
use kernel::prelude::*;
use kernel::sync::aref::ARef;

use super::task::Thread;
use super::{charged, glue};
use crate::arch;
use crate::runwind_core::address::{Address, FileOffset};

/// What a probe does.
pub(crate) trait Handler: Send + Sync {
    /// Whether the current thread's hits count. Any context.
    fn wants_current(&self) -> bool;

    /// Whether the address space with this [`id`](super::mm::AddressSpace::id) needs a uprobe's
    /// breakpoint. Its mappings are locked. It may sleep.
    fn wants_space(&self, id: usize) -> bool;

    /// A uprobe's runs in the thread and may sleep. A kprobe's runs in any context.
    fn hit(&self, hit: &Hit<'_>);
}

/// The general registers of a thread, by their DWARF numbers.
pub(crate) struct General {
    pub(crate) words: [u64; arch::REGISTER_COUNT],
    pub(crate) flags: u64,
    pub(crate) pc: u64,
}

impl General {
    /// # Safety
    ///
    /// `regs` is a `pt_regs`.
    unsafe fn of(regs: *mut c_void) -> Self {
        let (mut words, mut flags) = ([0; arch::REGISTER_COUNT], 0);
        // SAFETY: The caller's promise. The glue writes at most `REGISTER_COUNT` words.
        let pc = unsafe { glue::ru_arch_general(regs, words.as_mut_ptr(), &mut flags) };
        Self { words, flags, pc }
    }

    /// Those that the current thread entered the kernel with. Any context.
    pub(crate) fn of_user_mode() -> Self {
        // SAFETY: Every task has room for them at the top of its stack.
        unsafe { Self::of(glue::ru_user_regs()) }
    }
}

/// The current thread, at a probe.
pub(crate) struct Hit<'a> {
    pub(crate) registers: General,
    /// Of the probed instruction. For a return from a kernel function, of that function.
    pub(crate) address: Address,
    /// It is a kernel function's first instruction.
    pub(crate) is_kernel_entry: bool,
    pub(crate) are_interrupts_off: bool,
    in_handler: PhantomData<&'a *mut ()>,
}

/// Where a probe goes.
pub(crate) enum Place {
    User(ARef<File>, FileOffset),
    Kernel(Address),
    /// With the number of calls that can be under way at once.
    KernelReturn(Address, core::num::NonZeroU32),
}

#[repr(C)]
struct Target<H> {
    base: glue::ru_probe_target,
    handler: H,
    /// A uprobe does not keep its file alive.
    place: Place,
}

/// Attached probes. Dropping them waits for their handlers. Sleeping contexts only.
///
/// # Invariants
///
/// Each of the three lists holds attached probes of its kind, whose targets are among `targets`.
/// Those came from `KBox::leak`.
pub(crate) struct Probes<H: Handler> {
    user: KVVec<*mut c_void>,
    kernel: KVVec<*mut c_void>,
    kernel_returns: KVVec<*mut c_void>,
    targets: KVVec<NonNull<Target<H>>>,
}

// SAFETY: Any thread may detach a probe, and `H` is `Send` and `Sync`.
unsafe impl<H: Handler> Send for Probes<H> {}

impl<H: Handler> Probes<H> {
    pub(crate) fn new() -> Self {
        let (user, kernel, kernel_returns) = (KVVec::new(), KVVec::new(), KVVec::new());
        Self { user, kernel, kernel_returns, targets: KVVec::new() }
    }

    pub(crate) fn user_count(&self) -> usize {
        self.user.len()
    }

    pub(crate) fn kernel_count(&self) -> usize {
        self.kernel.len().saturating_add(self.kernel_returns.len())
    }

    /// How often the kernel could not run a kernel probe's handler, in any thread.
    pub(crate) fn missed(&self) -> u64 {
        let probes = [&self.kernel, &self.kernel_returns].into_iter().flatten();
        // SAFETY: They are kernel probes, and attached.
        probes.map(|&probe| unsafe { glue::ru_kprobe_missed(probe) }).fold(0, u64::saturating_add)
    }

    pub(crate) fn attach(&mut self, place: Place, handler: H) -> Result {
        let list = match place {
            Place::User(..) => &mut self.user,
            Place::Kernel(_) => &mut self.kernel,
            Place::KernelReturn(..) => &mut self.kernel_returns,
        };
        list.reserve(1, charged())?;
        self.targets.reserve(1, charged())?;
        let base = glue::ru_probe_target {
            wants_current: Some(Self::wants_current),
            wants_space: Some(Self::wants_space),
            hit: Some(Self::hit),
        };
        let target = KBox::new(Target { base, handler, place }, charged())?;
        let target = NonNull::from(KBox::leak(target));
        let base = target.as_ptr().cast();
        // SAFETY: The target, and with it the file, outlives the probe. The kernel checks addresses.
        let attached = from_err_ptr(unsafe {
            match &target.as_ref().place {
                Place::User(file, at) => glue::ru_uprobe_attach(file.as_ptr().cast(), at.0, base),
                Place::Kernel(at) => glue::ru_kprobe_attach(at.0, 0, base),
                Place::KernelReturn(at, calls) => glue::ru_kprobe_attach(at.0, calls.get(), base),
            }
        });
        // SAFETY: It is a box, and a registration that fails has waited for any handler.
        let probe = attached.inspect_err(|_| drop(unsafe { KBox::from_raw(target.as_ptr()) }))?;
        // These cannot fail: the room was reserved.
        list.push_within_capacity(probe).map_err(|_| ENOMEM)?;
        self.targets.push_within_capacity(target).map_err(|_| ENOMEM)
    }

    /// # Safety
    ///
    /// `target` is that of one of these probes, and the result is used only during the callback.
    unsafe fn handler<'a>(target: *const glue::ru_probe_target) -> &'a H {
        // SAFETY: `base` is the first field, and `drop` waits for callbacks before it frees them.
        unsafe { &(*target.cast::<Target<H>>()).handler }
    }

    /// # Safety
    ///
    /// `target` is that of one of these probes.
    unsafe extern "C" fn wants_current(target: *const glue::ru_probe_target) -> bool {
        // SAFETY: The caller's promise.
        unsafe { Self::handler(target) }.wants_current()
    }

    /// # Safety
    ///
    /// `target` is that of one of these probes.
    unsafe extern "C" fn wants_space(
        target: *const glue::ru_probe_target,
        mm: *mut c_void,
    ) -> bool {
        // SAFETY: The caller's promise.
        unsafe { Self::handler(target) }.wants_space(mm as usize)
    }

    /// # Safety
    ///
    /// `target` is that of one of these probes, and `regs` a `pt_regs`.
    unsafe extern "C" fn hit(
        target: *const glue::ru_probe_target,
        regs: *mut c_void,
        address: u64,
        is_kernel_entry: bool,
    ) {
        // SAFETY: The caller's promises.
        let (handler, registers, are_interrupts_off) =
            unsafe { (Self::handler(target), General::of(regs), glue::ru_arch_irqs_off(regs)) };
        let address = Address(address);
        handler.hit(&Hit {
            registers,
            address,
            is_kernel_entry,
            are_interrupts_off,
            in_handler: PhantomData,
        });
    }
}

impl<H: Handler> Drop for Probes<H> {
    fn drop(&mut self) {
        let Self { user, kernel, kernel_returns: returns, targets } = self;
        // SAFETY: Each list goes to the call for its kind, which returns when no callback runs any
        // more. The probes and the targets, which are boxes, are then ours alone.
        unsafe {
            glue::ru_kprobes_detach(kernel.as_mut_ptr(), kernel.len() as u32);
            glue::ru_kretprobes_detach(returns.as_mut_ptr(), returns.len() as u32);
            glue::ru_uprobes_detach(user.as_mut_ptr(), user.len() as u32);
            for &probe in [&*user, &*kernel, &*returns].into_iter().flatten() {
                glue::ru_probe_free(probe);
            }
            for target in targets.iter() {
                drop(KBox::from_raw(target.as_ptr()));
            }
        }
    }
}

/// Fills `buffer` from the kernel's memory, if that is mapped. Any context.
pub(crate) fn read_kernel(address: Address, buffer: &mut [u8]) -> bool {
    let size = buffer.len() as u64;
    // SAFETY: The buffer has `size` bytes, and the copy tolerates any address.
    unsafe { glue::ru_read_kernel_nofault(buffer.as_mut_ptr().cast(), address.0, size) }
}

/// Fills `buffer` from the current thread's own memory, if that is present. Any context.
pub(crate) fn read_user(address: Address, buffer: &mut [u8]) -> bool {
    let (from, size) = (arch::untagged(address).0, buffer.len() as u64);
    // A kernel thread would see the memory of whichever process ran last.
    Thread(current!()).has_user_stack()
        // SAFETY: The buffer has `size` bytes, and the copy tolerates any address.
        && unsafe { glue::ru_read_user_nofault(buffer.as_mut_ptr().cast(), from, size) }
}
