// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Programs as linkers and packagers leave them.

use crate::support::*;

macro_rules! builds_of_chain {
    ($($test:ident: $name:literal,)*) => {$(
        #[test]
        fn $test() {
            assert_unwinds_chain(&program(concat!("files/", $name)));
        }
    )*};
}

builds_of_chain! {
    statically_linked: "static",
    static_pie: "static-pie",
    not_pie: "no-pie",
    without_eh_frame_hdr: "no-eh-frame-hdr",
    linked_by_lld: "lld",
    linked_by_mold: "mold",
    several_executable_segments: "scattered",
    only_debug_frame: "debug-frame",
}

/// Each frame is named for the start of its function, which nm told before the symbols went.
fn assert_unwinds_without_symbols(name: &str) {
    let unnamed = |function| match function {
        "*" => "*".to_owned(),
        // There, the linker exports it.
        "main" if cfg!(target_arch = "s390x") => "main".to_owned(),
        _ => format!("[{name}+{:#x}]", symbol_address(&format!("files/{name}"), function)),
    };
    let (spin, chain) = (unnamed("spin"), Vec::from_iter(CHAIN.split(';').map(unnamed)).join(";"));
    let recording = Recording::of(program(&format!("files/{name}")), "");
    let profile = recording.until(ENOUGH, |it| it.is_in(&spin) && !it.handed_off).finish();
    for sample in profile.select(|sample| sample.is_in(&spin)) {
        sample.assert_chain(&chain);
    }
}

#[test]
fn stripped() {
    assert_unwinds_without_symbols("stripped");
}

#[test]
fn without_section_headers() {
    assert_unwinds_without_symbols("no-section-headers");
}

/// Behind `env`, it runs while its table is made, so both hand-offs and the table are checked.
#[test]
fn three_million_cfi_rows() {
    let recording =
        Recording::start(|it| it.args(["-F99", "--", "env"]).arg(program("files/many_rows")));
    let profile = recording.until_warm().finish();
    profile.assert_spins_in(&format!("{MAIN};rows_0;early;rows_15000;late;rows_29999;work;spin"));
}
