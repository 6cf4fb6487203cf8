// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where a walk starts, and the stack that it may read.

use std::arch::asm;
use std::mem::MaybeUninit;
use std::ptr;

use anyhow::{ensure, Result};

/// Bounds-checked access to a stack. Every unwinder that takes a reader gets this one.
#[derive(Clone, Copy)]
pub struct Stack {
    start: u64,
    /// A word at any smaller distance from `start` is inside.
    span: u64,
}

impl Stack {
    /// # Safety
    ///
    /// `size` bytes at `start` must stay readable for as long as the result is used.
    pub unsafe fn new(start: u64, size: usize) -> Self {
        Self { start, span: size.saturating_sub(7) as u64 }
    }

    /// # Safety
    ///
    /// The result must not be used once this thread, which must not be the main one, has ended.
    pub unsafe fn of_this_thread() -> Result<Self> {
        let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
        // SAFETY: The attributes are used only once they are filled in. A thread's stack is
        // mapped whole, and its guard is not counted.
        unsafe {
            let status = libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr());
            ensure!(status == 0, "cannot find the thread's stack");
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            Ok(Self::new(start as u64, size))
        }
    }

    #[inline(always)]
    pub fn word(self, address: u64) -> Option<u64> {
        let inside = address.wrapping_sub(self.start) < self.span;
        // SAFETY: The word is inside memory that the caller of `new` vouched for.
        inside.then(|| unsafe { (address as *const u64).read_unaligned() })
    }
}

/// A thread, stopped at some instruction.
#[derive(Clone, Copy)]
pub struct Sample {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    pub stack: Stack,
}

impl Sample {
    /// The calling function, which runs on `stack`.
    #[inline(always)]
    pub fn here(stack: Stack) -> Self {
        let (pc, sp, fp);
        // SAFETY: It only copies registers. The outputs are named, so that none of them is rbp.
        unsafe {
            asm!(
                "lea rax, [rip]",
                "mov rcx, rsp",
                "mov rdx, rbp",
                out("rax") pc,
                out("rcx") sp,
                out("rdx") fp,
            );
        }
        Self { pc, sp, fp, stack }
    }
}
