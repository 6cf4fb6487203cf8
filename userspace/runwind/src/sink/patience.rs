// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The wait for debug information at the end of a run, which a download can make long.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::signal::{sigaction, SaFlags, SigAction, SigHandler, SigSet, Signal};
use runwind_profile::Symbolizer;

use crate::terminal::say;

const SILENT_TIME: Duration = Duration::from_secs(1);
const STEP: Duration = Duration::from_millis(50);

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

extern "C" fn note(_: i32) {
    IS_INTERRUPTED.store(true, SeqCst);
}

/// Returns false if a signal cut the wait short.
pub fn read_debug_info(symbolizer: &mut Symbolizer) -> nix::Result<bool> {
    if symbolizer.read_debug_info(SILENT_TIME) {
        return Ok(true);
    }
    let action = SigAction::new(SigHandler::Handler(note), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: The handler only stores to an atomic, and the other actions are our own earlier ones.
    let swap = |signal, action: &SigAction| unsafe { sigaction(signal, action) };
    let earlier = [swap(Signal::SIGINT, &action)?, swap(Signal::SIGTERM, &action)?];
    if std::io::stderr().is_terminal() {
        say!("runwind: reading debug information; Ctrl-C goes on without the rest");
    }
    let mut is_done = false;
    while !is_done && !IS_INTERRUPTED.load(SeqCst) {
        is_done = symbolizer.read_debug_info(STEP);
    }
    swap(Signal::SIGINT, &earlier[0])?;
    swap(Signal::SIGTERM, &earlier[1])?;
    Ok(is_done)
}
