// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A request of Pyroscope's push API, by the rules of its distributor.

use std::collections::{BTreeMap, HashMap};

use anyhow::{ensure, Context, Result};
use prost::Message;

use crate::{Frame, Profile, Sample};

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct LabelPair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes, tag = "1")]
    raw_profile: Vec<u8>,
}

#[derive(Message)]
struct Pprof {
    #[prost(message, repeated, tag = "1")]
    types: Vec<Pair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Stack>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Pair>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time: u64,
    #[prost(uint64, tag = "10")]
    duration: u64,
}

/// The start of a type and its unit, an ID and a name, a key and its text, or a function and a line.
#[derive(Message)]
struct Pair {
    #[prost(uint64, tag = "1")]
    first: u64,
    #[prost(uint64, tag = "2")]
    second: u64,
}

#[derive(Message)]
struct Stack {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Pair>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Pair>,
}

pub(crate) fn decode(body: &[u8]) -> Result<Vec<Profile>> {
    let mut profiles = Vec::new();
    for Series { labels, samples } in PushRequest::decode(body)?.series {
        let mut attributes = BTreeMap::new();
        for LabelPair { name, value } in labels {
            let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            ensure!(is_word && !name.starts_with(char::is_numeric), "the label {name} is invalid");
            ensure!(attributes.insert(name, value).is_none(), "a label is there twice");
        }
        let kind = attributes.remove("__name__").context("the series has no name")?;
        for RawSample { raw_profile } in samples {
            let pprof = Pprof::decode(&*raw_profile)?;
            profiles.push(Profile {
                attributes: attributes.clone(),
                kind: kind.clone(),
                time: pprof.time,
                duration: pprof.duration,
                samples: pprof.samples()?,
                pprof: raw_profile,
            });
        }
    }
    Ok(profiles)
}

impl Pprof {
    fn string(&self, index: u64) -> Result<String> {
        self.strings.get(index as usize).cloned().context("a string is missing")
    }

    fn samples(&self) -> Result<Vec<Sample>> {
        for kind in &self.types {
            ensure!(!self.string(kind.first)?.contains('-'), "a sample type has a hyphen");
            ensure!(self.string(kind.second)? == "nanoseconds", "a value is no time");
        }
        let names: HashMap<_, _> =
            self.functions.iter().map(|one| (one.first, one.second)).collect();
        let lines: HashMap<_, _> = self.locations.iter().map(|one| (one.id, &one.lines)).collect();
        ensure!(!names.contains_key(&0) && !lines.contains_key(&0), "an ID is 0");
        let sample = |stack: &Stack| {
            ensure!(stack.values.len() == self.types.len(), "the values do not match the types");
            let (mut frames, mut labels) = (Vec::new(), BTreeMap::new());
            for location in &stack.locations {
                for line in *lines.get(location).context("a location is missing")? {
                    let function = self.string(*names.get(&line.first).context("no function")?)?;
                    frames.push(Frame { function, line: line.second as i64, ..Frame::default() });
                }
            }
            // It drops the labels that are numbers.
            for label in stack.labels.iter().filter(|label| label.second != 0) {
                labels.insert(self.string(label.first)?, self.string(label.second)?);
            }
            Ok(Sample { frames, labels, nanoseconds: *stack.values.first().context("no value")? })
        };
        self.samples.iter().map(sample).collect()
    }
}
