// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Writing and reading recordings.

use runwind_elf::Segment;
use runwind_profile::recording::{Error, Reader};
use runwind_profile::{
    Attribute, CodeAddress, Description, EventId, Format, Frame, Layout, Losses, Method, Place,
    Quantity, Rate, Sample, Site, SiteKind, StackEnd, StackId, Tables, Timestamp, Value, Wait,
    Waker,
};

use crate::support::{create_output, native, Profile};

const PAGE: &str = include_str!("../../../../Documentation/reference/recording-format.md");

fn example() -> Vec<Vec<u8>> {
    example_on_the_page(0)
}

/// Its header and its records.
fn example_on_the_page(index: usize) -> Vec<Vec<u8>> {
    let listing = PAGE.split("```").nth(2 * index + 1).unwrap().lines().skip(1);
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
            let Frame { kind, address, function_start, method, .. } = frame;
            let (offset, interrupted) = (address.value(), address.is_instruction());
            let method = method.map_or(format!("{kind:?}"), |method| format!("{method:?}"));
            let (function, object) = (function.unwrap_or("-".into()), object.unwrap_or("-".into()));
            let mut more = frame.build_id.map_or(String::new(), |id| format!(" id {}", name(id)));
            if frame.is_interpreter {
                more += " interpreter";
            }
            for Place { function, file, line, .. } in
                tables.places(frame).filter(|_| frame.place.is_some())
            {
                let [function, file] = [function, file].map(|id| id.map_or("-".into(), name));
                more += &format!(" {function}@{file}:{line}");
            }
            format!(
                "<{function} {object} {offset:x} {function_start:x} {method} {interrupted}{more}>"
            )
        });
        frames.collect::<String>()
    };
    let Sample { time, pid, tid, cpu, end, handed_off, .. } = sample;
    let end = match end {
        StackEnd::Walk(end) => format!("{end:?}"),
        other => format!("{other:?}"),
    };
    let (process, kernel, user) = (name(sample.process), stack(sample.kernel), stack(sample.user));
    let weight = match (sample.weight, sample.off_cpu) {
        (1, false) => String::new(),
        (weight, off_cpu) => format!(" weight {weight} {off_cpu}"),
    };
    let mut hit = String::new();
    if let Some(Site { function, offset, kind }) = sample.site {
        hit = format!(" event {} at {} {offset} {}", sample.event.0, name(function), kind.text());
    }
    for attribute in &sample.attributes {
        hit += &format!(" {}={:?}", name(attribute.name), attribute.value);
    }
    if let Some(Wait { runnable_from, is_io, waker }) = sample.wait {
        let waker = waker.map(|Waker { pid, tid, process, kernel, user, end, is_interrupt }| {
            (pid, tid, name(process), stack(kernel), stack(user), end, is_interrupt)
        });
        hit += &format!(" wait {runnable_from} {is_io} {waker:?}");
    }
    format!("{time} {pid} {tid} {cpu} {process} {end} {handed_off}{weight}{hit} k{kernel} u{user}")
}

fn is_damaged(bytes: &[u8]) -> bool {
    let mut reader = Reader::new(bytes).unwrap();
    while reader.next_sample().unwrap().is_some() {}
    reader.metadata().flaws.is_damaged
}

/// The samples, the lost count, and whether the file was cut.
fn read(bytes: &[u8]) -> Result<(Vec<String>, u64, bool), Error> {
    let mut reader = Reader::new(bytes)?;
    let mut samples = Vec::new();
    while let Some(sample) = reader.next_sample()? {
        samples.push(sample);
    }
    let samples = samples.iter().map(|sample| describe(reader.tables(), sample)).collect();
    assert!(!reader.metadata().flaws.is_damaged && !reader.is_followed());
    Ok((samples, reader.metadata().losses.samples, reader.metadata().flaws.is_cut))
}

