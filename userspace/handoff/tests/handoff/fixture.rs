// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An assembled object, and threads that run it.

use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use runwind_elf::Elf;
use runwind_handoff::{
    Architecture, Chunk, Finished, Finisher, Frame, Hijack, Mapping, Method, Snapshot, Walked,
};

pub const OBJECT: u32 = 7;
pub const BASE: u64 = 0x5000_0000;
pub const SP: u64 = 0x7000_0000;
pub const RBX: usize = 3;
pub const RBP: usize = 6;

pub struct Fixture {
    pub image: Vec<u8>,
    labels: HashMap<String, u64>,
}

pub static FIXTURE: LazyLock<Fixture> = LazyLock::new(|| Fixture::build("", ""));

impl Fixture {
    /// Assembles it with `flags`, and has objcopy make `changes`.
    pub fn build(flags: &str, changes: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/handoff/fixture.S");
        let script =
            format!("gcc -shared -nostdlib {flags} \"$0\" -o a && objcopy {changes} a && nm a");
        let mut shell = Command::new("sh");
        let output = shell.args(["-c", &script, source]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let label = |line: &str| {
            let (address, name) = line.split_once(" t ")?;
            Some((name.to_owned(), u64::from_str_radix(address, 16).ok()?))
        };
        let labels = String::from_utf8(output.stdout).unwrap().lines().filter_map(label).collect();
        Self { image: std::fs::read(folder.path().join("a")).unwrap(), labels }
    }

    /// The virtual address of `label`. Its link-time address is its file offset.
    pub fn at(&self, label: &str) -> u64 {
        BASE + self.labels[label]
    }

    /// A thread at `pc`, with `stack` from SP up.
    pub fn thread(&self, pc: u64, stack: &[u64]) -> Thread {
        let mut registers = [0; 32];
        registers[7] = SP;
        let end = BASE + self.image.len() as u64;
        Thread {
            elf: Elf::from_bytes(self.image.clone()).ok().map(Arc::new),
            architecture: Architecture::X86_64,
            pc,
            registers,
            stack_cut: false,
            hijacks: Vec::new(),
            mappings: vec![Mapping {
                start: BASE,
                end,
                file_offset: 0,
                object: OBJECT,
                section: None,
            }],
            memory: vec![(SP, bytes_of(stack))],
        }
    }
}

pub fn at(label: &str) -> u64 {
    FIXTURE.at(label)
}

pub fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// The frame at `address` in the fixture.
pub fn frame(address: u64, method: Method) -> Frame {
    let interrupted = method == Method::Registers;
    Frame { offset: address - BASE, object: OBJECT, method, interrupted }
}

pub struct Thread {
    pub elf: Option<Arc<Elf>>,
    pub architecture: Architecture,
    pub pc: u64,
    pub registers: [u64; 32],
    pub stack_cut: bool,
    pub hijacks: Vec<Hijack>,
    pub mappings: Vec<Mapping>,
    pub memory: Vec<(u64, Vec<u8>)>,
}

impl Thread {
    pub fn finish(&self) -> Finished {
        self.finish_with(&mut Finisher::new(100), None)
    }

    pub fn finish_with(&self, finisher: &mut Finisher, walked: Option<Walked>) -> Finished {
        let chunks = self.memory.iter().map(|(address, bytes)| Chunk { address: *address, bytes });
        let snapshot = Snapshot {
            architecture: self.architecture,
            pc: self.pc,
            registers: self.registers,
            known_registers: u32::MAX,
            initial_sp: SP + (1 << 20),
            return_address_mask: u64::MAX,
            hijacks: &self.hijacks,
            stack_cut: self.stack_cut,
            walked,
            mappings: &self.mappings,
            memory: &chunks.collect::<Vec<_>>(),
        };
        finisher.finish(&snapshot, &mut |object| self.elf.clone().filter(|_| object == OBJECT))
    }
}
