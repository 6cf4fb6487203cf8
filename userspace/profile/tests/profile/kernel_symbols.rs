// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Kernel frames, named from a kallsyms of the test's own.

use std::fs;

use runwind_profile::{text, RawSample, Symbolizer};

use crate::program::Root;
use crate::support::BLANK;

const KALLSYMS: &str = "\
ffffffff81000000 T _stext
ffffffff81000000 T startup
ffffffff81000100 t __do_sys_getpid
ffffffff81000200 W weak_function
ffffffff81000300 T _etext
ffffffff82000000 D some_data
ffffffffc0002000 t _RNvCs1234_11rust_binder4poll\t[rust_binder]
ffffffffc0003000 t _RNvCs1234_6module3run\t[rust_unwind]
ffffffffc0003100 t _RNvCs1234_6module4walk\t[rust_unwind]
ffffffffc0001000 t ext4_read\t[ext4]
ffffffffc0001008 t $x\t[ext4]
";

/// `function object` for each address of one stack.
fn lookup(kallsyms: Option<&str>, kernel: &[u64]) -> Vec<String> {
    frames(kallsyms, RawSample { kernel, ..BLANK })
}

fn frames(kallsyms: Option<&str>, raw: RawSample<'_>) -> Vec<String> {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("proc")).unwrap();
    if let Some(kallsyms) = kallsyms {
        fs::write(root.path().join("proc/kallsyms"), kallsyms).unwrap();
    }
    let mut symbolizer = Symbolizer::with_root(root.path().into());
    let sample = symbolizer.symbolize(&raw);
    let tables = symbolizer.tables();
    let describe =
        |frame| text::frame_name(tables, frame) + " " + &text::object_name(tables, frame).unwrap();
    tables.frames_of(&sample).map(describe).collect()
}

#[test]
fn functions_of_the_kernel_and_its_modules_are_found() {
    let (addresses, expected): (Vec<u64>, Vec<&str>) = [
        (0xffffffff81000100, "__do_sys_getpid [kernel]"),
        // The same address as a return address.
        (0xffffffff81000100, "startup [kernel]"),
        (0xffffffff81000210, "weak_function [kernel]"),
        (0xffffffffc0001010, "ext4_read [ext4]"),
        (0xffffffffc0002010, "rust_binder::poll [rust_binder]"),
    ]
    .into_iter()
    .unzip();
    assert_eq!(lookup(Some(KALLSYMS), &addresses), expected);
}

#[test]
fn the_module_and_its_callees_are_one_frame_of_overhead_except_in_a_hit() {
    let kernel = &[
        0xffffffff81000210,
        0xffffffffc0003110,
        0xffffffffc0001010,
        0xffffffffc0003010,
        0xffffffff81000010,
    ];
    let expected = ["[runwind profiler overhead] [rust_unwind]", "startup [kernel]"];
    assert_eq!(lookup(Some(KALLSYMS), kernel), expected);
    assert_eq!(lookup(Some(KALLSYMS), &kernel[3..]), expected);
    let hit = frames(Some(KALLSYMS), RawSample { kernel, is_hit: true, ..BLANK });
    assert_eq!(hit[..2], ["weak_function [kernel]", "module::walk [rust_unwind]"]);
    assert_eq!(hit.len(), kernel.len());
}

#[test]
fn addresses_outside_functions_get_no_name() {
    let addresses = [0, 0x1000, 0xffffffff81000310, 0xffffffff82000010, 0xffffffffd0000000];
    assert_eq!(lookup(Some(KALLSYMS), &addresses), ["[kernel] [kernel]"; 5]);
}

#[test]
fn hidden_or_missing_symbols_name_nothing() {
    for kallsyms in [Some("0000000000000000 T _stext\n0000000000000000 T schedule\n"), None] {
        assert_eq!(lookup(kallsyms, &[0xffffffff81000100, 0x10]), ["[kernel] [kernel]"; 2]);
    }
}

#[test]
fn build_ids_come_from_the_notes_in_sysfs() {
    let root = Root::with(&[
        ("kallsyms", KALLSYMS),
        ("a.s", ".section .note.other,\"a\"\n.long 4, 1, 3, 0x6e6558, 0"),
    ]);
    root.run(
        "mkdir -p proc sys/kernel sys/module/ext4/notes; mv kallsyms proc; as a.s
        notes() { ld -r --build-id=$1 a.out -o b; objcopy -O binary -j .note.other b c; objcopy -O binary -j .note.gnu.build-id b d; cat c d; }
        notes 0x0102 >sys/kernel/notes; notes 0x03 >sys/module/ext4/notes/.note.gnu.build-id",
    );
    let mut symbolizer = Symbolizer::with_root(root.path(""));
    let kernel = &[0xffffffff81000210, 0xffffffffc0001010, 0xffffffffc0002010];
    let sample = symbolizer.symbolize(&RawSample { kernel, ..BLANK });
    let tables = symbolizer.tables();
    let ids: Vec<_> =
        tables.frames_of(&sample).map(|frame| frame.build_id.map(|id| tables.name(id))).collect();
    assert_eq!(ids, [Some(&[1, 2][..]), Some(&[3]), None]);
}
