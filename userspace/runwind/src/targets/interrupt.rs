// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The signals that end a recording and keep it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

use nix::libc;
use nix::sys::signal::{sigaction, SaFlags, SigAction, SigHandler, SigSet, Signal};

static SIGNAL: AtomicI32 = AtomicI32::new(0);
static FROM_TERMINAL: AtomicBool = AtomicBool::new(false);

pub struct Interrupt {
    pub signal: Signal,
    /// The terminal sent it, and so sent it to the command too.
    pub from_terminal: bool,
}

extern "C" fn note(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: With SA_SIGINFO, the kernel passes a valid siginfo.
    FROM_TERMINAL.store(unsafe { (*info).si_code } == libc::SI_KERNEL, SeqCst);
    SIGNAL.store(signal, SeqCst);
}

/// Call this after starting any command, so that it inherits our original dispositions.
pub fn catch() -> nix::Result<()> {
    let action = SigAction::new(SigHandler::SigAction(note), SaFlags::SA_RESTART, SigSet::empty());
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        // SAFETY: The handler only stores to atomics, and the old action is one that we inherited.
        unsafe {
            let old = sigaction(signal, &action)?;
            // nohup means it.
            if signal == Signal::SIGHUP && matches!(old.handler(), SigHandler::SigIgn) {
                sigaction(signal, &old)?;
            }
        }
    }
    Ok(())
}

pub fn received() -> Option<Interrupt> {
    let signal = Signal::try_from(SIGNAL.load(SeqCst)).ok()?;
    Some(Interrupt { signal, from_terminal: FROM_TERMINAL.load(SeqCst) })
}
