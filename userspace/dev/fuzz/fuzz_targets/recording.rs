// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Recordings: any that opens can be written in each format, as inert text, and copied without loss.

#![no_main]

use std::error::Error;
use std::os::fd::AsRawFd;

use runwind_profile::recording::Reader;
use runwind_profile::text::printable;
use runwind_profile::{
    json, Context, Detail, Flaws, Format, Metadata, Output, Overview, Scratch, Summary,
};

fn detail(recording: &[u8]) -> Detail {
    let length = recording.len();
    Detail { lines: length.is_multiple_of(2), native: length.is_multiple_of(3), inlined: None }
}

/// What `runwind report` writes in `format`.
fn report(recording: &[u8], format: Format) -> Result<Vec<u8>, Box<dyn Error>> {
    let file = rustix::fs::memfd_create("", rustix::fs::MemfdFlags::empty())?;
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    // With so little memory, the reader drops its stacks and restores them all the time.
    let scratch = Scratch::new(vec![std::env::temp_dir()], 256);
    let mut reader = Reader::new(recording)?.with_scratch(&scratch);
    let mut next = reader.next_sample()?;
    let mut output = Output::with_format(path.as_ref(), format)?
        .described(reader.metadata().description.clone());
    output = output.with_detail(detail(recording));
    while let Some(sample) = next {
        output.write(reader.tables(), &sample)?;
        next = reader.next_sample()?;
    }
    *output.metadata() = reader.metadata().clone();
    output.metadata().detail = detail(recording);
    output.finish(reader.tables())?;
    Ok(std::fs::read(path)?)
}

/// All that a recording says: each sample, and then the overview and the summary.
fn read(recording: &[u8]) -> Result<(Vec<String>, String), Box<dyn Error>> {
    let mut reader = Reader::new(recording)?;
    let samples = std::iter::from_fn(|| reader.next_sample().transpose());
    let samples = samples.collect::<Result<Vec<_>, _>>()?;
    let (mut overview, mut summary, tables) =
        (Overview::new(&Scratch::default()), Summary::default(), reader.tables());
    let metadata = &Metadata { detail: detail(recording), ..reader.metadata().clone() };
    (summary.losses, summary.end) = (metadata.losses, metadata.end);
    summary.description = metadata.description.clone();
    for sample in &samples {
        overview.add(tables, sample)?;
        summary.add(tables, sample);
    }
    let mut text = Vec::new();
    overview.write(Context { tables, metadata }, 20, 1.0, &mut text).unwrap();
    let text = format!("{}{summary}", inert(&text));
    let mut lines = Vec::new();
    for sample in &samples {
        let frames =
            Vec::from_iter(tables.frames_of(sample).map(|frame| json::Frame::new(tables, frame)));
        json::write_line(
            &json::Sample::new(tables, &reader.metadata().description, sample, frames),
            &mut lines,
        )?;
    }
    Ok((inert(&lines).lines().map(str::to_owned).collect(), text))
}

fn flaws(recording: &[u8]) -> Flaws {
    let mut reader = Reader::new(recording).unwrap();
    while reader.next_sample().unwrap().is_some() {}
    reader.metadata().flaws
}

/// The input with its checksums put right, which mutation alone would never achieve.
/// Each marker starts a block that reaches to the next.
fn with_intact_blocks(bytes: &[u8]) -> Vec<u8> {
    let mut mended = bytes.to_vec();
    let mut end = bytes.len();
    for start in (0..bytes.len()).rev() {
        if bytes[start..].starts_with(b"RWB3") && start + 16 <= end {
            let (header, body) = mended[start..end].split_at_mut(16);
            header[4..8].copy_from_slice(&(body.len() as u32).to_le_bytes());
            header[8..12].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
            let own = crc32fast::hash(&header[..12]);
            header[12..].copy_from_slice(&own.to_le_bytes());
            end = start;
        }
    }
    mended
}

fn inert(bytes: &[u8]) -> &str {
    let text = std::str::from_utf8(bytes).unwrap();
    text.split('\n').for_each(|line| assert_eq!(printable(line.as_bytes()), line));
    text
}

fn check(recording: &[u8], format: Format) {
    let Ok((samples, text)) = read(recording) else { return };
    inert(text.as_bytes());
    let written = report(recording, format).unwrap();
    match format {
        Format::Recording => {
            assert_eq!(read(&written).unwrap().0, samples);
            let cut = &written[..12 + recording.len() % (written.len() - 12)];
            assert!(read(cut).expect("a cut recording opens").0.len() <= samples.len());
            assert_eq!(flaws(&written), flaws(recording));
            let mut flipped = written.clone();
            flipped[recording.len() % written.len()] ^= 1;
            assert!(flaws(&flipped).is_damaged);
        }
        Format::JsonLines => {
            let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
            assert_eq!(Vec::from_iter(inert(&written).lines().map(parse)).len(), samples.len());
        }
        Format::Folded => {
            let count = |line: &str| line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap();
            assert!(Vec::from_iter(inert(&written).lines().map(count)).len() <= samples.len());
        }
        Format::Svg => {
            let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
            let text = std::str::from_utf8(&written).unwrap();
            let svg = roxmltree::Document::parse_with_options(text, options).unwrap();
            assert!(svg.descendants().filter(|it| it.has_tag_name("script")).count() <= 2);
        }
        Format::Firefox => {
            drop(serde_json::from_str::<serde_json::Value>(inert(&written)).unwrap())
        }
        Format::PerfScript | Format::Text => {
            let lines = std::str::from_utf8(&written).unwrap().lines();
            let lines = lines.inspect(|line| _ = inert(line.trim_start_matches('\t').as_bytes()));
            assert_eq!(lines.filter(|line| line.is_empty()).count(), samples.len());
        }
        Format::PerfData => assert!(written.starts_with(b"PERFILE2")),
        Format::Pprof => assert!(written.starts_with(b"\x1f\x8b")),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // One format for each input keeps the slow ones from holding up the rest.
    let format = Format::ALL[bytes.len() % Format::ALL.len()].1;
    check(bytes, format);
    let mended = with_intact_blocks(bytes);
    if mended != bytes {
        check(&mended, format);
    }
});
