// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Programs that carry an `.sframe` section, which the module reads from their memory.

use crate::support::*;

/// The samples in `spin` since the last that was handed off. The module is warm by then.
fn since_warm(profile: &Profile) -> Vec<&Sample> {
    let spinning = profile.spinning();
    let cold = spinning.iter().rposition(|sample| sample.handed_off).map_or(0, |last| last + 1);
    assert!(spinning.len() - cold >= ENOUGH, "hand-offs went on after the module was warm");
    spinning[cold..].to_vec()
}

#[test]
fn program_without_eh_frame_is_unwound_from_its_section() {
    assert_unwound_from_its_section("files/only-sframe");
}

pub fn assert_unwound_from_its_section(name: &str) {
    let profile = assert_unwinds_chain(&program(name));
    for sample in since_warm(&profile) {
        for function in ["main", "outer", "middle", "work"] {
            assert_eq!(sample.frame(function).method, "sframe", "{sample}");
        }
    }
}

#[test]
fn section_is_used_when_the_program_is_met_during_the_run() {
    let recording = Recording::start(|it| it.args(["--", "env"]).arg(program("files/only-sframe")));
    let profile = recording.until_warm().finish();
    profile.assert_spins_in(CHAIN);
    for sample in since_warm(&profile) {
        assert_eq!(sample.frame("main").method, "sframe", "{sample}");
    }
}

/// The assembler cannot describe `realigned`, and a frame's method tells of its callee's rule.
#[test]
fn converted_table_fills_the_holes() {
    let profile = Recording::of(program("frames/shapes-sframe"), "with_drap").until_warm().finish();
    profile.assert_spins_in(&format!("{MAIN};outer;with_drap;realigned;work;spin"));
    for sample in since_warm(&profile) {
        let methods = ["outer", "with_drap", "realigned"].map(|it| &sample.frame(it).method);
        assert_eq!(methods, ["sframe", "table", "sframe"], "{sample}");
    }
}
