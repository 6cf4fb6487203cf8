// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A C program needs nothing but the uapi header.

use std::process::Command;

use crate::support::{hex, program, run, runwind, scratch, symbol_address};

#[test]
fn unwinds_itself_by_an_uploaded_table() {
    let (client, folder) = (program("ioctl/client"), scratch());
    let table = folder.path().join("table");
    run(runwind("sframe convert").arg(&client).arg("-o").arg(&table)).success();
    assert_eq!(run(Command::new(client).arg(table)).success().stdout, "the frames agree\n");
}

#[test]
fn unwinds_itself_by_its_own_section() {
    let finished = run(&mut Command::new(program("ioctl/client_sframe"))).success();
    assert_eq!(finished.stdout, "the frames agree\n");
}

#[test]
fn the_first_program_of_the_manual_gets_its_whole_stack() {
    let output = run(&mut Command::new(program("ioctl/manual"))).success().stdout;
    assert!(output.ends_with("\na complete stack of 5 frames\n"), "{output}");
    let object = |file: &str| {
        let mut files = output.lines().filter_map(|line| line.split_once(" is "));
        files.find(|(_, path)| path.ends_with(file)).unwrap().0
    };
    let (own, libc) = (object("/manual"), object("/libc.so.6"));
    let (objects, offsets): (Vec<_>, Vec<_>) =
        output.lines().filter_map(|line| line.split_once(", offset ")).unzip();
    assert_eq!(objects, [libc, own, libc, libc, own], "{output}");
    for (frame, function, size) in [(1, "main", 0x200), (4, "_start", 0x60)] {
        let start = symbol_address("ioctl/manual", function);
        assert!((start + 1..start + size).contains(&hex(offsets[frame])), "{function}: {output}");
    }
}

#[test]
fn the_steps_of_the_manual_find_an_interpreter_s_frames() {
    let output = run(&mut Command::new(program("ioctl/toy_interpreter"))).success().stdout;
    assert_eq!(output, "inner, line 34\nouter, line 12\n");
}
