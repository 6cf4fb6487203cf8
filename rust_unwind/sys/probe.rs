// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Uprobes and kprobes.

use core::ptr::NonNull;

use kernel::bindings::{copy_from_kernel_nofault, copy_from_user_nofault, kfree, mm_struct};
use kernel::error::to_result;
use kernel::fs::File;
use kernel::prelude::*;
use kernel::sync::aref::ARef;

use super::task::Thread;
use super::{charged, errno, WithOps};
use crate::arch::{KernelArch, Native, UserAbi};
use crate::glue::{self, pt_regs, ru_probe, ru_probe_ops};
use crate::runwind_core::address::{Address, FileOffset};

/// What a probe does.
pub(crate) trait Handler: Send + Sync {
    /// Whether the current thread's hits count. Any context.
    fn wants_current(&self) -> bool;

    /// Whether the address space with this [`id`](super::mm::id) needs a uprobe's
    /// breakpoint. Its `mmap_lock` is held. This may sleep.
    fn wants_space(&self, id: usize) -> bool;

    /// For a uprobe, this runs in the thread and may sleep. For a kprobe, in any context.
    fn hit(&self, hit: &Hit);
}

/// The general registers of a thread, by their DWARF numbers.
pub(crate) struct GeneralRegisters {
    pub(crate) words: [u64; Native::REGISTER_COUNT],
    pub(crate) flags: u64,
    pub(crate) pc: u64,
}

impl GeneralRegisters {
    /// # Safety
    ///
    /// `regs` outlasts the call.
    unsafe fn of(regs: *mut pt_regs) -> Self {
        let (mut words, mut flags) = ([0; Native::REGISTER_COUNT], 0);
        // SAFETY: The caller's promise. The glue writes at most `REGISTER_COUNT` words.
        let pc = unsafe { glue::ru_arch_general(regs, words.as_mut_ptr(), &mut flags) };
        Self { words, flags, pc }
    }

    /// The registers that the current thread entered the kernel with. Any context.
    pub(crate) fn of_user_mode() -> Self {
        // SAFETY: Every task has room for them at the top of its stack.
        unsafe { Self::of(glue::ru_user_regs()) }
    }
}

/// The current thread, at a probe.
pub(crate) struct Hit {
    pub(crate) registers: GeneralRegisters,
    /// Where the probed instruction is. For a kretprobe, that is the start of its function.
    pub(crate) address: Address,
    /// The probe is on a kernel function's first instruction.
    pub(crate) is_kernel_entry: bool,
    pub(crate) are_interrupts_off: bool,
}

impl Hit {
    /// # Safety
    ///
    /// `regs` outlasts the call.
    unsafe fn new(regs: *mut pt_regs, address: u64, is_kernel_entry: bool) -> Self {
        // SAFETY: The caller's promise.
        let (registers, are_interrupts_off) =
            unsafe { (GeneralRegisters::of(regs), glue::ru_regs_irqs_off(regs)) };
        Self { registers, address: Address(address), is_kernel_entry, are_interrupts_off }
    }

    /// A tracepoint has no registers, and its `entry` is in the place of the instruction.
    pub(crate) fn of_tracepoint(entry: Address) -> Self {
        let registers = GeneralRegisters { words: [0; Native::REGISTER_COUNT], flags: 0, pc: 0 };
        Self { registers, address: entry, is_kernel_entry: false, are_interrupts_off: false }
    }
}

/// Where a probe goes.
pub(crate) enum Site {
    /// An instruction, and a counter that the kernel raises in each process that has the breakpoint.
    User(ARef<File>, FileOffset, Option<FileOffset>),
    Kernel(Address),
    /// The returns of a function, of which so many calls can be under way at once.
    KernelReturn(Address, u32),
}

impl Site {
    /// # Safety
    ///
    /// `probe` is new. Its context, and this site, stay until it is unregistered.
    unsafe fn register(&self, probe: *mut ru_probe) -> Result {
        // SAFETY: The caller's promise. The kernel checks addresses.
        unsafe {
            match *self {
                Self::User(ref file, FileOffset(offset), semaphore) => {
                    let semaphore = semaphore.map_or(0, |at| at.0);
                    to_result(glue::ru_uprobe_register(probe, file.as_ptr(), offset, semaphore))
                }
                _ if !cfg!(CONFIG_KRETPROBES) => Err(errno!(ENOSYS)),
                _ if glue::ru_kprobes_locked_down() => Err(EACCES),
                Self::Kernel(at) | Self::KernelReturn(at, _) if super::is_module_address(at.0) => {
                    Err(EINVAL)
                }
                Self::Kernel(at) => register_kprobe(probe, at),
                Self::KernelReturn(at, calls) => {
                    to_result(glue::ru_kretprobe_register(probe, at.0, calls))
                }
            }
        }
    }
}

