// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A goroutine that runs while it is being copied.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use runwind_elf::Elf;
use runwind_handoff::{Architecture, End, Finisher, GoRuntime, LiveMemory, Mapping, Snapshot};

/// The program, whose goroutine takes a turn in the middle of one of the reads.
struct Target {
    child: RefCell<Child>,
    memory: File,
    reads_before_turn: Cell<Option<u32>>,
}

impl Target {
    fn wait_until_parked(child: &mut Child) {
        child.stdout.as_mut().unwrap().read_exact(&mut [0; b"end\n".len()]).unwrap();
    }
}

impl LiveMemory for Target {
    fn read(&self, address: u64, size: u64) -> Vec<u8> {
        let left = self.reads_before_turn.get();
        self.reads_before_turn.set(left.and_then(|left| left.checked_sub(1)));
        let mut bytes = vec![0; size as usize];
        let length = self.memory.read_at(&mut bytes, address).unwrap_or(0);
        if left == Some(0) {
            let mut child = self.child.borrow_mut();
            child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
            Self::wait_until_parked(&mut child);
            self.memory.read_exact_at(&mut bytes[..length / 2], address).unwrap();
        }
        bytes.truncate(length);
        bytes
    }
}

#[test]
fn a_copy_is_refused_if_the_goroutine_ran_during_any_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("program");
    let source =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../dev/guest-tests/programs/stack/go/main.go");
    let mut build = Command::new("go");
    build.env("CGO_ENABLED", "0").args(["build", "-buildvcs=false", "-ldflags=-s -w", "-o"]);
    assert!(build.arg(&path).arg(source).status().unwrap().success());
    let mut command = Command::new(&path);
    let mut child =
        command.arg("turns").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    Target::wait_until_parked(&mut child);
    let memory = File::open(format!("/proc/{}/mem", child.id())).unwrap();
    let target = Target { child: child.into(), memory, reads_before_turn: Cell::new(None) };

    let elf = Arc::new(Elf::open(File::open(&path).unwrap()).unwrap());
    let text = *elf.code_segment(elf.entry()).unwrap();
    let (start, end) = (text.addresses().start, text.addresses().end);
    let mappings =
        [Mapping { start, end, file_offset: text.file_offset, object: 1, section: None }];
    let process = Snapshot { mappings: &mappings, ..Snapshot::blank(Architecture::X86_64) };
    let runtime = GoRuntime::find(&elf, &mappings[0], &target).unwrap();
    let callers = |address| {
        let copy = runtime.copy(&target, &runtime.goroutine(&target, address)?, 1 << 20)?;
        let finished =
            Finisher::new(100).finish_goroutine(&copy, &process, &mut |_| Some(elf.clone()));
        assert_eq!(finished.end, End::Outermost);
        let names = finished.frames.iter().map(|frame| {
            let address = elf.address_of(frame.address().for_lookup()).unwrap();
            String::from_utf8_lossy(elf.go_table().unwrap().function(address).unwrap().name)
        });
        Some(Vec::from_iter(names).join(";"))
    };
    let mut all = runtime.list(&target).unwrap().into_iter();
    let moving = all.find(|&g| callers(g).is_some_and(|names| names.contains("main.takesTurns")));
    let moving = moving.unwrap();

    // The `g`, its stack, the `g`, its stack and the `g` are read. Each turn changes the chain.
    let chains = ["main.rightInner;main.rightOuter", "main.leftInner;main.leftOuter"];
    for (reads, chain) in (1..4).zip(chains.iter().cycle()) {
        target.reads_before_turn.set(Some(reads));
        assert_eq!(callers(moving), None, "a turn after {reads} reads");
        assert!(callers(moving).unwrap().contains(chain));
    }
    let mut child = target.child.into_inner();
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
}
