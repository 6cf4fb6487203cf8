// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Recordings that are damaged, cut or joined.

use std::ops::Range;

use runwind_profile::recording::Reader;
use runwind_profile::{
    text, Description, Flaws, Format, FrameKind, Quantity, Rate, Scratch, StackEnd,
};

use crate::recording::random_profile;
use crate::support::Profile;

const SAMPLES: usize = 1500;
/// A block has about 2 KiB, and a sample takes 11 bytes or more.
const MOST_IN_A_BLOCK: usize = 200;
const GAP: &str = "[frames may be missing]";

/// The functions of the sample with this time, outermost first. New ones turn up all the way.
fn functions_at(time: u64) -> [String; 3] {
    ["main".to_owned(), format!("phase_{}", time / 100), format!("step_{}", time / 5)]
}

fn recording() -> Vec<u8> {
    let stacks = Vec::from_iter((0..SAMPLES as u64).map(|time| functions_at(time).join(";")));
    let mut profile = Profile::of(&Vec::from_iter(stacks.iter().map(|stack| (&**stack, 1))));
    (0..).zip(&mut profile.samples).for_each(|(time, sample)| sample.time = time);
    profile.description =
        Description::starting_now("cpu-clock", Quantity::CpuTime, Rate::Period(9));
    profile.bytes(Format::Recording)
}

fn blocks(bytes: &[u8]) -> Vec<Range<usize>> {
    let (mut blocks, mut start) = (Vec::new(), 12);
    while start < bytes.len() {
        let length = u32::from_le_bytes(*bytes[start + 4..].first_chunk().unwrap());
        blocks.push(start..start + 16 + length as usize);
        start += 16 + length as usize;
    }
    blocks
}

struct Outcome {
    samples: usize,
    flaws: Flaws,
    is_followed: bool,
}

