// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The signals that would kill runwind. They end a run, and keep what it recorded.
//!
//! A command inherits the dispositions that runwind got, because exec resets a caught signal to
//! its default, and one that was ignored is not caught before the command has started.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};

use nix::errno::Errno;
use nix::libc::{self, c_int};
use nix::sys::signal::Signal::{self, *};

/// These cannot be caught, or do not end a process.
const LEFT_ALONE: [Signal; 9] =
    [SIGKILL, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGCHLD, SIGURG, SIGWINCH];
/// Unless another process sent them, these mean that runwind cannot go on.
const FAULTS: [Signal; 7] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, SIGABRT];
/// The requests to stop that a command understands too.
const PASSED_ON: [Signal; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

static COUNT: AtomicU32 = AtomicU32::new(0);
static LATEST: AtomicI32 = AtomicI32::new(0);
static IS_FROM_KERNEL: AtomicBool = AtomicBool::new(false);

extern "C" fn note(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: With SA_SIGINFO, the kernel passes a valid siginfo. It has a PID if a process sent it.
    let (code, is_from_outside) = unsafe {
        let code = (*info).si_code;
        (code, code <= libc::SI_USER && (*info).si_pid() != libc::getpid())
    };
    if !is_from_outside && FAULTS.iter().any(|&fault| fault as c_int == signal) {
        // SAFETY: Both calls are async-signal-safe. The signal kills when this handler returns.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
        return;
    }
    // The write that caused it fails, and is reported as on a full disk.
    if !is_from_outside && signal == SIGXFSZ as c_int {
        return;
    }
    IS_FROM_KERNEL.store(code == libc::SI_KERNEL, SeqCst);
    LATEST.store(signal, SeqCst);
    COUNT.fetch_add(1, SeqCst);
}

/// nix has no real-time signals, so this takes numbers.
fn catch(signal: c_int) -> nix::Result<()> {
    // SAFETY: Zeros are a valid sigaction, with an empty mask. `note` has the signature that
    // SA_SIGINFO asks for, and is async-signal-safe.
    Errno::result(unsafe {
        let mut action = MaybeUninit::<libc::sigaction>::zeroed().assume_init();
        action.sa_sigaction = note as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(signal, &action, std::ptr::null_mut())
    })?;
    Ok(())
}

/// Whoever ignored a signal means it, as nohup does. Rust's runtime has ignored SIGPIPE.
fn catch_unless_ignored(signal: c_int) -> nix::Result<()> {
    let mut present = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: The call only fills `present`, for which zeros are valid too.
    let present = unsafe {
        Errno::result(libc::sigaction(signal, std::ptr::null(), present.as_mut_ptr()))?;
        present.assume_init()
    };
    if present.sa_sigaction == libc::SIG_IGN {
        return Ok(());
    }
    catch(signal)
}

/// Turns a file that outgrows `ulimit -f` from a death into an error.
pub fn catch_size_limit() -> nix::Result<()> {
    catch_unless_ignored(SIGXFSZ as c_int)
}

/// Call this before starting a command, which may send a signal at once.
pub(crate) fn catch_all() -> nix::Result<()> {
    let named = Signal::iterator().filter(|signal| !LEFT_ALONE.contains(signal));
    for signal in named.map(|signal| signal as c_int).chain(libc::SIGRTMIN()..=libc::SIGRTMAX()) {
        catch_unless_ignored(signal)?;
    }
    Ok(())
}

/// A script's background jobs ignore SIGINT, and it still expects `kill -INT` to end a run.
/// Call this after starting the command.
pub(crate) fn catch_even_if_ignored() -> nix::Result<()> {
    catch(SIGINT as c_int)?;
    catch(SIGTERM as c_int)
}

/// How many signals have been caught.
pub(crate) fn count() -> u32 {
    COUNT.load(SeqCst)
}

/// What the latest signal means for the command. `None` if a terminal has sent it that too.
pub(crate) fn for_command() -> Option<Signal> {
    match Signal::try_from(LATEST.load(SeqCst)) {
        Ok(signal) if PASSED_ON.contains(&signal) && IS_FROM_KERNEL.load(SeqCst) => None,
        Ok(signal) if PASSED_ON.contains(&signal) => Some(signal),
        _ => Some(SIGTERM),
    }
}
