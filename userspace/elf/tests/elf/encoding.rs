// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What is encoded is what is decoded, in the fewest bytes.

use std::num::NonZeroU8;

use fastrand::Rng;
use runwind_core::address::{FunctionOffset, SectionOffset};
use runwind_core::rule::{Base, Indirect, Recovery, Register, Rule};
use runwind_core::sframe::{Abi, Dialect, Section, Version};
use runwind_elf::encode::{EncodeError, Encoder, Format, Function};

use crate::support::{frame, RBP};

const ADDRESS: u64 = 0x1000_0000;
const ABIS: [Abi; 4] = [Abi::Amd64, Abi::Aarch64Little, Abi::Aarch64Big, Abi::S390x];

type Rows = Vec<(FunctionOffset, Rule)>;

fn encode(format: Format, functions: &[Function]) -> Result<Vec<u8>, EncodeError> {
    let mut encoder = Encoder::new(format);
    functions.iter().try_for_each(|function| encoder.add(function))?;
    encoder.finish(ADDRESS)
}

fn find(bytes: &[u8], pc: u64) -> Option<Rule> {
    Section::parse_as(bytes, Dialect::Extended)
        .unwrap()
        .find(SectionOffset(pc as i64 - ADDRESS as i64))
        .unwrap()
}

fn random_offset(random: &mut Rng) -> i32 {
    let offset = random.i32(..) >> [0, 15, 16, 23, 24, 31][random.usize(..6)];
    offset & [!7, !7, !0][random.usize(..3)]
}

/// A rule that a function of the default type holds, or else any that `format` can express.
fn random_rule(random: &mut Rng, format: &Format, plain: bool, signal: bool) -> Rule {
    loop {
        let mut recovery = |usual: Base, kind: fn(Base, i32) -> Recovery| {
            let offset = random_offset(random);
            let register = Base::Register(Register(random.u16(..) >> random.u32(..16)));
            match random.u8(..if plain { 4 } else { 7 }) {
                0 => Recovery::Retained,
                1 => Recovery::Saved(Base::Cfa, -8),
                2 | 3 => kind(usual, offset),
                4 => Recovery::Saved(register, offset),
                _ => Recovery::Value(register, offset),
            }
        };
        let bases = [format.abi.sp(), format.abi.fp()];
        let cfas = bases.map(|base| recovery(Base::Register(base), Recovery::Value));
        let [ra, fp] = [(); 2].map(|()| recovery(Base::Cfa, Recovery::Saved));
        let rule = Rule { cfa: cfas[random.usize(..2)], ra, fp, ra_signed: random.bool(), signal };
        let rule = match random.u8(..50) {
            0 => Rule::OUTERMOST,
            1..5 => {
                let [base, index] = [(); 2].map(|()| Register(random.u16(..) >> random.u32(..16)));
                let [offset, addend] = [(); 2].map(|()| random_offset(random));
                let index = random.bool().then_some(index);
                Rule { cfa: Recovery::Indirect(Indirect { base, index, offset, addend }), ..rule }
            }
            _ => rule,
        };
        let v2 = Format { version: Version::V2, ..format.clone() };
        if format.can_express(&rule) && (!plain || v2.can_express(&rule)) {
            return rule;
        }
    }
}

/// A function's start, size, block size or else size again, and rows.
type Described = (u64, u32, u32, Rows);

/// A section of random functions.
fn random_section(seed: u64, plain: bool) -> (Format, Vec<u8>, Vec<Described>) {
    let mut random = Rng::with_seed(seed);
    let format = Format {
        abi: ABIS[random.usize(..4)],
        version: [Version::V1, Version::V2, Version::V3][random.usize(..3)],
        dialect: [Dialect::Standard, Dialect::Extended][random.usize(..2)],
        pc_relative: random.bool(),
        sorted: plain || random.bool(),
        auxiliary_header: vec![0xaa; if plain { 0 } else { random.usize(..256) }],
    };
    let mut functions = Vec::new();
    let mut start = ADDRESS - random.u64(..1 << 20);
    for _ in 0..random.usize(..8) {
        let size_limit = [300, 70_000, 1 << 20][random.usize(..3)];
        let size = random.u32(1..size_limit);
        let period = if !plain && random.u8(..5) == 0 { 16 } else { size };
        let signal = !plain && format.version == Version::V3 && random.bool();
        let mut starts: Vec<_> = (0..random.usize(..12)).map(|_| random.u32(..period)).collect();
        starts.push(0);
        starts.sort_unstable();
        starts.dedup();
        let row = |start| (FunctionOffset(start), random_rule(&mut random, &format, plain, signal));
        functions.push((start, size, period, starts.into_iter().map(row).collect::<Rows>()));
        start += u64::from(size) + random.u64(1..9);
    }
    random.shuffle(&mut functions);
    let described = functions.iter().map(|(start, size, period, rows)| Function {
        block_size: NonZeroU8::new(if period == size { 0 } else { 16 }),
        ..Function::new(*start, *size, rows)
    });
    let bytes = encode(format.clone(), &described.collect::<Vec<_>>()).unwrap();
    (format, bytes, functions)
}

#[test]
fn random_sections_decode_to_their_rules() {
    for seed in 0..3000 {
        let (format, bytes, functions) = random_section(seed, false);
        Section::parse_as(&bytes, format.dialect).unwrap().validate().unwrap();
        for (start, size, period, rows) in functions {
            let edges =
                rows.iter().flat_map(|(at, _)| [at.0.saturating_sub(1), at.0, at.0 + period]);
            for offset in edges.chain([size - 1]).filter(|&offset| offset < size) {
                let expected =
                    rows.iter().rfind(|(at, _)| at.0 <= offset % period).map(|row| row.1);
                assert_eq!(find(&bytes, start + u64::from(offset)), expected, "seed {seed}");
            }
            assert_eq!(find(&bytes, start + u64::from(size)), None, "seed {seed}");
        }
    }
}

