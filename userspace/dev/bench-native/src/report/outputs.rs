// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Checks that an output has the stacks of its recording.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead};

use anyhow::{ensure, Context, Result};
use prost::Message;
use runwind_profile::recording::Reader;
use runwind_profile::Format;
use serde::Deserialize;

use super::{FUNCTIONS, PREFIX, STACKS};

/// Sums up stacks, whatever their order.
#[derive(PartialEq)]
pub struct Digest {
    sum_of_hashes: u64,
    /// By function: the samples that end in it, and those that have it as their second frame.
    innermost: Vec<u64>,
    second: Vec<u64>,
}

impl Default for Digest {
    fn default() -> Self {
        Self { sum_of_hashes: 0, innermost: vec![0; FUNCTIONS], second: vec![0; FUNCTIONS] }
    }
}

impl Digest {
    /// `functions` starts with the outermost.
    pub fn add(&mut self, functions: impl Iterator<Item = usize>, count: u64) {
        let (functions, mut hasher) = (Vec::from_iter(functions), DefaultHasher::new());
        functions.hash(&mut hasher);
        self.sum_of_hashes = self.sum_of_hashes.wrapping_add(hasher.finish().wrapping_mul(count));
        if let [_, second, .., innermost] = functions[..] {
            self.second[second] += count;
            self.innermost[innermost] += count;
        }
    }

    fn add_from_innermost(&mut self, functions: impl Iterator<Item = usize>, count: u64) {
        self.add(Vec::from_iter(functions).into_iter().rev(), count);
    }
}

/// The number of each function that `text` names.
fn functions_in(text: &str) -> impl Iterator<Item = usize> + '_ {
    text.match_indices('_').filter(|(at, _)| text[..=*at].ends_with(PREFIX)).map(|(at, _)| {
        let digits = text.bytes().skip(at + 1).take_while(u8::is_ascii_digit);
        digits.fold(0, |number, digit| number * 10 + usize::from(digit - b'0'))
    })
}

fn function_named(name: &str) -> usize {
    functions_in(name).next().unwrap_or(0)
}

pub fn check(format: Option<Format>, output: impl BufRead, expected: &Digest) -> Result<()> {
    let mut found = Digest::default();
    match format {
        None => return check_overview(&io::read_to_string(output)?, expected),
        Some(Format::Svg) => return check_flame_graph(&io::read_to_string(output)?, expected),
        Some(Format::Recording) => read_recording(output, &mut found)?,
        Some(Format::Pprof) => read_pprof(output, &mut found)?,
        Some(Format::Firefox) => read_firefox(output, &mut found)?,
        Some(Format::PerfData) => read_perf_data(output, &mut found)?,
        Some(format) => read_lines(format, output, &mut found)?,
    }
    ensure!(found == *expected, "the output has other stacks than the recording");
    Ok(())
}

fn check_overview(text: &str, expected: &Digest) -> Result<()> {
    let hottest = function_named(text.lines().nth(1).unwrap_or_default());
    ensure!(
        Some(&expected.innermost[hottest]) == expected.innermost.iter().max(),
        "another function is hottest"
    );
    ensure!(
        text.contains(&format!("100.0%  prog\n        100.0%  {PREFIX}0\n")),
        "the tree lacks its root"
    );
    Ok(())
}

/// Each function that the root calls is wide enough for a box.
fn check_flame_graph(text: &str, expected: &Digest) -> Result<()> {
    let titles = text.split("<title>").skip(1).filter_map(|rest| rest.split_once(" samples"));
    let boxes =
        std::collections::HashSet::<_>::from_iter(titles.map(|(title, _)| title.replace(',', "")));
    let callees = expected.second.iter().copied().enumerate().filter(|&(_, count)| count > 0);
    for (function, count) in callees.chain([(0, STACKS)]) {
        ensure!(
            boxes.contains(&format!("{PREFIX}{function} ({count}")),
            "function {function} has no box"
        );
    }
    Ok(())
}

fn read_lines(format: Format, mut output: impl BufRead, found: &mut Digest) -> Result<()> {
    let mut text = String::new();
    while output.read_line(&mut text)? > 0 {
        match format {
            Format::Folded => {
                let (stack, count) =
                    text.trim_end().rsplit_once(' ').context("a line has no count")?;
                found.add(functions_in(stack), count.parse()?);
            }
            // The other formats have a paragraph for each sample.
            _ if format != Format::JsonLines && !text.ends_with("\n\n") => continue,
            _ => found.add_from_innermost(functions_in(&text), 1),
        }
        text.clear();
    }
    Ok(())
}

fn read_recording(output: impl BufRead, found: &mut Digest) -> Result<()> {
    let mut reader = Reader::new(output)?;
    while let Some(sample) = reader.next_sample()? {
        let tables = reader.tables();
        let names = tables
            .frames_of(&sample)
            .filter_map(|frame| str::from_utf8(tables.name(frame.function?)).ok());
        found.add_from_innermost(names.map(function_named), 1);
    }
    Ok(())
}