/// The end and the names of each sample.
fn spelled_out(mut reader: Reader<&[u8]>) -> Vec<(StackEnd, Vec<String>)> {
    let next = || {
        let (sample, tables) = (reader.next_sample().unwrap()?, reader.tables());
        let names = tables.frames_of(&sample).map(|frame| text::frame_name(tables, frame));
        Some((sample.end, names.collect()))
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn a_reader_that_drops_its_stacks_shows_the_same_gaps() {
    let (whole, scratch) = (recording(), Scratch::new(vec![std::env::temp_dir()], 0));
    let mut gaps = 0;
    for block in blocks(&whole) {
        let bytes = [&whole[..block.start], &whole[block.end..]].concat();
        let reader = || Reader::new(&bytes[..]).unwrap();
        let expected = spelled_out(reader());
        assert_eq!(spelled_out(reader().with_scratch(&scratch)), expected);
        gaps += expected.iter().filter(|(end, _)| *end == StackEnd::Damaged).count();
    }
    assert!(gaps > 0);
}

/// Fails the test if any sample has a name that is not its own, or lacks a frame without saying so.
fn read(bytes: &[u8]) -> Outcome {
    let mut reader = Reader::new(bytes).unwrap();
    let samples = Vec::from_iter(std::iter::from_fn(|| reader.next_sample().unwrap()));
    assert!(samples.is_empty() || reader.metadata().description.rate == Some(Rate::Period(9)));
    assert!(samples.is_sorted_by(|one, next| one.time < next.time));
    let tables = reader.tables();
    for sample in &samples {
        let truth = functions_at(sample.time);
        let names =
            Vec::from_iter(tables.frames_of(sample).map(|frame| text::frame_name(tables, frame)));
        let has_gap = names.iter().any(|name| name == GAP);
        assert_eq!(sample.end, if has_gap { StackEnd::Damaged } else { StackEnd::COMPLETE });
        assert!(has_gap || names.len() == truth.len(), "{names:?}");
        for name in &names {
            let is_unknown = [GAP, "[prog+0x40]", "[damaged+0x40]"].contains(&name.as_str());
            assert!(is_unknown || truth.contains(name), "{names:?} for {truth:?}");
        }
        assert!(matches!(tables.name(sample.process), b"prog" | b"[damaged]"));
    }
    Outcome {
        samples: samples.len(),
        flaws: reader.metadata().flaws,
        is_followed: reader.is_followed(),
    }
}

#[track_caller]
fn assert_costs_at_most(blocks: usize, bytes: &[u8]) {
    let Outcome { samples, flaws, .. } = read(bytes);
    assert!(flaws.is_damaged);
    assert!(samples >= SAMPLES - blocks * MOST_IN_A_BLOCK, "{samples}");
    assert!(flaws.is_cut || samples + flaws.dropped_samples as usize == SAMPLES, "{flaws:?}");
}

#[test]
fn a_flipped_bit_is_noticed_and_costs_one_block() {
    let bytes = recording();
    assert_eq!(read(&bytes).flaws, Flaws::default());
    let headers = (0..28).flat_map(|position| (0..8).map(move |bit| (position, bit)));
    for (position, bit) in headers.chain((28..bytes.len()).step_by(97).map(|at| (at, at % 8))) {
        let mut damaged = bytes.clone();
        damaged[position] ^= 1 << bit;
        assert_costs_at_most(1, &damaged);
    }
}

#[test]
fn a_sector_that_is_zeroed_or_removed_costs_the_blocks_that_it_touches() {
    let bytes = recording();
    for start in (0..bytes.len() - 2048).step_by(512) {
        let mut damaged = bytes.clone();
        damaged[start..start + 512].fill(0);
        assert_costs_at_most(2, &damaged);
        damaged.drain(start..start + 512);
        assert_costs_at_most(3, &damaged);
    }
}

#[test]
fn blocks_that_are_missing_repeated_or_of_another_run_are_noticed() {
    let (bytes, other) = (recording(), recording());
    for (block, foreign) in blocks(&bytes).into_iter().zip(blocks(&other)).skip(1).rev().skip(1) {
        let (before, after) = (&bytes[..block.start], &bytes[block.end..]);
        assert_costs_at_most(1, &[before, after].concat());
        assert_costs_at_most(0, &[&bytes[..block.end], &bytes[block.start..]].concat());
        assert_costs_at_most(1, &[before, &other[foreign], after].concat());
    }
}

#[test]
fn a_cut_costs_only_what_follows_the_last_whole_block() {
    let bytes = recording();
    let blocks = blocks(&bytes);
    for block in &blocks {
        let whole = read(&bytes[..block.start]).samples;
        for length in [block.start + 1, block.start + 16, block.end - 1] {
            let Outcome { samples, flaws, .. } = read(&bytes[..length]);
            assert_eq!((samples, flaws), (whole, Flaws { is_cut: true, ..Flaws::default() }));
        }
    }
    assert_eq!(read(&bytes[..bytes.len() - 1]).samples, SAMPLES);
}

#[test]
fn a_second_recording_is_noticed_and_not_mixed_in() {
    let (bytes, other) = (recording(), recording());
    let killed = &bytes[..blocks(&bytes).last().unwrap().start];
    for (first, second) in [(&bytes[..], &other), (killed, &other), (killed, &bytes)] {
        let outcome = read(&[first, second].concat());
        assert_eq!((outcome.samples, outcome.is_followed), (SAMPLES, true));
    }
}

/// These samples have places, sites and attributes, any of which may refer to what was lost.
#[test]
fn losing_a_block_of_tables_costs_no_samples_of_other_blocks() {
    for seed in 0..10 {
        let profile = random_profile(seed);
        let bytes = profile.bytes(Format::Recording);
        for block in blocks(&bytes).into_iter().rev().skip(1) {
            let damaged = [&bytes[..block.start], &bytes[block.end..]].concat();
            let mut reader = Reader::new(&damaged[..]).unwrap();
            let samples = Vec::from_iter(std::iter::from_fn(|| reader.next_sample().unwrap()));
            let dropped = reader.metadata().flaws.dropped_samples as usize;
            assert_eq!(samples.len() + dropped, profile.samples.len());
            assert!(reader.metadata().flaws.is_damaged && (block.start > 12 || dropped == 0));
            assert_eq!(&reader.metadata().description, &profile.description);
            for sample in &samples {
                let has_gap =
                    reader.tables().frames_of(sample).any(|frame| frame.kind == FrameKind::Gap);
                assert!(
                    !has_gap || matches!(sample.end, StackEnd::Damaged | StackEnd::NoUserStack)
                );
            }
        }
    }
}
