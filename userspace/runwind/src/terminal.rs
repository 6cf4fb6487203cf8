// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Standard error: messages, and what is drawn there only for a person who watches.

use std::io::{stderr, IsTerminal};

use nix::unistd::{getpgrp, tcgetpgrp};

/// Like `eprintln!`, which panics if nobody reads any more.
macro_rules! say {
    ($($format:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($format)*);
    }};
}
pub(crate) use say;

/// Whether standard error is a terminal that can erase a line.
pub fn can_redraw() -> bool {
    stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb")
}

/// The line is then the shell's.
pub fn is_in_background() -> bool {
    tcgetpgrp(stderr()).is_ok_and(|foreground| foreground != getpgrp())
}