pub fn random_profile(seed: u64) -> Profile {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut number = || random.u64(..) >> random.u32(..64);
    let mut profile = Profile::default();
    profile.losses.samples = number();
    profile.description = Description::of_probes(vec!["a".into(), "b".into()]);
    let mut stacks = vec![StackId::EMPTY];
    for _ in 0..40 {
        let tables = &mut profile.tables;
        let mut stack = stacks[number() as usize % stacks.len()];
        for _ in 0..number() % 8 {
            let mut name = || {
                let bytes = number().to_le_bytes().repeat(number() as usize % 20);
                (number() % 4 > 0).then(|| tables.add_name(&bytes))
            };
            let (function, object, build_id, file) = (name(), name(), name(), name());
            let place = (0..number() % 4).fold(None, |inlined_at, _| {
                Some(tables.add_place(Place {
                    function,
                    file,
                    line: number() as u32,
                    first_line: number() as u32,
                    inlined_at,
                }))
            });
            let (offset, function_start) = (number(), number());
            let code = if number() % 8 == 7 { 96 + number() % 2 } else { number() % 70 };
            let address = CodeAddress::new(offset, number() % 2 == 0);
            let blank = Frame::from_code(code, address, object.is_some());
            let frame = tables.add_frame(Frame {
                function,
                object,
                function_start,
                build_id,
                place,
                is_interpreter: number() % 4 == 0,
                ..blank
            });
            stack = tables.add_stack(stack, frame);
            stacks.push(stack);
        }
        let (function, kind) = (tables.add_name(b"f"), SiteKind::from_code(number() % 5));
        let site = (number() % 4 > 0).then(|| Site { function, offset: number() as i64, kind });
        let attributes = (0..number() % 4).map(|_| {
            let (word, bytes) = (number(), number().to_le_bytes().repeat(number() as usize % 3));
            let values = [
                Value::Unsigned(word),
                Value::Signed(!word as i64),
                Value::Hexadecimal(word),
                Value::Float(f64::from_bits(word)),
                Value::String(bytes.clone()),
                Value::Cut(bytes),
                Value::Fault,
                Value::Unavailable(word.to_string().into()),
            ];
            let name = tables.add_name(&[number() as u8]);
            Attribute { name, value: values[number() as usize % values.len()].clone() }
        });
        let attributes = attributes.collect();
        let waker = (number() % 2 == 0).then(|| Waker {
            pid: number() as u32,
            tid: number() as u32,
            process: tables.add_name(&number().to_be_bytes()),
            kernel: stacks[number() as usize % stacks.len()],
            user: stacks[number() as usize % stacks.len()],
            end: StackEnd::from_code(number() % 70),
            is_interrupt: number() % 2 == 0,
        });
        let wait = Wait { runnable_from: number(), is_io: number() % 2 == 0, waker };
        profile.samples.push(Sample {
            wait: (number() % 3 == 0).then_some(wait),
            event: EventId(number() as u32 % 2),
            site,
            attributes,
            time: number(),
            pid: number() as u32,
            tid: number() as u32,
            cpu: number() as u32,
            process: tables.add_name(&number().to_le_bytes()),
            kernel: stacks[number() as usize % stacks.len()],
            user: stack,
            end: StackEnd::from_code(number() % 70),
            handed_off: number() % 2 == 0,
            weight: number(),
            off_cpu: number() % 2 == 0,
        });
    }
    profile
}

fn assert_is_the_example(bytes: &[u8]) {
    let leaf = r"<- /bin/ab 1208 1200 Registers true id \xab\xcd>";
    let main = r"<main /bin/ab 1125 1120 Table false id \xab\xcd get@a.c:3 -@a.c:9>";
    let expected = vec![
        format!("1000 42 43 3 prog Outermost false k u{leaf}{main}"),
        format!("990 42 42 0 prog NoUnwindData true weight 500 true k u{leaf}"),
    ];
    assert_eq!(read(bytes).unwrap(), (expected, 7, false));

    let mut reader = Reader::new(bytes).unwrap();
    while reader.next_sample().unwrap().is_some() {}
    let (quantity, rate) = (Quantity::WallTime, Some(Rate::Frequency(99)));
    let start = Some(Timestamp { wall: 5000, monotonic: 900 });
    let expected =
        Description { name: "wall".into(), quantity, rate, start, ..Description::default() };
    assert_eq!(&reader.metadata().description, &expected);
    assert_eq!(reader.metadata().end, Some(2000));
}

#[test]
fn the_example_on_the_page_reads_as_it_says() {
    assert_is_the_example(&example().concat());
}

