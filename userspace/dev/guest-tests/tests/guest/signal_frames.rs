// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Stacks that lead through signal handlers.

use std::process::Command;

use crate::support::*;

const NESTED: &str = "main;midway;*;handler;midway;*;handler";
/// On s390x and i386, a handler without SA_SIGINFO gets another kind of frame.
const KINDS: [&str; 2] = ["plain", "siginfo,alternate"];

/// Records a build of `signals.c` until the module walks it on its own, and checks every sample.
pub fn assert_unwinds_nested(name: &str, words: &str) {
    let profile = Recording::of(program(name), words).until_warm().finish();
    profile.assert_spins_in(&format!("_start;*;*;{NESTED};work;spin"));
    for sample in profile.spinning() {
        let midway = sample.frame("midway");
        assert!(midway.interrupted && midway.method == "signal", "{sample}");
        assert!(!sample.frame("main").interrupted, "{sample}");
    }
}

#[test]
fn nested_handlers() {
    KINDS.iter().for_each(|words| assert_unwinds_nested("frames/signals", words));
}

#[test]
fn nested_handlers_in_a_static_program() {
    KINDS.iter().for_each(|words| assert_unwinds_nested("frames/signals-static", words));
}

/// The module has to find the stack beneath an alternate one, to copy it.
#[test]
fn each_kind_is_handed_off() {
    for name in ["frames/signals", "frames/signals-static"] {
        for words in ["plain", "siginfo", "alternate", "siginfo,alternate"] {
            let mut target = Running::spawn(Command::new(program(name)).arg(words));
            let stack = &stacks_now(target.ready(), "")[0].stack;
            stack.assert_chain(&format!("_start;*;*;{NESTED};**"));
        }
    }
}

#[test]
fn at_the_first_byte_of_a_function() {
    let profile = Recording::of(program("frames/signals"), "first-byte").until_warm().finish();
    profile.assert_spins_in(&format!("{MAIN};first_byte;*;handler;work;spin"));
    let start = symbol_address("frames/signals", "first_byte");
    assert_eq!(profile.spinning()[0].frame("first_byte").offset, start);
}

#[test]
fn restorer_of_musl() {
    for words in KINDS {
        let profile = Recording::of(program("frames/signals-musl"), words).until_spinning();
        let profile = profile.finish();
        // There, musl's entry code leaves a stale return address, and the stack ends incomplete.
        if cfg!(target_arch = "s390x") {
            for sample in profile.spinning() {
                let names = sample.user.iter().map(|frame| frame.function.as_str());
                let ours = names.skip_while(|&name| name != "main").collect::<Vec<_>>();
                let rest = ["handler", "midway", ours[5], "handler", "work", "spin"];
                assert_eq!((&ours[..2], &ours[3..]), (&["main", "midway"][..], &rest[..]));
            }
            continue;
        }
        profile.assert_spins_in(&format!("**;{NESTED};work;spin"));
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn of_a_32_bit_program() {
    for words in KINDS {
        let profile = Recording::of(program("frames/signals-i386"), words).until_spinning();
        profile.finish().assert_spins_in(&format!("_start;*;*;{NESTED};work;spin"));
    }
}