#[test]
fn simple_frame_rs_reads_every_version_and_abi() {
    let mut checked = 0;
    for seed in 0..1000 {
        let (format, bytes, functions) = random_section(seed, true);
        if (format.abi, format.version) == (Abi::S390x, Version::V1) {
            continue;
        }
        let section = simple_frame_rs::SFrameSection::from(&bytes, ADDRESS).unwrap();
        for (start, _, _, rows) in functions {
            for (offset, rule) in rows {
                let pc = start + u64::from(offset.0);
                let fde = section.find_fde(pc).unwrap().unwrap();
                let row = fde.find_fre(&section, pc).unwrap().unwrap();
                let base =
                    [format.abi.fp(), format.abi.sp()][usize::from(row.get_cfa_base_reg_id())];
                let Some(cfa) = row.get_cfa_offset(&section).unwrap() else {
                    assert!(rule.is_outermost());
                    continue;
                };
                assert_eq!(Recovery::Value(Base::Register(base), cfa), rule.cfa, "seed {seed}");
                let slots = [row.get_ra_offset(&section), row.get_fp_offset(&section)];
                for (slot, recovery) in slots.into_iter().zip([rule.ra, rule.fp]) {
                    if let Recovery::Saved(_, offset) = recovery {
                        assert_eq!(slot.unwrap(), Some(offset), "seed {seed}");
                    }
                }
                checked += 1;
            }
        }
    }
    assert!(checked > 10_000);
}

/// What follows the header and the index entry of a section with one function.
fn function_bytes(rows: &[(u32, Rule)]) -> Vec<u8> {
    let rows: Rows = rows.iter().map(|&(start, rule)| (FunctionOffset(start), rule)).collect();
    encode(Format::new(Abi::Amd64), &[Function::new(0, 1 << 20, &rows)]).unwrap().split_off(44)
}

#[test]
fn fields_get_the_smallest_width() {
    assert_eq!(function_bytes(&[(255, frame(127))]), [1, 0, 0, 0, 0, 255, 0x03, 127]);
    assert_eq!(function_bytes(&[(255, frame(-128))]), [1, 0, 0, 0, 0, 255, 0x03, 0x80]);
    assert_eq!(function_bytes(&[(256, frame(128))]), [1, 0, 1, 0, 0, 0, 1, 0x23, 128, 0]);
    assert_eq!(function_bytes(&[(65535, frame(-32768))]), [1, 0, 1, 0, 0, 255, 255, 0x23, 0, 128]);
    let widest = [1, 0, 2, 0, 0, 0, 0, 1, 0, 0x43, 0, 128, 0, 0];
    assert_eq!(function_bytes(&[(65536, frame(32768))]), widest);
}

#[test]
fn a_function_is_flexible_only_if_a_row_needs_it() {
    let drap = Rule { cfa: Recovery::Saved(RBP, -8), fp: Recovery::Saved(RBP, 0), ..frame(0) };
    let flexible = [2, 0, 0, 1, 0, 0, 0x05, 0x39, 8, 4, 0x0a, 0x33, 0xf8, 0, 0x33, 0];
    assert_eq!(function_bytes(&[(0, frame(8)), (4, drap)]), flexible);
    let plain = [2, 0, 0, 0, 0, 0, 0x03, 8, 4, 0];
    assert_eq!(function_bytes(&[(0, frame(8)), (4, Rule::OUTERMOST)]), plain);
}

#[test]
fn a_function_of_more_than_65535_rows_is_split() {
    let rows: Rows = (0..140_000).map(|row| (FunctionOffset(row * 2), frame(row as i32))).collect();
    let bytes = encode(Format::new(Abi::Amd64), &[Function::new(64, 280_000, &rows)]).unwrap();
    assert_eq!(Section::parse(&bytes).unwrap().header().function_count, 3);
    for row in [0, 65_534, 65_535, 65_536, 131_069, 131_070, 139_999] {
        assert_eq!(find(&bytes, 64 + row * 2 + 1), Some(frame(row as i32)));
    }
}

#[test]
fn what_cannot_be_encoded_is_refused() {
    let v3 = Format::new(Abi::Amd64);
    let v2 = Format { version: Version::V2, ..v3.clone() };
    let second_row = |format: &Format, start, rule| {
        let rows = [(FunctionOffset(0), frame(8)), (FunctionOffset(start), rule)];
        encode(format.clone(), &[Function::new(16, 8, &rows)]).unwrap_err()
    };
    assert_eq!(second_row(&v3, 0, frame(16)), EncodeError::BadRows(16));
    assert_eq!(second_row(&v3, 8, frame(16)), EncodeError::BadRows(16));
    for (format, rule) in [
        (&v3, Rule { fp: Recovery::Undefined, ..frame(8) }),
        (&v3, Rule { ra: Recovery::Retained, ..frame(8) }),
        (&v3, Rule { cfa: Recovery::Saved(Base::Cfa, 8), ..frame(8) }),
        (&v2, Rule { cfa: Recovery::Saved(RBP, 8), ..frame(8) }),
    ] {
        assert_eq!(second_row(format, 1, rule), EncodeError::Inexpressible(17));
    }
    let rows = [(FunctionOffset(0), frame(8))];
    let at = |start| Function::new(start, 8, &rows);
    assert_eq!(encode(v3, &[at(7), at(0)]), Err(EncodeError::Overlap(7)));
    assert_eq!(encode(v2, &[at(1 << 40)]), Err(EncodeError::TooFar(1 << 40)));
}
