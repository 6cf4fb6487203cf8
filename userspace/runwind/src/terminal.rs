// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Standard error: messages, and what is drawn there only for a person who watches.

use std::io::{stderr, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::unistd::{getpgrp, tcgetpgrp};

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// Like `eprintln!`, which panics if nobody reads any more.
macro_rules! complain {
    ($($format:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($format)*);
    }};
}
pub(crate) use complain;

/// For what `--quiet` leaves out.
macro_rules! say {
    ($($format:tt)*) => {
        if !$crate::terminal::is_quiet() {
            $crate::terminal::complain!($($format)*);
        }
    };
}
pub(crate) use say;

#[derive(clap::Args)]
pub struct QuietOption {
    /// Print errors, but no summary, warnings or progress
    #[arg(short, long)]
    quiet: bool,
}

impl QuietOption {
    pub fn apply(&self) {
        IS_QUIET.store(self.quiet, Relaxed);
    }
}

pub fn is_quiet() -> bool {
    IS_QUIET.load(Relaxed)
}

/// Whether standard error is a terminal that can erase a line, and progress is wanted there.
pub fn can_redraw() -> bool {
    !is_quiet()
        && stderr().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// The line is then the shell's.
pub fn is_in_background() -> bool {
    tcgetpgrp(stderr()).is_ok_and(|foreground| foreground != getpgrp())
}
