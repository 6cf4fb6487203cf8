// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Threads: their names, registers and kernel stacks.

use core::mem::MaybeUninit;
use core::ptr::NonNull;

use kernel::bindings::task_struct;
use kernel::pid_namespace::PidNamespace;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::task::Task;

use super::mm::AddressSpace;
use crate::arch::{KernelArch, Native, UserAbi};
use crate::glue;
use crate::runwind_core::address::Address;
use crate::runwind_core::arch::Arch;
use crate::runwind_core::rule::Register;
use crate::runwind_core::step::Registers;

pub(crate) use glue::ru_task_names as Names;
pub(crate) use glue::ru_uretprobe as Uretprobe;

/// The thread with this number in the caller's PID namespace; 0 is the caller. Sleeps.
pub(crate) fn find(tid: u32) -> Result<ARef<Task>> {
    if tid == 0 {
        return Ok(ARef::from(&**current!()));
    }
    // SAFETY: It has no preconditions.
    let task = NonNull::new(unsafe { glue::ru_task_find(tid) }).ok_or(ESRCH)?;
    // SAFETY: The lookup returned a counted reference, which this takes over.
    Ok(unsafe { ARef::from_raw(task.cast()) })
}

/// A number that is spread well over its range, and stays the current thread's. Any context.
pub(crate) fn current_hash() -> usize {
    (Task::current_raw() as usize).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40
}

/// The caller's kernel stack, innermost first. Any context.
pub(crate) fn own_kernel_stack(buffer: &mut [u64]) -> &[u64] {
    // SAFETY: The buffer holds as many entries as is said.
    let depth = unsafe { glue::ru_kernel_stack(buffer.as_mut_ptr(), buffer.len() as u32) };
    buffer.get(..depth as usize).unwrap_or_default()
}

/// A thread that cannot be freed during `'a`. Any context, unless a method says otherwise.
#[derive(Clone, Copy)]
pub(crate) struct Thread<'a>(pub(crate) &'a Task);

/// A thread's registers in user mode.
pub(crate) struct UserRegisters {
    pc: Address,
    general: [u64; Native::REGISTER_COUNT],
    /// The thread runs 32-bit code, which no table describes.
    pub(crate) compat: bool,
}

impl UserRegisters {
    pub(crate) fn move_to(&mut self, pc: Address, sp: Address) {
        self.pc = pc;
        if let Some(slot) = self.general.get_mut(usize::from(Native::SP.0)) {
            *slot = sp.0;
        }
    }
}

impl Registers for UserRegisters {
    fn pc(&self) -> Address {
        self.pc
    }

    #[inline(always)]
    fn get(&self, register: Register) -> Option<u64> {
        // The number is from a table, so even a mispredicted check must not lead past the array.
        let number = usize::from(register.0);
        if number >= Native::REGISTER_COUNT {
            return None;
        }
        self.general.get(core::hint::black_box(number) % Native::REGISTER_COUNT).copied()
    }

    #[inline(always)]
    fn get_fixed(&self, register: Register) -> Option<u64> {
        self.general.get(usize::from(register.0)).copied()
    }
}

