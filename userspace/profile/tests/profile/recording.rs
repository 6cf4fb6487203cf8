// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writing and reading recordings.

use runwind_profile::recording::{Error, Reader};
use runwind_profile::{End, Format, Frame, Method, Sample, StackId, Tables};

use crate::support::Profile;

const PAGE: &str = include_str!("../../../../Documentation/recording-format.md");

/// The header and the records of the example on the format's page.
fn example() -> Vec<Vec<u8>> {
    let listing = PAGE.split("```").nth(1).unwrap().lines().skip(1);
    let bytes = |line: &str| {
        let digits = line.split('#').next().unwrap().split_whitespace();
        digits.map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
    };
    listing.map(bytes).collect()
}

/// Everything about a sample, free of ids.
fn describe(tables: &Tables, sample: &Sample) -> String {
    let name = |id| tables.name(id).escape_ascii().to_string();
    let stack = |id| {
        let frames = tables.stack(id).map(|frame: &Frame| {
            let (function, object) = (frame.function.map(name), frame.object.map(name));
            let Frame { offset, function_start, method, interrupted, .. } = frame;
            let (function, object) = (function.unwrap_or("-".into()), object.unwrap_or("-".into()));
            format!("<{function} {object} {offset:x} {function_start:x} {method:?} {interrupted}>")
        });
        frames.collect::<String>()
    };
    let Sample { time, pid, tid, cpu, end, handed_off, .. } = sample;
    let (process, kernel, user) = (name(sample.process), stack(sample.kernel), stack(sample.user));
    format!("{time} {pid} {tid} {cpu} {process} {end:?} {handed_off} k{kernel} u{user}")
}

/// The samples, the lost count, and whether the file was cut.
fn read(bytes: &[u8]) -> Result<(Vec<String>, u64, bool), Error> {
    let mut reader = Reader::new(bytes)?;
    let mut samples = Vec::new();
    while let Some(sample) = reader.next_sample()? {
        samples.push(describe(reader.tables(), &sample));
    }
    Ok((samples, reader.lost(), reader.is_cut()))
}

fn random_profile(seed: u64) -> Profile {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut number = || random.u64(..) >> random.u32(..64);
    let mut profile = Profile { lost: number(), ..Profile::default() };
    let mut stacks = vec![StackId::EMPTY];
    for _ in 0..40 {
        let tables = &mut profile.tables;
        let mut stack = stacks[number() as usize % stacks.len()];
        for _ in 0..number() % 8 {
            let mut name = || {
                let bytes = number().to_le_bytes().repeat(number() as usize % 20);
                (number() % 4 > 0).then(|| tables.add_name(&bytes))
            };
            let (function, object) = (name(), name());
            let (offset, function_start) = (number(), number());
            let (method, interrupted) = (Method::from_code(number() % 70), number() % 2 == 0);
            let frame = tables.add_frame(Frame {
                function,
                object,
                offset,
                function_start,
                method,
                interrupted,
            });
            stack = tables.add_stack(stack, frame);
            stacks.push(stack);
        }
        profile.samples.push(Sample {
            time: number(),
            pid: number() as u32,
            tid: number() as u32,
            cpu: number() as u32,
            process: tables.add_name(&number().to_le_bytes()),
            kernel: stacks[number() as usize % stacks.len()],
            user: stack,
            end: End::from_code(number() % 70),
            handed_off: number() % 2 == 0,
        });
    }
    profile
}

#[test]
fn the_example_on_the_page_reads_as_it_says() {
    let leaf = "<- /bin/ab 1208 1200 Registers true>";
    let expected = vec![
        format!("1000 42 43 3 prog Outermost false k u{leaf}<main /bin/ab 1125 1120 Table false>"),
        format!("990 42 42 0 prog NoUnwindData true k u{leaf}"),
    ];
    assert_eq!(read(&example().concat()).unwrap(), (expected, 7, false));
}

#[test]
fn methods_and_ends_have_the_numbers_on_the_page() {
    let table = PAGE.split("| Number | Method | End |").nth(1).unwrap().lines().skip(2);
    let rows: Vec<_> = table.take_while(|line| !line.is_empty()).collect();
    assert_eq!(rows.len(), 16);
    for row in rows {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let code: u8 = cells[1].parse().unwrap();
        let cell_or = |index: usize, unknown| {
            Some(cells[index]).filter(|cell| !cell.is_empty()).unwrap_or(unknown)
        };
        assert_eq!(Method::from_code(code).text(), cell_or(2, "unknown"));
        assert_eq!(End::from_code(code).text(), cell_or(3, "unknown reason"));
    }
}