/// A `post_handler` keeps a kprobe from being optimised into a jump to code that the kernel cannot
/// unwind. Where ftrace calls the probe there is no such jump, and that handler would bar live
/// patches. Only a registered kprobe knows whether ftrace does.
///
/// # Safety
///
/// As for [`Site::register`].
unsafe fn register_kprobe(mut probe: *mut ru_probe, Address(address): Address) -> Result {
    // SAFETY: The caller's promise. The probe is unregistered before it is registered again.
    unsafe {
        if cfg!(CONFIG_OPTPROBES) && cfg!(CONFIG_KPROBES_ON_FTRACE) {
            let (disabled, post_handler) = (true, false);
            to_result(glue::ru_kprobe_register(probe, address, disabled, post_handler))?;
            if glue::ru_kprobe_is_ftrace(probe) && glue::ru_kprobe_enable(probe) == 0 {
                return Ok(());
            }
            glue::ru_kprobes_unregister(&mut probe, 1);
        }
        let (disabled, post_handler) = (false, cfg!(CONFIG_OPTPROBES));
        to_result(glue::ru_kprobe_register(probe, address, disabled, post_handler))
    }
}

/// The site is kept because a uprobe does not keep its file alive.
type Context<H> = WithOps<ru_probe_ops, (H, Site)>;

/// Attached probes. Dropping them waits for their handlers. Sleeping contexts only.
///
/// # Invariants
///
/// Each of the three lists holds registered probes of its kind, whose contexts are among
/// `contexts`. Those came from `KBox::leak`.
pub(crate) struct Probes<H: Handler> {
    user: KVVec<*mut ru_probe>,
    kernel: KVVec<*mut ru_probe>,
    kernel_returns: KVVec<*mut ru_probe>,
    contexts: KVVec<NonNull<Context<H>>>,
}

// SAFETY: Any thread may unregister a probe, and `H` is `Send` and `Sync`.
unsafe impl<H: Handler> Send for Probes<H> {}

impl<H: Handler> Probes<H> {
    pub(crate) fn new() -> Self {
        let (user, kernel, kernel_returns) = (KVVec::new(), KVVec::new(), KVVec::new());
        Self { user, kernel, kernel_returns, contexts: KVVec::new() }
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
        // SAFETY: They are kernel probes, and registered.
        probes.map(|&probe| unsafe { glue::ru_kprobe_missed(probe) }).fold(0, u64::saturating_add)
    }

    pub(crate) fn attach(&mut self, site: Site, handler: H) -> Result {
        let list = match site {
            Site::User(..) => &mut self.user,
            Site::Kernel(_) => &mut self.kernel,
            Site::KernelReturn(..) => &mut self.kernel_returns,
        };
        list.reserve(1, charged())?;
        self.contexts.reserve(1, charged())?;
        let ops = ru_probe_ops {
            wants_current: Some(Self::wants_current),
            wants_space: Some(Self::wants_space),
            uprobe_hit: Some(Self::uprobe_hit),
            kprobe_hit: Some(Self::kprobe_hit),
            kretprobe_hit: Some(Self::kretprobe_hit),
        };
        let context = KBox::new(WithOps { ops, handler: (handler, site) }, charged())?;
        let context = NonNull::from(KBox::leak(context));
        // SAFETY: The context is a box, which outlives the probe. A registration that fails has
        // waited for any handler, so both are ours alone again.
        let probe = unsafe {
            let (probe, (_, site)) =
                (glue::ru_probe_new(context.as_ptr().cast()), &context.as_ref().handler);
            let registered = if probe.is_null() { Err(ENOMEM) } else { site.register(probe) };
            if let Err(error) = registered {
                kfree(probe.cast());
                drop(KBox::from_raw(context.as_ptr()));
                return Err(error);
            }
            probe
        };
        // INVARIANT: These cannot fail, as the room was reserved.
        list.push_within_capacity(probe).map_err(|_| ENOMEM)?;
        self.contexts.push_within_capacity(context).map_err(|_| ENOMEM)
    }

