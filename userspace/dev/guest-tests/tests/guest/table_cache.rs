// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Root's table cache, where another user has a hand in the way to it. That takes two users.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use runwind_elf::{Elf, TableCache};

use crate::support::*;

fn shell(folder: &tempfile::TempDir, script: &str) -> String {
    run(Command::new("sh").args(["-ec", script]).current_dir(folder)).success().stdout
}

#[test]
fn nothing_of_another_user_is_on_the_way() {
    let folder = scratch();
    shell(
        &folder,
        "mkdir own theirs theirs/roots; mkdir -m 1777 sticky
         ln -s ../own sticky/roots; ln -s ../own sticky/theirs; chown -h 65534 theirs sticky/theirs",
    );
    let is_usable = |name| TableCache::at(folder.path().join(name)).is_usable();
    for name in ["theirs", "theirs/roots", "theirs/new", "sticky/theirs", "sticky/theirs/new"] {
        assert!(!is_usable(name), "{name}");
    }
    assert_eq!(shell(&folder, "find . -name new"), "");
    assert!(is_usable("sticky/roots"));
}

#[test]
fn an_entry_of_another_user_is_replaced() {
    let folder = scratch();
    let elf = Elf::open(std::fs::File::open(program("files/chain")).unwrap()).unwrap();
    TableCache::at(&folder).table(&elf, &mut |_, _| {}).unwrap();
    let entry = folder.path().join(shell(&folder, "chown 65534 *.table; ls").trim());
    TableCache::at(&folder).table(&elf, &mut |_, _| {}).unwrap();
    assert_eq!(entry.metadata().unwrap().uid(), 0);
}

#[test]
fn under_sudo_the_callers_home_leads_nowhere() {
    let folder = scratch();
    shell(&folder, "mkdir -p system user/.cache own; ln -s ../../system user/.cache/runwind");
    shell(&folder, "chown -hR 65534 user");
    for home in ["user", "own"] {
        let mut record = runwind("record -o out.folded -- true");
        run(record.env("HOME", folder.path().join(home)).current_dir(&folder)).success();
    }
    assert_eq!(
        shell(&folder, "dirname $(find . -name '*.table') | uniq"),
        "./own/.cache/runwind\n"
    );
}