/// Users keep their recordings. Never regenerate this one.
#[test]
fn a_recording_of_version_1_still_opens() {
    let (samples, lost, cut) = read(include_bytes!("../data/version-1.data")).unwrap();
    let main = "<main /bin/prog 48 40 Table false>";
    let kernel = "<- [kernel] 48 40 Kernel false><entry [kernel] 48 40 Kernel false>";
    let expected = [
        format!("5 6 7 8 prog Outermost false k u<work /bin/prog 48 40 Table false>{main}"),
        format!("5 6 7 8 prog Outermost true k u{main}"),
        format!(
            "5 6 7 8 \\xff StackCopyTooShort false k{kernel} u<- /lib/a.so 48 40 Inferred false>"
        ),
        format!("18446744073709551615 6 7 8 kworker NoUserStack false k{kernel} u"),
    ];
    assert_eq!((samples, lost, cut), (expected.to_vec(), 300, false));
}

#[test]
fn random_profiles_come_back_the_same() {
    for seed in 0..100 {
        let profile = random_profile(seed);
        let expected = profile.samples.iter().map(|it| describe(&profile.tables, it)).collect();
        let bytes = profile.bytes(Format::Recording);
        assert_eq!(read(&bytes).unwrap(), (expected, profile.lost, false), "seed {seed}");
    }
}

#[test]
fn a_file_cut_at_any_byte_gives_its_whole_samples() {
    let records = example();
    let bytes = records.concat();
    let (all, ..) = read(&bytes).unwrap();
    for length in 1..bytes.len() {
        let whole = (1..records.len())
            .filter(|&index| records[index][0] == 4 && records[..=index].concat().len() <= length)
            .count();
        let (samples, _, cut) = read(&bytes[..length]).unwrap();
        assert_eq!((&samples[..], cut), (&all[..whole], true), "{length} bytes");
    }
}

#[test]
fn zeros_or_a_huge_length_at_the_end_count_as_a_cut() {
    let start = example()[..8].concat();
    for tail in [&[0; 100][..], &[1, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f, b'x']] {
        let (samples, _, cut) = read(&[&start, tail].concat()).unwrap();
        assert_eq!((samples.len(), cut), (1, true));
    }
}

#[test]
fn unknown_records_and_further_fields_are_skipped() {
    let mut records = example();
    for record in records.iter_mut().skip(1).filter(|record| record[0] != 1) {
        record[1] += 2;
        record.extend([0x80, 0x01]);
    }
    let unknown = [0xe8, 0x07, 3, 4, 4, 4];
    assert_eq!(read(&records.join(&unknown[..])).unwrap(), read(&example().concat()).unwrap());
}

#[test]
fn other_files_are_refused_by_name() {
    assert!(matches!(read(b""), Err(Error::Empty)));
    assert!(matches!(read(b"PERFILE2\x68\0\0\0\0\0\0\0"), Err(Error::NotARecording)));
    assert!(matches!(read(b"hi\n"), Err(Error::NotARecording)));
    assert!(matches!(read(b"RUNWIND\0\x02\0\0\0"), Err(Error::NewerVersion(2))));

    let header = &example()[0][..];
    let (its_own_caller, short_frame, endless) =
        (&[3, 3, 1, 1, 1][..], &[2, 2, 0, 0][..], &[0xff; 11][..]);
    for record in [its_own_caller, short_frame, endless] {
        assert!(matches!(read(&[header, record].concat()), Err(Error::Damaged(12))));
    }
}

#[test]
fn random_damage_is_noticed_or_harmless() {
    let bytes = random_profile(0).bytes(Format::Recording);
    let mut random = fastrand::Rng::with_seed(2);
    let mut refused = 0;
    for _ in 0..2000 {
        let mut damaged = bytes.clone();
        let position = random.usize(12..bytes.len());
        damaged[position] = random.u8(..);
        if let Err(error) = read(&damaged) {
            assert!(matches!(error, Error::Damaged(at) if at < bytes.len() as u64), "{error}");
            refused += 1;
        }
    }
    assert!(refused > 0);
}

#[test]
fn a_deep_stack_is_stored_once() {
    let stacks: Vec<_> = (0..1000).map(|depth| "call;".repeat(depth) + "leaf").collect();
    let stacks: Vec<_> = stacks.iter().map(|stack| (stack.as_str(), 1)).collect();
    assert!(Profile::of(&stacks).bytes(Format::Recording).len() < 30 * 1000);
}
