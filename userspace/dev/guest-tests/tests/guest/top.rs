// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind top`, on a pseudo-terminal.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command};

use nix::fcntl::{fcntl, FcntlArg, FdFlag, OFlag};
use nix::pty::{openpty, Winsize};
use nix::sys::signal::{kill, Signal};
use nix::sys::termios::{tcgetattr, Termios};
use nix::unistd::Pid;

use crate::support::*;

const ROWS: u16 = 30;
const COLUMNS: u16 = 120;

/// A program on a terminal, and what an emulator makes of its output.
pub struct Terminal {
    child: Child,
    master: Option<File>,
    slave: File,
    first_modes: Termios,
    emulator: vt100::Parser,
}

impl Terminal {
    /// Runs a shell script that has the terminal as its controlling one.
    pub fn run(script: &str) -> Self {
        let size = Winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
        let pair = openpty(&size, None).unwrap();
        let [master, slave] = [pair.master, pair.slave].map(File::from);
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        fcntl(&master, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        let first_modes = tcgetattr(&slave).unwrap();
        let stream = || slave.try_clone().unwrap();
        let mut command = Command::new("setsid");
        command.args(["--ctty", "bash", "-c", script]).env("TERM", "xterm");
        let child = command.stdin(stream()).stdout(stream()).stderr(stream()).spawn().unwrap();
        let emulator = vt100::Parser::new(ROWS, COLUMNS, 0);
        Self { child, master: Some(master), slave, first_modes, emulator }
    }

    fn top(arguments: &str) -> Self {
        Self::run(&format!("exec runwind top -F99 {arguments}"))
    }

    fn read(&mut self) {
        let mut bytes = Vec::new();
        if let Some(master) = &mut self.master {
            // The end of what has been written so far is an error.
            let _ = master.read_to_end(&mut bytes);
        }
        self.emulator.process(&bytes);
    }

    /// Waits until the screen, with single spaces, matches the regular expression.
    #[track_caller]
    pub fn wait_for(&mut self, pattern: &str) {
        let wanted = fancy_regex::Regex::new(pattern).unwrap();
        wait_until(&format!("the screen has {pattern}"), || {
            let has_exited = self.child.try_wait().unwrap().is_some();
            self.read();
            let rows = self.emulator.screen().rows(0, COLUMNS);
            let text = String::from_iter(
                rows.map(|row| Vec::from_iter(row.split_whitespace()).join(" ") + "\n"),
            );
            let is_there = wanted.is_match(&text).unwrap();
            assert!(is_there || !has_exited, "no {pattern} in:\n{text}");
            is_there
        });
    }

    pub fn press(&mut self, keys: &str) {
        self.master.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    fn status(&mut self) -> Option<i32> {
        wait_until("it has ended", || {
            self.read();
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap().code()
    }

    fn is_as_it_was(&mut self) -> bool {
        self.read();
        let screen = self.emulator.screen();
        !screen.alternate_screen()
            && !screen.hide_cursor()
            && tcgetattr(self.slave.as_fd()).unwrap() == self.first_modes
    }

    #[track_caller]
    pub fn assert_ends_with(&mut self, status: i32) {
        assert_eq!(self.status(), Some(status), "{}", self.emulator.screen().contents());
        self.wait_for(r"^\d+ samples?, ");
        assert!(self.is_as_it_was());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.emulator.screen().contents());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A process that spends its time in `spin`, which `work` calls.
fn spinner() -> (Running, u32) {
    let mut running = Running::spawn(&mut Command::new(program("files/chain")));
    let pid = running.ready();
    (running, pid)
}

pub const SPIN_IS_FIRST: &str = r"object function\n[\d.]+% [\d.]+% \S+ spin\n";

#[test]
fn shows_the_busy_function_with_its_caller_object_and_thread() {
    let (_running, pid) = spinner();
    let mut terminal = Terminal::top(&format!("-p {pid}"));
    terminal.wait_for(SPIN_IS_FIRST);
    terminal.wait_for(&format!(r"^last \d s: cpu-clock of chain \({pid}\)\nso far: \d+ samples"));
    assert!(!terminal.is_as_it_was());
    terminal.press("\r");
    terminal.wait_for(r"caller of spin\n100.0% chain work\n");
    terminal.press("g");
    terminal.wait_for(r"total object\n[\d.]+% 100.0% chain\n");
    terminal.press("g");
    terminal.wait_for(&format!(r"thread\n100.0% chain \({pid}\)\n"));
    run(Command::new("stty").args(["rows", "6"]).stdin(terminal.slave.try_clone().unwrap()))
        .success();
    terminal.wait_for(r"^(.*\n){5}q quit");
    terminal.press("q");
    terminal.assert_ends_with(0);
}

#[test]
fn a_function_leaves_the_window_when_it_stops_running() {
    let (running, pid) = spinner();
    let mut terminal = Terminal::top(&format!("-p {pid} --window 1"));
    terminal.wait_for(SPIN_IS_FIRST);
    running.signal(Signal::SIGSTOP);
    terminal.wait_for(r"object function\n+q quit");
    running.signal(Signal::SIGCONT);
    terminal.wait_for(SPIN_IS_FIRST);
}

#[test]
fn shows_where_a_process_waits() {
    let mut terminal = Terminal::run("exec runwind top --off-cpu -- sleep 1000");
    terminal.wait_for(r"100.0% libc.so.6 clock_nanosleep\n");
}

#[test]
fn ctrl_c_a_signal_and_the_end_of_the_target_restore_the_terminal() {
    fn signal(terminal: &Terminal, signal: Signal) {
        kill(Pid::from_raw(terminal.child.id() as i32), signal).unwrap();
    }
    let ways_out: [fn(&mut Terminal, &mut Running); 4] = [
        |terminal, _| terminal.press("\x03"),
        |terminal, _| signal(terminal, Signal::SIGTERM),
        |terminal, _| signal(terminal, Signal::SIGUSR1),
        |_, target| target.tell(),
    ];
    for leave in ways_out {
        let (mut running, pid) = spinner();
        let mut terminal = Terminal::top(&format!("-p {pid}"));
        terminal.wait_for("q quit");
        leave(&mut terminal, &mut running);
        terminal.assert_ends_with(0);
    }
}

#[test]
fn a_command_keeps_off_the_screen_and_gives_its_status() {
    Terminal::top("-- sh -c 'echo out; echo error >&2; read -r line; exit 7'").assert_ends_with(7);
    let mut missing = Terminal::top("-- no-such-command");
    assert_eq!(missing.status(), Some(127));
    assert!(missing.is_as_it_was());
}

#[test]
fn quitting_and_a_hangup_end_the_command() {
    let folder = scratch();
    let file = folder.path().join("pid");
    for hangs_up in [false, true] {
        let script = format!("trap \"\" HUP; echo $$ >{}; exec sleep 1000", file.display());
        let mut terminal = Terminal::top(&format!("-- sh -c '{script}'"));
        terminal.wait_for("q quit");
        let text = || fs::read_to_string(&file).unwrap_or_default();
        wait_until("the command runs", || text().ends_with('\n'));
        if hangs_up {
            terminal.master = None;
        } else {
            terminal.press("q");
        }
        assert!(matches!((terminal.status(), hangs_up), (Some(0), _) | (Some(1), true)));
        assert_eq!(proc_file(text().trim().parse().unwrap(), "comm"), "");
        fs::remove_file(&file).unwrap();
    }
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_fg() {
    let (_running, pid) = spinner();
    let script = format!("set -m; runwind top -F99 -p {pid}; echo away; read -r line; fg");
    let mut terminal = Terminal::run(&script);
    terminal.wait_for("q quit");
    terminal.press("\x1a");
    terminal.wait_for("away");
    assert!(terminal.is_as_it_was());
    terminal.press("\n");
    terminal.wait_for(SPIN_IS_FIRST);
    terminal.press("q");
    assert_eq!(terminal.status(), Some(0));
    assert!(terminal.is_as_it_was());
}
