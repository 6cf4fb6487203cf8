// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CRuby.

use std::path::PathBuf;
use std::process::Command;

use runwind_elf::Elf;
use runwind_runtimes::Interpreter;

use crate::notes::Call;
use crate::observer::calls;
use crate::rubies::rubies;
use crate::tracer::{script, trace, Run};

fn run(mut ruby: Command, name: &str) -> Run {
    println!("{ruby:?}");
    trace(ruby.arg(script(&format!("ruby/{name}"))))
}

/// The system's library.
fn library() -> PathBuf {
    let source = "print File.read('/proc/self/maps')[%r{/\\S*libruby\\S*}]";
    let output = Command::new("/usr/bin/ruby").args(["-e", source]).output().unwrap();
    String::from_utf8(output.stdout).unwrap().into()
}

#[test]
fn each_stack_is_as_the_program_notes_it() {
    for ruby in rubies() {
        let run = run(ruby, "noted.rb");
        assert!(run.assert_as_noted() > 200);
        let outline = run.outline("callback");
        // Classes and YJIT's frames are not in every version.
        let names = outline.split(';').filter_map(|name| name.rsplit(['#', '.']).next());
        let names =
            Vec::from_iter(names.filter(|&name| name != "<>").skip_while(|&name| name != "<main>"));
        assert_eq!(
            names.join(";"),
            "<main>;through_c;call;<fiddle>;<libffi>;<libc>;<libffi>;<fiddle>;call;readable_real?;<libc>"
        );
    }
}

#[test]
fn no_instruction_has_an_impossible_stack() {
    for ruby in rubies() {
        let run = run(ruby, "calls.rb");
        // Any system call ends the stepping, such as that of a compiler which is still at work.
        let is_last_of_round = |call: &Call| call.name.ends_with("yield");
        assert!(run.stepped.iter().flatten().any(is_last_of_round));
        let verdicts = run.verdicts();
        println!("{verdicts:#?}");
        // The native stack changes a few instructions after the fiber, and in a `longjmp`.
        verdicts.assert_whole(5000, 300);
    }
}

#[test]
fn an_unknown_version_is_marked() {
    let (library, folder) = (library(), tempfile::tempdir().unwrap());
    let mut bytes = std::fs::read(&library).unwrap();
    let elf = Elf::from_bytes(bytes.clone()).unwrap();
    let symbols = elf.all_symbols().unwrap();
    let (_, version) = symbols.iter().find(|(_, symbol)| symbol.name == b"ruby_version").unwrap();
    let segment = elf
        .segments()
        .iter()
        .find(|segment| segment.addresses().contains(&version.address))
        .unwrap();
    bytes[(version.address - segment.address + segment.file_offset) as usize] = b'9';
    let changed = folder.path().join("renamed");
    std::fs::write(&changed, &bytes).unwrap();

    let interpreter = Interpreter::recognise(&Elf::from_bytes(bytes).unwrap()).unwrap();
    assert!(interpreter.unknown_version().unwrap().starts_with("Ruby 9."));
    let mut ruby = Command::new("/usr/bin/ruby");
    ruby.env("LD_PRELOAD", changed).args([
        "--disable-gems",
        "-e",
        "File.readable_real?('/noted/a')",
    ]);
    let names =
        Vec::from_iter(calls(&trace(&mut ruby).stacks["a"]).into_iter().map(|call| call.name));
    assert_eq!(names, ["[UnknownVersion]"]);
}
