// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The code that an interrupt came upon, and interrupts on request.

use core::marker::PhantomData;

use kernel::prelude::*;

use super::task::{self, Thread};
use crate::glue::{self, pt_regs};

/// The registers of the code that the running handler has interrupted.
///
/// # Invariants
///
/// The registers last for `'a`.
pub(crate) struct Interrupted<'a>(*mut pt_regs, PhantomData<&'a ()>);

impl Interrupted<'_> {
    /// # Safety
    ///
    /// `regs` outlasts the result.
    pub(super) unsafe fn new(regs: *mut pt_regs) -> Self {
        Self(regs, PhantomData)
    }

    pub(crate) fn in_user_mode(&self) -> bool {
        // SAFETY: By the invariant the registers exist.
        unsafe { glue::ru_regs_in_user_mode(self.0) }
    }

    /// Whether the CPU was doing nothing: in its idle task, and in no softirq or other interrupt.
    pub(crate) fn is_idle(&self) -> bool {
        // SAFETY: It has no preconditions.
        Thread(current!()).is_idle() && !unsafe { glue::ru_in_nested_interrupt() }
    }

    /// The kernel stack, innermost first, without the frames of the interrupt itself.
    pub(crate) fn kernel_stack<'a>(&self, buffer: &'a mut [u64]) -> &'a [u64] {
        // SAFETY: By the invariant the registers exist.
        let pc = unsafe { glue::ru_regs_pc(self.0) };
        let depth = task::own_kernel_stack(buffer).len();
        let range = buffer.iter().take(depth).position(|&entry| entry == pc).map(|at| at..depth);
        if let (None, Some(only)) = (&range, buffer.first_mut()) {
            *only = pc;
        }
        buffer.get(range.unwrap_or(0..1)).unwrap_or_default()
    }
}

/// Runs `call` in an interrupt of `cpu`, unless that is offline, and waits for it. If the CPU goes
/// offline meanwhile, it runs on another. Sleeps.
pub(crate) fn call_on<F: FnMut(&Interrupted<'_>) + Send>(cpu: u32, mut call: F) {
    /// # Safety
    ///
    /// `call` is an `F` that nothing else uses meanwhile, and `regs` outlasts the call.
    unsafe extern "C" fn run<F: FnMut(&Interrupted<'_>)>(call: *mut c_void, regs: *mut pt_regs) {
        // SAFETY: The caller's promise.
        unsafe { (*call.cast::<F>())(&Interrupted::new(regs)) }
    }
    // SAFETY: The glue returns only after `run` has, and `F` may be sent to another CPU.
    unsafe { glue::ru_call_on_cpu(cpu, Some(run::<F>), (&raw mut call).cast()) }
}
