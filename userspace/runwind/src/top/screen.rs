// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The terminal, while it is in raw mode and shows its alternate screen.

use std::io::{self, stdin, stdout, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::{Mutex, Once, PoisonError};

use nix::errno::Errno;
use nix::poll::{poll, PollFd, PollFlags, PollTimeout};
use nix::sys::signal::{killpg, Signal};
use nix::sys::termios::{cfmakeraw, tcgetattr, tcsetattr, SetArg, Termios};
use nix::unistd::{getpgrp, read};
use ratatui::backend::TermionBackend;
use ratatui::termion::screen::{ToAlternateScreen, ToMainScreen};
use ratatui::termion::{clear, cursor};
use ratatui::{Frame, Terminal};

use super::keys::{self, Key};

/// The modes to go back to. A panic in any thread must find them.
static SAVED_MODES: Mutex<Option<Termios>> = Mutex::new(None);

/// Dropping it gives the terminal back as it was.
pub struct Screen {
    terminal: Terminal<TermionBackend<Buffer>>,
    /// Fields are dropped in order, so this has the last word.
    _restorer: Restorer,
}

impl Screen {
    pub fn is_possible() -> bool {
        stdin().is_terminal()
            && stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
    }

    pub fn enter() -> io::Result<Self> {
        restore_before_a_panic_is_printed();
        let mut modes = tcgetattr(stdin())?;
        *SAVED_MODES.lock().unwrap_or_else(PoisonError::into_inner) = Some(modes.clone());
        let restorer = Restorer;
        cfmakeraw(&mut modes);
        tcsetattr(stdin(), SetArg::TCSANOW, &modes)?;
        show(format!("{ToAlternateScreen}{}", clear::All).as_bytes());
        let terminal = Terminal::new(TermionBackend::new(Buffer::default()))?;
        Ok(Self { terminal, _restorer: restorer })
    }

    /// Does what Ctrl-Z would have done, had the terminal not been raw.
    pub fn suspend(self) -> io::Result<Self> {
        drop(self);
        killpg(getpgrp(), Signal::SIGTSTP)?;
        Self::enter()
    }

    /// The keys that have been pressed since the last call. A terminal that has hung up says to quit.
    pub fn keys(&self) -> Vec<Key> {
        let (input, mut bytes) = (stdin(), [0; 256]);
        if poll(&mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) != Ok(1) {
            return Vec::new();
        }
        match read(&input, &mut bytes) {
            Err(Errno::EAGAIN | Errno::EINTR) => Vec::new(),
            Ok(0) | Err(_) => vec![Key::Quit],
            Ok(count) => keys::parse(&bytes[..count]),
        }
    }

    pub fn is_resized(&mut self) -> bool {
        let drawn = self.terminal.get_frame().area().as_size();
        self.terminal.size().is_ok_and(|size| size != drawn)
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.terminal.draw(render).map(drop)
    }
}

/// Gathers a frame's output. It never fails, since ratatui would print that to the same dead terminal.
#[derive(Default)]
struct Buffer(Vec<u8>);

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        show(&std::mem::take(&mut self.0));
        Ok(())
    }
}

/// [`Screen::keys`] notices a terminal that has hung up.
fn show(bytes: &[u8]) {
    let _ = stdout().write_all(bytes).and_then(|()| stdout().flush());
}

struct Restorer;

impl Drop for Restorer {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    if let Some(modes) = SAVED_MODES.lock().unwrap_or_else(PoisonError::into_inner).take() {
        show(format!("{ToMainScreen}{}", cursor::Show).as_bytes());
        let _ = tcsetattr(stdin(), SetArg::TCSANOW, &modes);
    }
}

/// The message would vanish with the alternate screen.
fn restore_before_a_panic_is_printed() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            restore();
            print(panic);
        }));
    });
}
