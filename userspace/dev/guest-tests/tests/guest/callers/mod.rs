// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Stacks for other kernel code: the two examples, and a module that asks from awkward places.

pub mod contexts;
mod examples;
mod serving;

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

use nix::libc;
use runwind_client::uapi::{RUST_UNWIND_END_NO_AGENT, RUST_UNWIND_END_OUTERMOST};

use crate::support::*;

/// `getppid` as the kernel's function, which `callers/direct` calls.
pub const GETPPID: &str =
    by_arch("__x64_sys_getppid", "__arm64_sys_getppid", "__s390x_sys_getppid");

/// A stack, as both examples print it.
#[derive(Debug, Default)]
struct Printed {
    cookie: u64,
    tid: u32,
    end: u32,
    /// Both are innermost first. The libbpf example prints only one of them.
    addresses: Vec<u64>,
    in_files: Vec<(String, u64)>,
}

/// Lines of any other form are skipped.
fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Printed> {
    let mut stacks = Vec::<Printed>::new();
    for line in lines {
        let words = Vec::from_iter(line.split([' ', ',']).filter(|word| !word.is_empty()));
        match (&words[..], stacks.last_mut()) {
            (["stack", cookie, "of", "thread", tid, "end", end], _) => stacks.push(Printed {
                cookie: cookie.parse().unwrap(),
                tid: tid.parse().unwrap(),
                end: end.parse().unwrap(),
                ..Printed::default()
            }),
            (forms, Some(stack)) if line.starts_with("  ") => {
                for form in forms {
                    match form.split_once('+') {
                        Some((id, offset)) => stack.in_files.push((id.into(), hex(offset))),
                        None => stack.addresses.push(hex(form)),
                    }
                }
            }
            _ => {}
        }
    }
    stacks
}

/// A module from `scripts/build-callers`, which is unloaded when this is dropped.
pub fn load_caller(name: &str, parameters: &str) -> Undo {
    let folder = std::env::var_os("RUST_UNWIND_CALLERS").expect("scripts/test-guest sets this");
    let file = Path::new(&folder).join(format!("{name}.ko"));
    run(Command::new("insmod").arg(file).args(parameters.split_whitespace())).success();
    Undo(format!("rmmod {name}"))
}

/// One of the examples, while it probes.
trait Example {
    /// The next `count` stacks.
    fn take(&mut self, count: usize) -> Vec<Printed>;
}

struct ModuleExample {
    log: File,
    lines: Vec<String>,
    _loaded: Undo,
}

impl ModuleExample {
    fn start(comm: &str, function: &str) -> Self {
        let log = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg");
        let mut log = log.unwrap();
        log.seek(SeekFrom::End(0)).unwrap();
        let _loaded = load_caller("stacks_at", &format!("function={function} comm={comm}"));
        Self { log, lines: Vec::new(), _loaded }
    }

    /// All that are in the log by now, of which the last may be unfinished.
    fn logged(&mut self) -> Vec<Printed> {
        let mut record = [0; 2048];
        while let Ok(length) = self.log.read(&mut record) {
            let record = String::from_utf8_lossy(&record[..length]);
            self.lines.push(record.split_once(';').unwrap().1.trim_end().to_owned());
        }
        parse(self.lines.iter().map(String::as_str))
    }
}

impl Example for ModuleExample {
    fn take(&mut self, count: usize) -> Vec<Printed> {
        wait_until("the stacks are in the log", || self.logged().len() >= count);
        // Whoever prints a stack has finished when the log stands still.
        wait_until("the last stack is whole", || {
            let before = self.lines.len();
            std::thread::sleep(std::time::Duration::from_millis(300));
            (self.logged(), self.lines.len()).1 == before
        });
        let stacks = self.logged();
        self.lines.clear();
        stacks
    }
}

/// An agent that has begun to serve.
fn serving_agent(folder: &Path) -> Running {
    let _ = fs::remove_dir_all(folder.join("state"));
    let running = agent(folder, "");
    let recordings = || fs::read_dir(folder.join("state")).into_iter().flatten().count();
    wait_until("the agent has ended an interval", || recordings() >= 2);
    running
}

/// As the examples print it, with zeros after a short one.
fn build_id_of(file: &Path) -> String {
    let elf = runwind_elf::Elf::open(File::open(file).unwrap()).unwrap();
    let digits =
        String::from_iter(elf.build_id().unwrap().iter().map(|byte| format!("{byte:02x}")));
    format!("{digits:0<40}")
}
