// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tables on disk.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use runwind_elf::{convert, TableCache};

use crate::support::Workshop;

const BUILD: &str = "gcc -O2 -Wl,--build-id=0xfeed main.c -o out";

fn entries(workshop: &Workshop) -> Vec<PathBuf> {
    fs::read_dir(workshop.path("cache")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn assert_right_table(workshop: &Workshop, name: &str) {
    let elf = workshop.elf(name);
    let cached = TableCache::at(workshop.path("cache")).table(&elf, &mut |_, _| {}).unwrap();
    assert!(cached == convert(&elf).unwrap(), "{name}");
}

#[test]
fn a_table_is_stored_once_and_privately() {
    let workshop = Workshop::after(BUILD);
    assert_right_table(&workshop, "out");
    let [entry] = &entries(&workshop)[..] else { panic!("not one entry") };
    assert!(entry.file_name().unwrap().to_str().unwrap().starts_with("feed-"));
    let stored = entry.metadata().unwrap();
    assert_eq!((stored.mode() | workshop.path("cache").metadata().unwrap().mode()) & 0o077, 0);
    assert_right_table(&workshop, "out");
    assert_eq!(entry.metadata().unwrap().ino(), stored.ino());
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let workshop = Workshop::after(BUILD);
    assert_right_table(&workshop, "out");
    let entry = entries(&workshop).remove(0);
    let good = fs::read(&entry).unwrap();
    for position in 0..good.len() {
        let mut flipped = good.clone();
        flipped[position] ^= 1;
        for damaged in [&flipped[..], &good[..position]] {
            fs::write(&entry, damaged).unwrap();
            assert_right_table(&workshop, "out");
            assert_eq!(fs::read(&entry).unwrap(), good);
        }
    }
}

#[test]
fn files_with_the_same_build_id_or_none_keep_their_own_tables() {
    let workshop = Workshop::after(&format!(
        "{BUILD} -g -fno-asynchronous-unwind-tables; strip out -o stripped
         objcopy -R .eh_frame stripped gutted
         for level in 0 2; do gcc -O$level -Wl,--build-id=none main.c -o plain$level; done"
    ));
    let names = ["stripped", "out", "gutted", "plain0", "plain2"];
    names.iter().chain(&names).for_each(|name| assert_right_table(&workshop, name));
    assert_eq!(entries(&workshop).len(), names.len());

    // An entry is not believed under another's name.
    let entries = entries(&workshop);
    for other in &entries[1..] {
        fs::copy(&entries[0], other).unwrap();
    }
    names.iter().for_each(|name| assert_right_table(&workshop, name));
}

#[test]
fn s390x_files_that_differ_only_in_their_instructions_keep_their_own_tables() {
    let workshop = Workshop::new();
    // Only the first gives up its frame, which the CFI of neither says.
    for (name, register) in [("epilogue", 15), ("other", 1)] {
        let code =
            format!("aghi %r15, -160; .cfi_def_cfa_offset 320; aghi %r{register}, 160; br %r14");
        workshop.write("f.s", format!(".cfi_startproc; {code}; .cfi_endproc\n"));
        workshop.run(&format!(
            "s390x-linux-gnu-gcc -shared -nostdlib -Wl,--build-id=none f.s -o {name}"
        ));
        assert_right_table(&workshop, name);
    }
    assert!(
        convert(&workshop.elf("epilogue")).unwrap() != convert(&workshop.elf("other")).unwrap()
    );
}

#[test]
fn a_folder_that_others_can_write_is_not_used() {
    let workshop = Workshop::after(&format!("{BUILD}; mkdir cache"));
    for mode in [0o770, 0o707, 0o1777] {
        fs::set_permissions(workshop.path("cache"), fs::Permissions::from_mode(mode)).unwrap();
        assert!(!TableCache::at(workshop.path("cache")).is_usable());
        assert_right_table(&workshop, "out");
        assert!(entries(&workshop).is_empty());
    }
}

#[test]
fn a_folder_that_others_can_replace_is_neither_used_nor_made() {
    let workshop = Workshop::after(
        "mkdir -m 700 own own/cache; mkdir -m 770 group; mkdir -m 707 all; mkdir -m 1777 sticky
         mkdir -m 700 group/old all/old; ln -s ../own all/link; ln -s all/old indirect
         ln -s loop loop; ln -s own/../sticky relative; ln -s $PWD/own absolute",
    );
    let is_usable = |name| TableCache::at(workshop.path(name)).is_usable();
    for name in ["group/old", "group/new", "all/old/new", "all/link/cache", "indirect", "loop"] {
        assert!(!is_usable(name), "{name}");
    }
    assert_eq!(workshop.run("find . -name new"), "");
    for name in ["sticky/a/b", "relative/c", "absolute/cache/", "absolute/./d/../e"] {
        assert!(is_usable(name) && workshop.path(name).is_dir(), "{name}");
    }
}

#[test]
fn the_folder_that_was_checked_is_the_one_that_is_used() {
    let workshop = Workshop::after(BUILD);
    let cache = TableCache::at(workshop.path("cache"));
    workshop.run("mv cache checked; mkdir -m 777 cache");
    cache.table(&workshop.elf("out"), &mut |_, _| {}).unwrap();
    assert_eq!(workshop.run("dirname */*.table"), "checked\n");
}

#[test]
fn an_entry_that_others_can_write_or_that_is_no_file_is_replaced() {
    let workshop = Workshop::after(BUILD);
    assert_right_table(&workshop, "out");
    let entry = entries(&workshop).remove(0);
    for change in ["chmod g+w $e", "chmod o+w $e", "mv $e x; ln -s ../x $e", "rm $e; mkfifo $e"] {
        workshop.run(&format!("e={}; {change}", entry.display()));
        assert_right_table(&workshop, "out");
        assert_eq!(entry.symlink_metadata().unwrap().mode(), 0o100600, "{change}");
    }
}

#[test]
fn an_unusable_folder_only_means_no_caching() {
    assert_right_table(&Workshop::after(&format!("{BUILD}; touch cache")), "out");

    let workshop = Workshop::after(BUILD);
    let (cache, elf) = (TableCache::at(workshop.path("cache")), workshop.elf("out"));
    fs::remove_dir(workshop.path("cache")).unwrap();
    assert!(cache.table(&elf, &mut |_, _| {}).unwrap() == convert(&elf).unwrap());
}

#[test]
fn concurrent_writers_leave_one_whole_entry() {
    let workshop = Workshop::after(BUILD);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_right_table(&workshop, "out"));
        }
    });
    assert_eq!(entries(&workshop).len(), 1);
}