#[test]
fn methods_and_ends_have_the_numbers_on_the_page() {
    let table = PAGE.split("| Number | Method | End |").nth(1).unwrap().lines().skip(2);
    let rows: Vec<_> = table.take_while(|line| !line.is_empty()).collect();
    assert_eq!(rows.len(), 21);
    for row in rows {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let code: u64 = cells[1].parse().unwrap();
        let cell_or = |index: usize, unknown| {
            Some(cells[index]).filter(|cell| !cell.is_empty()).unwrap_or(unknown)
        };
        let frame = Frame::from_code(code, CodeAddress::Return(0), true);
        assert_eq!(frame.method_text(), cell_or(2, "unknown"));
        assert_eq!(StackEnd::from_code(code).text(), cell_or(3, "unknown reason"));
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

/// Never regenerate this one either.
#[test]
fn a_recording_of_version_2_still_opens() {
    assert_is_the_example(include_bytes!("../data/version-2.data"));
}

/// The file was made from the page alone, with zlib's checksums. Never regenerate it.
#[test]
fn version_3_is_read_and_written_as_the_page_says() {
    let bytes = include_bytes!("../data/version-3.data");
    assert_eq!(example_on_the_page(2).concat(), bytes);
    let sample = "1000 6 7 8 prog Outermost false k u<main /bin/prog 48 40 Table false>";
    assert_eq!(read(bytes).unwrap(), (vec![sample.to_owned()], 7, false));

    let losses = Losses {
        samples: 7,
        wait_time: 0,
        missed_periods: 3,
        throttles: 2,
        unsampled_programs: 1,
        ..Losses::default()
    };
    let mut profile = Profile { losses, ..Profile::of(&[("main", 1)]) };
    profile.samples[0].time = 1000;
    let description = Description {
        start: Some(Timestamp { wall: 5000, monotonic: 900 }),
        ..Description::starting_now("cpu-clock", Quantity::CpuTime, Rate::Frequency(100))
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut output = create_output(file.path()).unwrap().described(description);
    profile.write_to(&mut output);
    output.metadata().end = Some(250_000_900);
    output.finish(&profile.tables).unwrap();
    assert_eq!(std::fs::read(file.path()).unwrap(), bytes);
}

/// Never regenerate this file either.
#[test]
fn hits_read_as_the_page_says() {
    let stacks = "k u<f a 40 40 Registers true>";
    let expected = vec![
        format!("1000 42 42 0 a Outermost false event 0 at f 0 entry n=Signed(-5) s=String([104, 105]) {stacks}"),
        format!("2000 42 42 0 a Outermost false event 1 at f 0 return {stacks}"),
    ];
    for bytes in
        [&example_on_the_page(1).concat()[..], include_bytes!("../data/version-2-hits.data")]
    {
        assert_eq!(read(bytes).unwrap(), (expected.clone(), 0, false));

        let mut reader = Reader::new(bytes).unwrap();
        let first = reader.next_sample().unwrap().unwrap();
        while reader.next_sample().unwrap().is_some() {}
        let object = reader.tables().frames_of(&first).next().unwrap().object_key().unwrap();
        let code = Segment {
            file_offset: 0,
            file_size: 128,
            address: 0x10000,
            alignment: 0x1000,
            executable: true,
        };
        assert_eq!(
            reader.tables().layout(object),
            Some(&Layout { is_program: true, segments: vec![code] })
        );
    }
}

/// Never regenerate this file either.
#[test]
fn interpreted_frames_read_as_the_page_says() {
    let bytes = include_bytes!("../data/version-2-interpreted.data");
    assert_eq!(example_on_the_page(3).concat(), bytes);
    let frames = "<- - 0 0 Omission(Some(Python), Some(HalfMade)) false>\
        <f - 0 0 Interpreted(Some(Python)) false -@a.py:9><- vm 40 40 Table false interpreter>";
    assert_eq!(read(bytes).unwrap().0, [format!("1000 42 42 0 vm Outermost false k u{frames}")]);
}

#[test]
fn a_later_language_and_reason_are_not_taken_for_known_ones() {
    let mut records = example_on_the_page(3);
    (records[7][10], records[8][10], records[8][11]) = (100, 100, 100);
    let (samples, ..) = read(&records.concat()).unwrap();
    assert!(
        samples[0].contains("Omission(None, None)") && samples[0].contains("Interpreted(None)")
    );
}

#[test]
fn attributes_of_unknown_types_are_unavailable() {
    let mut records = example_on_the_page(1);
    (records[10][17], records[10][20]) = (100, 101);
    let (samples, ..) = read(&records.concat()).unwrap();
    assert_eq!(samples[0].matches("=Unavailable(").count(), 2, "{samples:?}");
}

#[test]
fn undefined_events_and_missing_attributes_are_damage() {
    let (mut undefined, mut late, mut short) = [1; 3].map(example_on_the_page).into();
    undefined.remove(3);
    late.insert(11, late[3].clone());
    short[10][15] = 0x7f;
    for records in [undefined, late, short] {
        assert!(is_damaged(&records.concat()));
    }
}

#[test]
fn the_quantity_comes_back() {
    for (name, quantity) in [
        ("samples", Quantity::Samples),
        ("cpu-clock:u", Quantity::CpuTime),
        ("task-clock", Quantity::CpuTime),
        ("off-cpu", Quantity::OffCpuTime),
        ("wall", Quantity::WallTime),
        ("page-faults", Quantity::Events),
        ("probe", Quantity::Hits),
    ] {
        let description = Description::starting_now(name, quantity, Rate::Period(1));
        let profile = Profile { description, ..Profile::default() };
        let bytes = profile.bytes(Format::Recording);
        let mut reader = Reader::new(&bytes[..]).unwrap();
        assert_eq!(reader.next_sample().unwrap(), None);
        assert_eq!(&reader.metadata().description, &profile.description);
    }
}

#[test]
fn a_frame_that_was_written_can_be_revised() {
    let mut tables = Tables::default();
    let frame = tables.add_frame(native(CodeAddress::Return(0x48), Method::Table));
    let (user, process) = (tables.add_stack(StackId::EMPTY, frame), tables.add_name(b"prog"));
    let sample = Sample { user, process, ..Profile::of(&[("f", 1)]).samples.remove(0) };
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut output = create_output(file.path()).unwrap();
    output.write(&tables, &sample).unwrap();

    let [function, source] = [&b"main"[..], b"a.c"].map(|name| Some(tables.add_name(name)));
    let place = tables.add_place(Place { file: source, line: 7, ..Place::default() });
    tables.revise_frame(frame, function, 0x40, Some(place));
    output.finish(&tables).unwrap();
    let (samples, ..) = read(&std::fs::read(file.path()).unwrap()).unwrap();
    assert_eq!(samples, ["5 6 7 8 prog Outermost false k u<main - 48 40 Table false -@a.c:7>"]);
}

#[test]
fn endless_inlining_is_damage() {
    let with_places = |count| {
        let mut profile = Profile::default();
        (0..count).fold(None, |inlined_at, _| {
            Some(profile.tables.add_place(Place { inlined_at, ..Place::default() }))
        });
        profile.bytes(Format::Recording)
    };
    assert!(!is_damaged(&with_places(256)));
    assert!(is_damaged(&with_places(257)));
}

#[test]
fn random_profiles_come_back_the_same() {
    for seed in 0..100 {
        let profile = random_profile(seed);
        let expected =
            profile.samples.iter().map(|sample| describe(&profile.tables, sample)).collect();
        let bytes = profile.bytes(Format::Recording);
        assert_eq!(read(&bytes).unwrap(), (expected, profile.losses.samples, false), "seed {seed}");
    }
}

#[test]
fn a_file_cut_at_any_byte_gives_its_whole_samples() {
    let records = example();
    let bytes = records.concat();
    let revision = records.iter().position(|record| record[0] == 9).unwrap();
    let before = records[..revision].concat();
    let revised_from = before.len() + records[revision].len();
    let (first, revised) = (read(&before).unwrap().0, read(&bytes).unwrap().0);
    for length in 1..bytes.len() {
        let whole = (1..records.len())
            .filter(|&index| records[index][0] == 4 && records[..=index].concat().len() <= length)
            .count();
        let all = if length < revised_from { &first } else { &revised };
        let (samples, _, cut) = read(&bytes[..length]).unwrap();
        assert_eq!((&samples[..], cut), (&all[..whole], true), "{length} bytes");
    }
}

#[test]
fn zeros_or_a_huge_length_at_the_end_count_as_a_cut() {
    let start = example()[..10].concat();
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
    assert!(matches!(read(b"RUNWIND\0\x04\0\0\0"), Err(Error::NewerVersion(4))));

    let header = &example()[0][..];
    let (its_own_caller, short_frame, endless) =
        (&[3, 3, 1, 1, 1][..], &[2, 2, 0, 0][..], &[0xff; 20][..]);
    for record in [its_own_caller, short_frame, endless] {
        assert!(is_damaged(&[header, record].concat()));
    }
}

#[test]
fn a_deep_stack_is_stored_once() {
    let stacks: Vec<_> = (0..1000).map(|depth| "call;".repeat(depth) + "leaf").collect();
    let stacks: Vec<_> = stacks.iter().map(|stack| (stack.as_str(), 1)).collect();
    assert!(Profile::of(&stacks).bytes(Format::Recording).len() < 30 * 1000);
}
