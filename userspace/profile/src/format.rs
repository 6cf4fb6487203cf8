// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The formats, and the file names that ask for them.

use std::path::Path;

use crate::call_paths::StackCounts;
use crate::encode::listing::Listing;
use crate::encode::perf_data::PerfData;
use crate::encode::{firefox, flame_graph, folded, json_lines, perf_script, plain_text, pprof};
use crate::latency::Latencies;
use crate::{recording, Description, Detail, Encoder, Quantity, Scratch};

/// What an [`Encoder`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Everything, for `runwind report`.
    Recording,
    /// A line for each distinct stack.
    Folded,
    /// A flame graph.
    Svg,
    /// A JSON object for each sample.
    JsonLines,
    /// pprof's protocol buffer, compressed.
    Pprof,
    /// JSON for the Firefox Profiler.
    Firefox,
    /// The text of `perf script`.
    PerfScript,
    /// perf's own file, for `perf report` and its like.
    PerfData,
    /// A paragraph for each sample, for people.
    Text,
}

impl Format {
    /// Each format, with its name.
    pub const ALL: [(&'static str, Self); 9] = [
        ("folded", Self::Folded),
        ("svg", Self::Svg),
        ("jsonl", Self::JsonLines),
        ("pprof", Self::Pprof),
        ("json", Self::Firefox),
        ("perf", Self::PerfScript),
        ("perf.data", Self::PerfData),
        ("data", Self::Recording),
        ("text", Self::Text),
    ];

    /// An encoder for one profile of such samples. One that writes at the end keeps them in `scratch`.
    pub fn encoder(self, description: &Description, scratch: &Scratch) -> Box<dyn Encoder + Send> {
        let folded = |write| Box::new(folded::Folded { counts: StackCounts::new(scratch), write });
        match self {
            Self::Recording => Box::new(recording::Writer::new(description)),
            Self::Folded => folded(folded::write),
            Self::Svg => folded(flame_graph::write),
            Self::JsonLines => Box::new(Listing::new(json_lines::JsonLines)),
            Self::Pprof => Box::new(pprof::Pprof::new(scratch)),
            Self::Firefox => Box::new(firefox::Firefox::new(scratch)),
            Self::PerfScript => Box::new(Listing::new(perf_script::PerfScript::new(description))),
            Self::PerfData => Box::new(PerfData::new(scratch)),
            Self::Text if description.quantity == Quantity::Latency => {
                Box::new(Latencies::default())
            }
            Self::Text => Box::new(Listing::new(plain_text::PlainText)),
        }
    }

    /// Whether the format's name is a file extension too. A name that ends in `.data` is a recording.
    pub fn has_extension(self) -> bool {
        !matches!(self, Self::Text | Self::PerfData)
    }

    /// The format with this name, in either case.
    pub fn named(wanted: &str) -> Option<Self> {
        let known = Self::ALL.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        known.map(|&(_, format)| format)
    }

    /// The format that the path's extension names. pprof's own, `.pb.gz`, counts too.
    pub fn of_path(path: &Path) -> Option<Self> {
        match Extension::of(path) {
            Extension::Known(format) => Some(format),
            Extension::None | Extension::Unknown(_) => None,
        }
    }

    /// The functions that it shows, when it is asked for `detail`.
    pub fn shown(self, detail: Detail) -> Detail {
        match self {
            Self::Folded => detail.or_inlined(false),
            Self::Svg => detail,
            Self::PerfScript => Detail { native: true, ..detail },
            Self::Text => Detail { inlined: Some(true), ..detail },
            _ => Detail { inlined: Some(true), native: true, ..detail },
        }
    }

    /// Whether it is unfit for a terminal.
    pub fn is_binary(self) -> bool {
        matches!(self, Self::Recording | Self::Pprof | Self::PerfData)
    }

    /// Whether each sample is written as it comes.
    pub fn is_streamed(self) -> bool {
        self == Self::Recording || self.spells_out_frames()
    }

    /// Whether each sample's frames are written with it, and so miss any later revision.
    #[inline]
    pub fn spells_out_frames(self) -> bool {
        matches!(self, Self::JsonLines | Self::PerfScript | Self::Text)
    }
}

/// What the end of a file's name asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extension {
    /// Nothing, as in `profile` and `run-1.2`.
    None,
    /// One of ours.
    Known(Format),
    /// Some other kind of file. This is the extension in lower case, without its dot.
    Unknown(String),
}

impl Extension {
    /// Numbers and the marks of kept files are passed over: `a.data.1` and `a.data.old` are `.data`.
    pub fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let mut name = name.trim_start_matches('.');
        while let Some((stem, extension)) = name.rsplit_once('.') {
            let letters = extension.trim_end_matches(|last: char| last.is_ascii_digit());
            let is_word = extension.starts_with(char::is_alphabetic);
            if is_word && !matches!(letters, "old" | "partial") {
                return match Format::named(extension) {
                    Some(format) if format.has_extension() => Self::Known(format),
                    _ if name.ends_with(".pb.gz") => Self::Known(Format::Pprof),
                    _ => Self::Unknown(extension.to_owned()),
                };
            }
            name = stem;
        }
        Self::None
    }
}