/// No other test reads these variables.
#[test]
fn the_environment_names_the_users_folder() {
    let workshop = Workshop::new();
    std::env::set_var("XDG_CACHE_HOME", workshop.path("xdg"));
    std::env::set_var("RUNWIND_CACHE", workshop.path("own"));
    for expected in [[true, false], [true, true]] {
        assert!(TableCache::for_user().is_usable());
        assert_eq!(["own", "xdg/runwind"].map(|name| workshop.path(name).is_dir()), expected);
        std::env::remove_var("RUNWIND_CACHE");
    }
}

#[test]
fn the_entries_that_were_used_longest_ago_are_evicted() {
    let workshop = Workshop::after(&format!("{BUILD}; gcc -O0 main.c -o new"));
    assert_right_table(&workshop, "out");
    let used = entries(&workshop).remove(0);
    let plant = |path: &PathBuf, size: Option<u64>, second: u64| {
        let file = fs::File::options().create(true).append(true).open(path).unwrap();
        if let Some(size) = size {
            file.set_len(size).unwrap();
        }
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(second)).unwrap();
    };
    let other = |number: u64| workshop.path(&format!("cache/aa-{number:032x}.table"));
    let foreign = workshop.path("cache/my-dinner.table");
    plant(&used, None, 0);
    plant(&foreign, Some(1 << 31), 0);
    (1..=5000).for_each(|number| plant(&other(number), Some(1), number));

    assert_right_table(&workshop, "out");
    assert_right_table(&workshop, "new");
    assert!((3000..=4096).contains(&entries(&workshop).len()));
    assert!(used.exists() && foreign.exists() && other(5000).exists() && !other(1).exists());

    plant(&other(4999), Some(1 << 30), 4999);
    workshop.run("gcc -O1 main.c -o newer");
    assert_right_table(&workshop, "newer");
    assert!(other(5000).exists() && !other(4999).exists());
}
