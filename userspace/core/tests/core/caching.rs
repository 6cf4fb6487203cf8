// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A cached rule does what the rule does.

use fastrand::Rng;
use runwind_core::arch::{Arch, Arm64, S390x, X86_64};
use runwind_core::packed::PackedRule;
use runwind_core::rule::Recovery::{Retained, Saved, Undefined, Value};
use runwind_core::rule::{Base, Recovery, Rule};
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

#[test]
fn the_usual_rules_of_each_architecture_are_packed_whole() {
    fn assert_packs<A: Arch>(size: i32, ra: Recovery, fp: Recovery) {
        for base in [A::SP, A::FP] {
            let rule = Rule { cfa: Value(Base::Register(base), size), ra, fp, ..Rule::OUTERMOST };
            for method in [Method::Table, Method::InPlace] {
                let packed = PackedRule::new::<A>(&rule, method).expect("it fits");
                assert_eq!((packed.unpack::<A>(), packed.method()), (rule, method));
            }
        }
    }
    assert_packs::<X86_64>(8, slot(-8), Retained);
    assert_packs::<X86_64>(65_528, slot(-8), slot(-56));
    assert_packs::<Arm64>(0, Retained, Retained);
    assert_packs::<Arm64>(8256, slot(-8248), slot(-8256));
    assert_packs::<S390x>(160, Retained, Retained);
    assert_packs::<S390x>(320, slot(-48), slot(-72));
}

/// Returns how many frames were compared. `align` makes a frame's size one that `A` accepts.
fn compare_with_uncached_walks<A: Arch>(align: fn(i32) -> i32) -> usize {
    let mut frame_count = 0;
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let mut rules = Vec::from_iter((0..16).map(|_| random_rule(&mut random)));
        for rule in rules.iter_mut().skip(2) {
            if let Value(_, size @ 0..1000) = &mut rule.cfa {
                *size = align(*size);
            }
        }
        // Few addresses, on the borders of functions, so that they recur in both roles.
        let address = |random: &mut Rng| 0x1000 * random.u64(1..3) + 0x80 * random.u64(1..32);
        let words = (0..600).map(|index| match random.u8(..8) {
            0 => STACK + 8 * (index + random.u64(..40)),
            _ => address(&mut random),
        });
        let mut thread = Thread::new(0, &Vec::from_iter(words));
        thread.registers.extend([(6, STACK + 256), (14, address(&mut random))]);
        let mut processes = [0, 1, 64].map(|bucket_count| {
            let mut code = Code::default();
            code.map(0x1000, 1, &rules, bucket_count);
            code.map(0x2000, 2, &Vec::from_iter(rules.iter().rev().copied()), bucket_count);
            code.regions[1].rules.method = Method::InPlace;
            code
        });
        for _ in 0..20 {
            // As between two samples, most of the stack stays.
            thread.pc = address(&mut random);
            thread.store(STACK + 8 * random.u64(..40), &[address(&mut random)]);
            let depth = random.choice([3, 32, 32]).unwrap();
            let [uncached, small, large] = processes.each_mut().map(|code| {
                let (frames, outcome) = thread.walk::<A>(code, depth);
                (frames, outcome.end, outcome.last)
            });
            assert_eq!([&small, &large], [&uncached; 2], "seed {seed}");
            frame_count += uncached.0.len();
        }
    }
    frame_count
}

#[test]
fn walks_are_the_same_without_a_cache_and_with_one_of_any_size() {
    assert!(compare_with_uncached_walks::<X86_64>(|size| size) > 20_000);
    assert!(compare_with_uncached_walks::<Biased>(|size| 160 + (size + 63) / 64 * 64) > 20_000);
}

#[test]
fn other_code_at_the_same_address_is_not_taken_for_the_old() {
    let thread = Thread::new(0x1000, &[0x1010, 0x1110, 0x1210, 0x1210]);
    let objects = |code: &mut Code| {
        let (frames, outcome) = thread.walk::<X86_64>(code, 8);
        (Vec::from_iter(frames.iter().map(|frame| frame.object)), outcome.end)
    };
    let mut code = Code::new(&[frame(8), frame(8), Rule::OUTERMOST]);
    let mut other = Code::default();
    other.map(0x1000, 2, &[frame(8), Rule::OUTERMOST], 8);
    for _ in 0..3 {
        assert_eq!(objects(&mut code), (vec![1; 4], End::Outermost));
        assert_eq!(objects(&mut other), (vec![2; 3], End::Outermost));
    }
    (code.regions, code.undiscovered) = (Vec::new(), other.regions);
    assert_eq!(objects(&mut code), (vec![2; 3], End::Outermost));
}

#[test]
fn instructions_that_are_sampled_once_do_not_push_out_their_callers() {
    let mut code = Code::default();
    code.map(0x1000, 1, &[frame(8), frame(8), Rule::OUTERMOST], 1);
    let mut thread = Thread::new(0, &[0x1110, 0x1120, 0x1210]);
    let mut misses = (0x1000..0x1100).map(|pc| {
        thread.pc = pc;
        thread.walk::<X86_64>(&mut code, 8).1.cache_misses
    });
    assert_eq!(misses.next(), Some(4));
    assert!(misses.all(|misses| misses == 1));
}

#[test]
fn a_second_walk_finds_only_cacheable_rules_remembered() {
    for (cacheable, misses) in [(true, [3, 0]), (false, [4, 4])] {
        let mut code = Code::new(&[frame(8), Rule::OUTERMOST]);
        code.regions[0].rules.cacheable = cacheable;
        let thread = Thread::new(0x1008, &[0x1010, 0x1010, 0x1110]);
        for misses in misses {
            let (_, outcome) = thread.walk::<X86_64>(&mut code, 8);
            assert_eq!((outcome.end, outcome.cache_misses), (End::Outermost, misses));
        }
    }
}

#[test]
fn a_trampoline_that_one_walk_could_not_read_is_known_to_the_next() {
    fn method_of_caller<A: Arch>(trampoline: &[u8], spoil: fn(&mut Thread)) -> Option<Method> {
        let mut threads = [(); 2].map(|()| Thread::new(0x1080, &[STACK; 80]));
        for thread in &mut threads {
            thread.registers.insert(A::SP.0, STACK);
            thread.store_bytes(0x1080, trampoline.iter().copied());
        }
        spoil(&mut threads[0]);
        let mut code = Code::new(&[Rule::OUTERMOST]);
        let [_, (frames, _)] = threads.map(|thread| thread.walk::<A>(&mut code, 8));
        frames.get(1).map(|frame| frame.method)
    }
    let hide_code = |thread: &mut Thread| thread.hides_code = true;
    let lose_stack = |thread: &mut Thread| _ = thread.registers.insert(15, u64::MAX);
    let methods = [
        method_of_caller::<X86_64>(b"\xb8\x0f\0\0\0\x0f\x05", hide_code),
        method_of_caller::<Arm64>(b"\x68\x11\x80\xd2\x01\0\0\xd4", hide_code),
        method_of_caller::<S390x>(b"\x0a\xad", hide_code),
        method_of_caller::<S390x>(b"\x0a\xad", lose_stack),
        method_of_caller::<S390x>(b"\x0a\x77", lose_stack),
    ];
    assert_eq!(methods, [Some(Method::Signal); 5]);
}
