// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Each instruction of those functions of Go's whose frame sizes mislead, as objdump lists them.

use std::fs::File;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use runwind_core::address::{Address, SectionOffset};
use runwind_elf::{convert, Elf};
use runwind_handoff::{Architecture, Chunk, End, Finished, Finisher, Mapping, Snapshot};

use crate::emulated::output;

const SP: u64 = 0x7000_0000;

/// Go's and binutils' names of an architecture, and a snapshot's numbers of its registers.
struct Target {
    architecture: Architecture,
    names: [&'static str; 2],
    sp: usize,
    result: usize,
    /// The link register, and where a function keeps its own link while it calls `morestack`.
    links: Option<[usize; 2]>,
}

static PROGRAMS: LazyLock<[Program; 4]> = LazyLock::new(|| {
    [
        (Architecture::X86_64, ["amd64", "x86_64"], 7, 0, None),
        (Architecture::I386, ["386", "x86_64"], 7, 0, None),
        (Architecture::Arm64, ["arm64", "aarch64"], 31, 0, Some([30, 3])),
        (Architecture::S390x, ["s390x", "s390x"], 15, 2, Some([14, 5])),
    ]
    .map(|(architecture, names, sp, result, links)| {
        Program::build(Target { architecture, names, sp, result, links })
    })
});

struct Program {
    target: Target,
    elf: Arc<Elf>,
    listing: String,
}

impl Program {
    fn build(target: Target) -> Self {
        let (folder, [name, cpu]) = (tempfile::tempdir().unwrap(), target.names);
        let path = folder.path().join("program");
        let source =
            concat!(env!("CARGO_MANIFEST_DIR"), "/../dev/guest-tests/programs/frames/go/main.go");
        let mut go = Command::new("go");
        go.envs([("CGO_ENABLED", "0"), ("GOARCH", name)]);
        output(go.args(["build", "-buildvcs=false", "-ldflags=-w", "-o"]).arg(&path).arg(source));
        let mut objdump = Command::new(format!("{cpu}-linux-gnu-objdump"));
        let listing = output(objdump.args(["-d", "--no-show-raw-insn"]).arg(&path));
        let elf = Arc::new(Elf::open(File::open(path).unwrap()).unwrap());
        Self { target, elf, listing: String::from_utf8(listing).unwrap() }
    }

    /// The address and the text of each instruction of `function`, without its padding.
    fn instructions(&self, function: &str) -> Vec<(u64, &str)> {
        let headings = [".abi0", ""].map(|suffix| format!("<{function}{suffix}>:\n"));
        let (_, body) = headings.iter().find_map(|it| self.listing.split_once(it)).unwrap();
        let lines = body.lines().map_while(|line| line.trim().split_once(":\t"));
        let lines = lines.filter(|(_, text)| !["int3", "udf", ".long"].contains(&mnemonic(text)));
        lines.map(|(address, text)| (u64::from_str_radix(address, 16).unwrap(), text)).collect()
    }

    /// Where `caller`'s call of `callee` returns to.
    fn return_address(&self, caller: &str, callee: &str) -> u64 {
        let code = self.instructions(caller);
        code[code.iter().position(|(_, text)| text.contains(&format!("<{callee}"))).unwrap() + 1].0
    }

    /// The frames and the end of a thread at `pc` that has `registers`, and `word` at its SP.
    fn finish(&self, pc: u64, mut registers: [u64; 32], word: u64) -> (Vec<u64>, End) {
        let text = self.elf.code_segment(pc).unwrap();
        let (start, end) = (text.addresses().start, text.addresses().end);
        registers[self.target.sp] = SP;
        let mut stack = word.to_le_bytes().to_vec();
        stack.resize(512, 0);
        let snapshot = Snapshot {
            pc,
            registers,
            known_registers: u32::MAX,
            mappings: &[Mapping {
                start,
                end,
                file_offset: text.file_offset,
                object: 1,
                section: None,
            }],
            memory: &[Chunk { address: SP, bytes: &stack }],
            ..Snapshot::blank(self.target.architecture)
        };
        let Finished { frames, end } =
            Finisher::new(100).finish(&snapshot, &mut |_| Some(self.elf.clone()));
        (frames.iter().map(|frame| self.elf.address_of(frame.offset).unwrap()).collect(), end)
    }
}

fn mnemonic(text: &str) -> &str {
    text.split_whitespace().next().unwrap()
}

#[test]
fn only_the_parent_has_a_caller_after_a_clone() {
    for program in PROGRAMS.iter() {
        let (code, [name, _]) = (program.instructions("runtime.clone"), program.target.names);
        let find = |wanted: &[&str]| {
            code.iter().position(|(_, text)| wanted.contains(&mnemonic(text))).unwrap()
        };
        let after_call = find(&["syscall", "int", "svc"]) + 1;
        let forks = ["je", "b.eq", "cgije"];
        let branch = (after_call..).find(|&at| forks.contains(&mnemonic(code[at].1))).unwrap();
        let child = find(&["ret", "br"]) + 1;
        assert!(code[branch].1.contains(&format!("{:x} <", code[child].0)), "{name}");

        // The child inherits the link register, so it has a return address to be misled by.
        let caller = program.return_address("runtime.newosproc.func1", "runtime.clone");
        let finish = |pc, result| {
            let mut registers = [caller; 32];
            registers[program.target.result] = result;
            program.finish(pc, registers, caller)
        };
        for &(pc, text) in &code[..child] {
            assert!(finish(pc, 1234).0.starts_with(&[pc, caller]), "{name}: {text}");
        }
        for &(pc, text) in &code[..after_call] {
            assert!(finish(pc, 0).0.starts_with(&[pc, caller]), "{name}: {text}");
        }
        let shared = code[after_call..=branch].iter().map(|instruction| (instruction, 0));
        let table = convert(&program.elf).ok();
        assert_eq!(table.is_some(), name != "386");
        for (&(pc, text), result) in shared.chain(code[child..].iter().map(|it| (it, 1234))) {
            assert_eq!(finish(pc, result), (vec![pc], End::Outermost), "{name}: {text}");
            let rule = table.as_ref().and_then(|table| {
                let offset = SectionOffset::between(Address(table.address), Address(pc));
                table.section().unwrap().find(offset).unwrap()
            });
            assert!(rule.is_none_or(|rule| rule.is_outermost()), "{name}: {text}");
        }
    }
}

#[test]
fn a_function_that_asks_for_more_stack_keeps_its_caller() {
    for program in PROGRAMS.iter() {
        let Some([link, caller_link]) = program.target.links else { continue };
        let mut registers = [0; 32];
        registers[link] = program.return_address("main.deep", "runtime.morestack_noctxt");
        registers[caller_link] = program.return_address("main.worker", "main.deep");
        for (pc, text) in program.instructions("runtime.morestack_noctxt") {
            let (frames, _) = program.finish(pc, registers, 0);
            assert_eq!(frames, [pc, registers[link], registers[caller_link]], "{text}");
        }
    }
}