/// The recording's object has no file, so every name is in a `PERF_RECORD_KSYMBOL`.
fn read_perf_data(mut output: impl BufRead, found: &mut Digest) -> Result<()> {
    const SAMPLE: u32 = 9;
    const KSYMBOL: u32 = 17;
    const CONTEXT_MAX: u64 = -4095i64 as u64;
    let mut take = |size: u64| {
        let mut bytes = vec![0; size as usize];
        output.read_exact(&mut bytes).map(|()| bytes)
    };
    let words = |bytes: &[u8]| {
        Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)))
    };
    let header = words(&take(56)?);
    let (data_offset, mut left) = (header[5], header[6]);
    take(data_offset - 56)?;
    let mut functions = BTreeMap::new();
    while left > 0 {
        let record_header = words(&take(8)?)[0];
        let (kind, size) = (record_header as u32, record_header >> 48);
        let body = take(size - 8)?;
        if kind == KSYMBOL {
            let name = String::from_utf8_lossy(&body[16..]);
            functions.insert(words(&body)[0], function_named(&name));
        } else if kind == SAMPLE {
            let chain = words(&body).into_iter().skip(7).filter(|&word| word < CONTEXT_MAX);
            let symbols = chain.filter_map(|address| functions.range(..=address).next_back());
            found.add_from_innermost(symbols.map(|(_, &function)| function), 1);
        }
        left -= size;
    }
    io::copy(&mut output, &mut io::sink())?;
    Ok(())
}

/// The fields of pprof's messages that lead from a sample to its functions. Ids count from 1.
mod pprof {
    #[derive(prost::Message)]
    pub struct Profile {
        /// Still encoded, which takes a quarter of the memory.
        #[prost(bytes = "vec", repeated, tag = "2")]
        pub sample: Vec<Vec<u8>>,
        #[prost(message, repeated, tag = "4")]
        pub location: Vec<Location>,
        #[prost(message, repeated, tag = "5")]
        pub function: Vec<Function>,
        #[prost(string, repeated, tag = "6")]
        pub string_table: Vec<String>,
    }

    #[derive(prost::Message)]
    pub struct Sample {
        #[prost(uint64, repeated, tag = "1")]
        pub location_id: Vec<u64>,
        #[prost(uint64, repeated, tag = "2")]
        pub value: Vec<u64>,
    }

    #[derive(prost::Message)]
    pub struct Location {
        #[prost(message, repeated, tag = "4")]
        pub line: Vec<Line>,
    }

    #[derive(prost::Message)]
    pub struct Line {
        #[prost(uint64, tag = "1")]
        pub function_id: u64,
    }

    #[derive(prost::Message)]
    pub struct Function {
        #[prost(uint64, tag = "2")]
        pub name: u64,
    }
}

fn read_pprof(output: impl BufRead, found: &mut Digest) -> Result<()> {
    let mut bytes = Vec::new();
    io::copy(&mut flate2::bufread::GzDecoder::new(output), &mut bytes)?;
    let profile = pprof::Profile::decode(&bytes[..])?;
    let functions = Vec::from_iter(profile.location.iter().map(|location| {
        let function = &profile.function[location.line[0].function_id as usize - 1];
        function_named(&profile.string_table[function.name as usize])
    }));
    for sample in &profile.sample {
        let pprof::Sample { location_id, value } = pprof::Sample::decode(&sample[..])?;
        found
            .add_from_innermost(location_id.iter().map(|&id| functions[id as usize - 1]), value[0]);
    }
    Ok(())
}

#[derive(Deserialize)]
struct Firefox {
    threads: [Thread; 1],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    samples: Columns,
    stack_table: Columns,
    frame_table: Columns,
    func_table: Columns,
    string_array: Vec<String>,
}

/// Each table has some of these.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Columns {
    stack: Vec<u32>,
    prefix: Vec<Option<u32>>,
    frame: Vec<u32>,
    func: Vec<usize>,
    name: Vec<usize>,
}

fn read_firefox(output: impl BufRead, found: &mut Digest) -> Result<()> {
    let Firefox { threads: [thread] } = serde_json::from_str(&io::read_to_string(output)?)?;
    let name = |&function: &usize| &*thread.string_array[thread.func_table.name[function]];
    let functions = Vec::from_iter(thread.frame_table.func.iter().map(name).map(function_named));
    let Columns { prefix, frame, .. } = &thread.stack_table;
    for &stack in &thread.samples.stack {
        let rows = std::iter::successors(Some(stack), |&row| prefix[row as usize]);
        found.add_from_innermost(rows.map(|row| functions[frame[row as usize] as usize]), 1);
    }
    Ok(())
}