    /// # Safety
    ///
    /// `ops` is the context of one of these probes, and the result is used only during a callback.
    unsafe fn handler<'a>(ops: *const ru_probe_ops) -> &'a H {
        // SAFETY: `drop` waits for callbacks before it frees their contexts.
        &unsafe { Context::<H>::handler(ops) }.0
    }

    /// # Safety
    ///
    /// `ops` is the context of one of these probes.
    unsafe extern "C" fn wants_current(ops: *const ru_probe_ops) -> bool {
        // SAFETY: The caller's promise.
        unsafe { Self::handler(ops) }.wants_current()
    }

    /// # Safety
    ///
    /// `ops` is the context of one of these probes.
    unsafe extern "C" fn wants_space(ops: *const ru_probe_ops, mm: *mut mm_struct) -> bool {
        // SAFETY: The caller's promise.
        unsafe { Self::handler(ops) }.wants_space(mm.addr())
    }

    /// # Safety
    ///
    /// The caller is the handler of one of these uprobes, and passes on its arguments.
    unsafe extern "C" fn uprobe_hit(
        ops: *const ru_probe_ops,
        regs: *mut pt_regs,
        offset: u64,
    ) -> bool {
        // SAFETY: The caller's promise.
        unsafe {
            let handler = Self::handler(ops);
            let is_wanted = handler.wants_current();
            Native::around_uprobe(regs, offset, || {
                if is_wanted {
                    handler.hit(&Hit::new(regs, glue::ru_regs_pc(regs), false));
                }
            });
            is_wanted
        }
    }

    /// # Safety
    ///
    /// The caller is the `pre_handler` of one of these kprobes, and passes on its arguments.
    unsafe extern "C" fn kprobe_hit(
        ops: *const ru_probe_ops,
        regs: *mut pt_regs,
        kprobe: *mut glue::kprobe,
        address: u64,
        is_entry: bool,
    ) -> bool {
        // SAFETY: The caller's promise.
        unsafe {
            let handler = Self::handler(ops);
            Native::around_kprobe(regs, kprobe, address, || {
                if handler.wants_current() {
                    handler.hit(&Hit::new(regs, address, is_entry));
                }
            })
        }
    }

    /// # Safety
    ///
    /// The caller is the handler of one of these kretprobes, and passes on its arguments.
    unsafe extern "C" fn kretprobe_hit(ops: *const ru_probe_ops, regs: *mut pt_regs, address: u64) {
        // SAFETY: The caller's promise.
        unsafe { Self::handler(ops).hit(&Hit::new(regs, address, false)) }
    }
}

impl<H: Handler> Drop for Probes<H> {
    fn drop(&mut self) {
        let Self { user, kernel, kernel_returns: returns, contexts } = self;
        // SAFETY: Each list goes to the call for its kind, which returns when no callback runs any
        // more. The probes and the contexts, which are boxes, are then ours alone.
        unsafe {
            glue::ru_kprobes_unregister(kernel.as_mut_ptr(), kernel.len() as u32);
            glue::ru_kretprobes_unregister(returns.as_mut_ptr(), returns.len() as u32);
            glue::ru_uprobes_unregister(user.as_mut_ptr(), user.len() as u32);
            for &probe in [&*user, &*kernel, &*returns].into_iter().flatten() {
                kfree(probe.cast());
            }
            for context in contexts.iter() {
                drop(KBox::from_raw(context.as_ptr()));
            }
        }
    }
}

/// Fills `buffer` from the kernel's memory, if that is mapped. Any context.
pub(crate) fn read_kernel(address: Address, buffer: &mut [u8]) -> bool {
    let (from, size) = (address.0 as *const c_void, buffer.len());
    // SAFETY: The buffer has `size` bytes, and the copy tolerates any address.
    unsafe { copy_from_kernel_nofault(buffer.as_mut_ptr().cast(), from, size) == 0 }
}

/// Fills `buffer` from the current thread's own memory, if that is present. Any context.
pub(crate) fn read_user(address: Address, buffer: &mut [u8]) -> bool {
    let (from, size) = (Native::untagged(address).0 as *const c_void, buffer.len());
    // A kernel thread would see the memory of whichever process ran last.
    Thread(current!()).has_user_stack()
        // SAFETY: The buffer has `size` bytes, and the copy tolerates any address.
        && unsafe { copy_from_user_nofault(buffer.as_mut_ptr().cast(), from, size) == 0 }
}
