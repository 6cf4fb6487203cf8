// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A C program needs nothing but the uapi header.

use std::process::Command;

use crate::support::{program, run, runwind, scratch};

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
