// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the tests share.

mod agent;
mod arch;
mod cgroup;
mod folded;
mod forked;
mod jobs;
mod module;
mod mounts;
mod perf_event;
mod process;
mod recording;
mod stack;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub use agent::*;
pub use arch::*;
pub use cgroup::*;
pub use folded::*;
pub use forked::*;
pub use jobs::*;
pub use module::*;
pub use mounts::*;
pub use perf_event::*;
pub use process::*;
pub use recording::*;
pub use stack::*;

/// The program built from `programs/NAME.c`, or by a `rules.mk` there.
pub fn program(name: &str) -> PathBuf {
    let folder = std::env::var_os("RUST_UNWIND_PROGRAMS").expect("scripts/test-guest sets this");
    let path = Path::new(&folder).join(name);
    assert!(path.exists(), "{} was not built", path.display());
    path
}

/// An empty folder on overlayfs, removed when dropped.
pub fn scratch() -> tempfile::TempDir {
    tempfile::tempdir().unwrap()
}

/// `runwind` with arguments that are separated by spaces.
pub fn runwind(arguments: &str) -> Command {
    let mut command = Command::new("runwind");
    command.args(arguments.split_whitespace());
    command
}

/// Runs a shell command when dropped, so that a failed test leaves the guest as it found it.
pub struct Undo(pub String);

impl Drop for Undo {
    fn drop(&mut self) {
        let finished = run(Command::new("sh").args(["-c", &self.0]));
        if !std::thread::panicking() {
            finished.success();
        }
    }
}

/// Sets aside huge pages, until the result is dropped.
#[cfg(not(target_arch = "s390x"))]
pub fn huge_pages(count: u32) -> Undo {
    std::fs::write("/proc/sys/vm/nr_hugepages", count.to_string()).unwrap();
    Undo("echo 0 >/proc/sys/vm/nr_hugepages".into())
}

/// A hexadecimal number, with or without `0x`.
#[track_caller]
pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).expect(text)
}

/// The address that nm gave for `symbol` when the program `name` was built. In a
/// position-independent program from GNU ld, that of code is also its file offset.
#[track_caller]
pub fn symbol_address(name: &str, symbol: &str) -> u64 {
    let listing = std::fs::read_to_string(program(&format!("{name}.symbols"))).unwrap();
    let line = listing.lines().find(|line| line.ends_with(&format!(" {symbol}"))).expect(symbol);
    hex(line.split(' ').next().unwrap())
}

/// The address of a kernel function.
#[track_caller]
pub fn kernel_symbol(name: &str) -> u64 {
    static SYMBOLS: LazyLock<String> =
        LazyLock::new(|| std::fs::read_to_string("/proc/kallsyms").unwrap());
    let suffix = format!(" {name}");
    let line = SYMBOLS.lines().find(|line| line.ends_with(&suffix)).expect(name);
    let address = hex(line.split(' ').next().unwrap());
    assert_ne!(address, 0);
    address
}

/// Whether this is the kernel with KASAN and kmemleak, which is many times slower.
pub fn is_debug_kernel() -> bool {
    Path::new("/sys/kernel/debug/kmemleak").exists()
}

/// x86-64 has a PMU only under KVM, and QEMU emulates arm64's.
pub fn has_pmu() -> bool {
    let devices = std::fs::read_dir("/sys/bus/event_source/devices").unwrap();
    devices.flatten().any(|pmu| {
        pmu.file_name() == "cpu" || pmu.file_name().as_encoded_bytes().starts_with(b"armv8")
    })
}