impl Thread<'_> {
    pub(super) fn raw(self) -> *mut task_struct {
        self.0.as_ptr()
    }

    pub(crate) fn names(self, namespace: &PidNamespace) -> Names {
        let mut names = Names::default();
        // SAFETY: The task and the namespace are alive, and `names` is writable.
        unsafe { glue::ru_task_names(self.raw(), namespace.as_ptr(), &mut names) };
        names
    }

    /// Whether it has a user stack, which the kernel's own threads and exiting ones do not.
    pub(crate) fn has_user_stack(self) -> bool {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_has_user_stack(self.raw()) }
    }

    /// `sum_exec_runtime`, in nanoseconds.
    pub(super) fn runtime(self) -> u64 {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_runtime(self.raw()) }
    }

    /// `self_exec_id`, which changes with each exec.
    pub(crate) fn exec_id(self) -> u64 {
        // SAFETY: The task is alive.
        unsafe { glue::ru_task_exec_id(self.raw()) }
    }

    /// The global number of its process, and a word that differs for each program that has had it.
    pub(crate) fn program(self) -> (u32, u64) {
        let mut start_time = 0;
        // SAFETY: The task is alive, and `start_time` is writable.
        let process = unsafe { glue::ru_task_process(self.raw(), &mut start_time) };
        (process, start_time ^ self.exec_id().rotate_right(24) ^ u64::from(process) << 32)
    }

    /// The registers that it entered the kernel with, if it still runs in `space`. Those of another
    /// thread are consistent only if it is at rest. Not in interrupts.
    #[inline(always)]
    pub(crate) fn user_registers<'r>(
        self,
        space: &AddressSpace<'_>,
        place: &'r mut MaybeUninit<UserRegisters>,
    ) -> Option<&'r mut UserRegisters> {
        let (to, is_other) = (place.as_mut_ptr(), self.raw() != Task::current_raw());
        // SAFETY: The task is alive. A task clears its mm under `task_lock` before it exits, so
        // while the lock is held and the mm is set, the stack that holds the registers exists.
        // So does the caller's own. The glue writes `REGISTER_COUNT` words and `compat`, so with
        // `pc` all fields are set.
        let (registers, stepping) = unsafe {
            if is_other {
                glue::ru_task_lock(self.raw());
            }
            let registers = (glue::ru_task_mm(self.raw()) == space.raw()).then(|| {
                let (general, compat) = (&raw mut (*to).general, &raw mut (*to).compat);
                (*to).pc = Address(glue::ru_arch_registers(self.raw(), general.cast(), compat));
                &mut *to
            });
            if is_other {
                glue::ru_task_unlock(self.raw());
            }
            (registers?, glue::ru_uprobe_stepping_address(self.raw()))
        };
        // An instruction under a uprobe runs from a copy, which stands for the original.
        if stepping != 0 {
            registers.pc = Address(stepping);
        }
        Native::sort_by_dwarf_number(&mut registers.general);
        Some(registers)
    }

    /// The thread pointer of the caller or of a thread at rest, or 0 if it has none.
    pub(crate) fn thread_pointer(self) -> Address {
        // SAFETY: The task is alive.
        Native::untagged(Address(unsafe { glue::ru_arch_thread_pointer(self.raw()) }))
    }

    /// The start and size of its alternate signal stack. The size is 0 if there is none.
    pub(crate) fn alternate_stack(self) -> (Address, u64) {
        let mut size = 0;
        // SAFETY: The task is alive, and `size` is writable.
        (Address(unsafe { glue::ru_task_altstack(self.raw(), &mut size) }), size)
    }

    /// The return addresses that uretprobes have replaced, innermost first.
    pub(crate) fn uretprobes(self) -> impl Iterator<Item = Uretprobe> {
        /// The kernel plants no more than this in one thread.
        const MOST: usize = 64;
        // SAFETY: The task is alive.
        let mut next = unsafe { glue::ru_uretprobe_first(self.raw()) };
        core::iter::from_fn(move || {
            let mut probe = Uretprobe::default();
            // SAFETY: Both are writable, and the glue tolerates any pointer in `next`.
            unsafe { glue::ru_uretprobe_read(&mut next, &mut probe) }.then_some(probe)
        })
        .take(MOST)
    }

    /// The kernel stack of the caller or a thread at rest, innermost first. Not in interrupts.
    pub(crate) fn kernel_stack(self, buffer: &mut [u64]) -> &[u64] {
        let capacity = buffer.len() as u32;
        // SAFETY: The task is alive, and the buffer holds at least `capacity` entries.
        let depth =
            unsafe { glue::ru_task_kernel_stack(self.raw(), buffer.as_mut_ptr(), capacity) };
        buffer.get(..depth as usize).unwrap_or_default()
    }
}
