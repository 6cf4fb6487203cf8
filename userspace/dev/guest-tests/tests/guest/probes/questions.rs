// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Conditions and weights. probes/system.c writes 1 to 10 bytes.

use super::*;

#[test]
fn a_hit_that_the_condition_rules_out_is_not_even_sampled() {
    let specs = [
        "libc:write:entry size=$arg3:u64 if size > 4 && size & 1 == 0 || size == 1",
        r#"libc:open:entry if $arg1:string == "/no/such/file""#,
        r#"tracepoint:syscalls:sys_enter_openat if filename:ustring ^= "/dev/n""#,
    ];
    let (hits, messages) = probe_with(&[], &program("probes/system"), &specs);
    assert_eq!(
        Vec::from_iter(of(&hits, "write:entry").iter().map(|hit| &hit.args()["size"])),
        [1, 6, 8, 10]
    );
    let [missing, null] = ["open:entry", "openat"].map(|name| of(&hits, name));
    assert!(
        matches!((&missing[..], &null[..]), ([one], [other]) if one.has("open_missing") && other.has("write_often")),
        "{messages}"
    );
}

#[test]
fn a_profile_is_of_the_weight_s_sum() {
    let (folder, system) = (scratch(), program("probes/system"));
    for (spec, weight) in
        [("libc:write:entry size=$arg3:u64", "size"), ("tracepoint:syscalls:sys_exit_write", "ret")]
    {
        let mut probing = command(&system, &[spec]);
        run(probing
            .args(["--weight", weight, "-o", "sums.data"])
            .arg(&system)
            .current_dir(&folder))
        .success();
        let report = run(runwind("report sums.data -o sums.folded").current_dir(&folder)).success();
        let [(stack, 55)] = &read_folded(&folder.path().join("sums.folded"))[..] else {
            panic!("{report:?}")
        };
        assert!(
            stack.contains(";main;write_often;")
                && report.stderr.contains(&format!(" 55 {weight}\n")),
            "{report:?}"
        );
    }
    let mut probing = command(&system, &["libc:write:entry text=$arg2:string"]);
    run(probing.args(["--weight", "text"]).arg(&system))
        .assert_error(1, &["--weight takes an integer"]);
    let (_, messages) =
        probe_with(&["--weight=ret".as_ref()], &system, &["tracepoint:syscalls:sys_exit_openat"]);
    assert!(messages.contains("ret was negative or unreadable in"), "{messages}");
}
