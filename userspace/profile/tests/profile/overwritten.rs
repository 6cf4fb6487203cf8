// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A program that is overwritten in place, between its samples and the reading of its DWARF.

use std::sync::Arc;
use std::time::Duration;

use runwind_profile::{RawSample, Symbolizer};

use crate::debug_info::{describe, Built};
use crate::support::{interrupted, object_id, BLANK};

/// Of the same size and layout, with other names.
const REBUILD: &str =
    "sed 's/inner/other/; s/hidden/second/' a.c >b.c; gcc -O2 -g $FLAGS b.c -o new
    truncate -r prog new";
/// Too large to be kept in memory.
const ENLARGE: &str = "truncate -s 17M prog";

/// What is found at the program's addresses, and the warnings, if `script` runs once it is sampled.
fn found_after(built: &Built, script: &str) -> (Vec<String>, Vec<String>) {
    let elf = Arc::new(built.root.elf("prog"));
    elf.preserve();
    let mut symbolizer = Symbolizer::with_root(built.root.path(""));
    symbolizer.add_object(object_id(1), b"/bin/prog".to_vec(), Some(elf.clone()));
    let mut sample = |&address| {
        let user = &[interrupted(1, elf.file_offset_of(address).unwrap())];
        symbolizer.symbolize(&RawSample { user, ..BLANK })
    };
    let samples: Vec<_> = built.addresses.iter().map(&mut sample).collect();
    built.root.run(script);
    assert!(symbolizer.read_debug_info(Duration::MAX));
    (
        samples.iter().map(|sample| describe(symbolizer.tables(), sample)).collect(),
        symbolizer.warnings(),
    )
}

#[test]
fn a_small_program_keeps_its_own_lines() {
    let built = Built::c("");
    assert_eq!(
        found_after(&built, &format!("{REBUILD}; cp new prog")),
        (built.truth.clone(), Vec::new())
    );
}

#[test]
fn a_large_program_gets_none_of_the_new_lines() {
    for (flags, overwrite) in [
        ("", "cp new prog"),
        ("", "touch -r prog new; cp -p new prog"),
        ("", "strip prog"),
        ("-Wl,--build-id=none", "dd if=new of=prog conv=notrunc count=64"),
    ] {
        let built = Built::c(flags);
        built.root.run(&format!("{ENLARGE}; touch -d yesterday prog"));
        let (found, warnings) =
            found_after(&built, &format!("FLAGS={flags}; {REBUILD}; {overwrite}"));
        assert!(found.iter().all(|line| line == "main ?" || line == "hidden ?"), "{found:#?}");
        assert_eq!(warnings, ["/bin/prog: cannot read its DWARF: the file has been overwritten"]);
    }
}

#[test]
fn a_program_that_is_only_touched_replaced_or_deleted_keeps_its_lines() {
    for (flags, script) in
        [("", "touch prog"), ("-Wl,--build-id=none", "chmod 700 prog; mv a.c prog")]
    {
        let built = Built::c(flags);
        built.root.run(ENLARGE);
        assert_eq!(found_after(&built, script), (built.truth.clone(), Vec::new()), "{script}");
    }
}

#[test]
fn symbols_that_are_read_too_late_are_not_those_of_the_new_program() {
    let built = Built::c("");
    let elf = built.root.elf("prog");
    built.root.run(&format!("{REBUILD}; cp new prog"));
    assert_eq!(elf.symbols().unwrap_err().to_string(), "the file has been overwritten");
}
