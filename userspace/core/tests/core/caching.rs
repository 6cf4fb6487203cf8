// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A cached rule does what the rule does.

use fastrand::Rng;
use runwind_core::address::Address;
use runwind_core::arch::{Arch, X86_64};
use runwind_core::cache::PackedRule;
use runwind_core::rule::Recovery::{Retained, Saved, Undefined, Value};
use runwind_core::rule::Rule;
use runwind_core::step::{Context, Cursor};
use runwind_core::trace::{End, Method};

use crate::machine::{frame, register, slot, Biased, Code, Thread, FP, SP, STACK};

/// Mostly a common rule, and otherwise one at or past the limits of packing.
fn random_rule(random: &mut Rng) -> Rule {
    let mut rule = frame(8 * random.i32(1..8));
    let offset = match random.bool() {
        true => 8 * random.i32(0..40),
        false => random.choice([4, 224, 2040, 2048, 65_528, 65_536, -8, i32::MAX]).unwrap(),
    };
    for _ in 0..2 {
        match random.u8(..40) {
            0..8 => rule.cfa = Value(SP, offset),
            8..12 => rule.cfa = Value(FP, offset),
            12..20 => rule.fp = slot(-offset),
            20..23 => rule.ra = slot(-offset),
            23 => rule.cfa = random.choice([Saved(FP, offset), Value(register(3), 8)]).unwrap(),
            24 => rule.ra = random.choice([Undefined, Retained, Saved(SP, 0)]).unwrap(),
            25 => rule.fp = random.choice([Undefined, Saved(FP, 0)]).unwrap(),
            26 => rule.signal = true,
            _ => {}
        }
    }
    rule
}

fn assert_packing_changes_no_step<A: Arch>() {
    let mut random = Rng::with_seed(3);
    let thread = Thread::new(0, &Vec::from_iter((0..9000).map(|_| random.u64(..))));
    let mut callers = 0;
    for _ in 0..100_000 {
        let rule = random_rule(&mut random);
        let method = random.choice([Method::Table, Method::InPlace]).unwrap();
        let Some(packed) = PackedRule::new::<A>(&rule, method) else { continue };
        let mut pointer = || random.choice([STACK + 2048, STACK + 4096, STACK + 4, 0, !7]).unwrap();
        let (sp, fp) = (Address(pointer()), Some(pointer()).filter(|_| random.u8(..8) > 0));
        let context = random.choice([Context::Called, Context::Thread]).unwrap();
        let cursor = Cursor { pc: Address(0x1000), sp, fp, context };
        let expected = cursor.step::<A>(&rule, &thread, &thread);
        assert_eq!(packed.step::<A>(&cursor, &thread), expected, "{rule:?} at {cursor:?}");
        assert_eq!(packed.method(), method);
        callers += usize::from(expected.is_ok());
    }
    assert!(callers > 500, "{callers}");
}

#[test]
fn a_packed_rule_steps_as_the_rule_does() {
    assert_packing_changes_no_step::<X86_64>();
    assert_packing_changes_no_step::<Biased>();
}

#[test]
fn walks_are_the_same_without_a_cache_and_with_one_of_any_size() {
    let mut frame_count = 0;
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let rules = Vec::from_iter((0..16).map(|_| random_rule(&mut random)));
        // Few addresses, on the borders of functions, so that they recur in both roles.
        let mut address = || 0x1000 + 0x80 * random.u64(1..32);
        let mut thread = Thread::new(0, &Vec::from_iter((0..300).map(|_| address())));
        thread.registers.insert(6, STACK + 256);
        let mut processes = [0, 1, 64].map(|bucket_count| {
            let mut code = Code::default();
            code.map(0x1000, 1, &rules, bucket_count);
            code
        });
        for _ in 0..20 {
            thread.pc = address();
            let [uncached, small, large] = processes.each_mut().map(|code| {
                let (frames, outcome) = thread.walk::<X86_64>(code, 32);
                (frames, outcome.end, outcome.last)
            });
            assert_eq!([&small, &large], [&uncached; 2], "seed {seed}");
            frame_count += uncached.0.len();
        }
    }
    assert!(frame_count > 10_000);
}

#[test]
fn a_second_walk_finds_only_cacheable_rules_remembered() {
    for (cacheable, misses) in [(true, [3, 0]), (false, [4, 4])] {
        let mut code = Code::new(&[frame(8), Rule::OUTERMOST]);
        code.regions[0].rules.cacheable = cacheable;
        let thread = Thread::new(0x1000, &[0x1010, 0x1010, 0x1110]);
        for misses in misses {
            let (_, outcome) = thread.walk::<X86_64>(&mut code, 8);
            assert_eq!((outcome.end, outcome.cache_misses), (End::Outermost, misses));
        }
    }
}
