// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The lines of a perf map or the functions of a jitdump, each with the time at which it appeared.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use runwind_elf::cfi::{Format, Index};
use runwind_elf::{Architecture, Blob};

use crate::text::leading_hexadecimal;

/// A program can make any number of ranges overlap. Past this many, an address has no name.
const MOST_RANGES_NEARBY: usize = 1 << 14;
/// Past this many lines, a map that is written anew forgets the earlier ones.
const MOST_OLD_LINES: usize = 1 << 20;

/// A function that a perf map names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GeneratedFunction {
    /// Its name, as the program wrote it.
    pub name: Arc<[u8]>,
    /// Its first address.
    pub start: u64,
}

/// A place in the source of generated code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    /// The file, as the program wrote it.
    pub file: Arc<[u8]>,
    /// From 1, or 0 if it is not known.
    pub line: u32,
}

/// What a jitdump says of a function besides its name.
pub(super) struct Details {
    /// Where it was loaded. It may have moved since.
    code: Range<u64>,
    /// By the offset at which each begins.
    lines: Vec<(u64, SourceLine)>,
    eh_frame: Vec<u8>,
    index: OnceLock<Option<Arc<Index>>>,
}

impl Details {
    pub(super) fn new(
        code: Range<u64>,
        lines: Vec<(u64, SourceLine)>,
        eh_frame: Vec<u8>,
    ) -> Option<Self> {
        let has_any = !(lines.is_empty() && eh_frame.is_empty());
        has_any.then(|| Self { code, lines, eh_frame, index: OnceLock::new() })
    }

    fn line(&self, offset: u64) -> Option<SourceLine> {
        let begun = self.lines.partition_point(|(start, _)| *start <= offset);
        Some(self.lines[..begun].last()?.1.clone())
    }

    fn cfi(&self) -> Option<Arc<Index>> {
        let index = || {
            // The section is written as if it followed its code, at the next multiple of 8 bytes.
            let size = (self.code.end - self.code.start).checked_next_multiple_of(8)?;
            let address =
                self.code.start.checked_add(size).filter(|_| !self.eh_frame.is_empty())?;
            let section = Blob { address, bytes: self.eh_frame.clone() };
            Some(Arc::new(Index::of_generated_code(
                Architecture::NATIVE?,
                self.code.clone(),
                section,
                Format::EhFrame,
            )))
        };
        self.index.get_or_init(index).clone()
    }
}

/// What a perf map says of an address at some time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Listing {
    /// `None` if no line has the address, or if it is not known which of several held.
    pub function: Option<GeneratedFunction>,
    /// Only a jitdump has it.
    pub source: Option<SourceLine>,
    /// Nothing that is written later can change it.
    pub is_final: bool,
}

/// Lines that were found at one look. They were written after `after`, and by `by`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Arrival {
    pub(super) after: u64,
    pub(super) by: u64,
}

impl Arrival {
    pub(super) fn no_sooner_than(self, earlier: Self) -> Self {
        Self { after: self.after.max(earlier.after), by: self.by.max(earlier.by) }
    }
}

type Name = Arc<[u8]>;

struct Line {
    name: Name,
    details: Option<Arc<Details>>,
    arrival: Arrival,
    /// Its place among all lines, of earlier versions of the file too.
    number: usize,
}

#[derive(Default)]
pub(super) struct History {
    /// By the logarithm of their size, their start and their end, and then in order. An address
    /// can only be in the ranges of each size that start shortly before it.
    lines: BTreeMap<(u32, u64, u64), Vec<Line>>,
    /// A bit for each logarithm that occurs.
    sizes: u64,
    count: usize,
    /// Each time the file was started afresh: when, and the number of its first line.
    restarts: Vec<(u64, usize)>,
    /// A last line without its newline, which may be cut short.
    unfinished: Option<(Range<u64>, Line)>,
}

/// `START SIZE NAME`.
fn parse(line: &[u8]) -> Option<(Range<u64>, Arc<[u8]>)> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    let (start, rest) = leading_hexadecimal(line)?;
    let (size, name) = leading_hexadecimal(rest)?;
    let end = start.checked_add(size).filter(|&end| end > start)?;
    Some((start..end, name.into()))
}

impl History {
    /// Arrivals must come in order.
    pub(super) fn add(&mut self, text: &[u8], arrival: Arrival) {
        self.unfinished = None;
        let Some((code, name)) = parse(text) else { return };
        if text.ends_with(b"\n") {
            self.add_function(code, name, None, arrival);
        } else {
            self.unfinished =
                Some((code, Line { name, details: None, arrival, number: self.count }));
        }
    }

    /// Arrivals must come in order, and `code` must not be empty.
    pub(super) fn add_function(
        &mut self,
        code: Range<u64>,
        name: Arc<[u8]>,
        details: Option<Arc<Details>>,
        arrival: Arrival,
    ) {
        let line = Line { name, details, arrival, number: self.count };
        let size = (code.end - code.start).ilog2();
        self.lines.entry((size, code.start, code.end)).or_default().push(line);
        self.sizes |= 1 << size;
        self.count += 1;
    }

    /// The lines so far say nothing of the code from `time` on.
    pub(super) fn restart(&mut self, time: u64) {
        if self.count > MOST_OLD_LINES {
            *self = Self::default();
        }
        self.unfinished = None;
        if self.count > self.restarts.last().map_or(0, |(_, first)| *first) {
            self.restarts.push((time, self.count));
        }
    }

    /// The start and the lines of each range that holds `address`.
    fn ranges_at(&self, address: u64) -> Option<Vec<(u64, &[Line])>> {
        let sizes = (0..u64::BITS).filter(|size| self.sizes >> size & 1 == 1);
        let mut nearby = sizes.flat_map(|size| {
            let lowest = address.saturating_sub(u64::MAX >> (63 - size));
            self.lines.range((size, lowest, 0)..=(size, address, u64::MAX))
        });
        let holding =
            nearby.by_ref().take(MOST_RANGES_NEARBY).filter(|((.., end), _)| address < *end);
        let mut ranges: Vec<_> =
            holding.map(|(&(_, start, _), lines)| (start, &lines[..])).collect();
        let unfinished = self.unfinished.iter().filter(|(code, _)| code.contains(&address));
        ranges.extend(unfinished.map(|(code, line)| (code.start, std::slice::from_ref(line))));
        nearby.next().is_none().then_some(ranges)
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The name and the details of the last function that starts at `address`.
    pub(super) fn latest_at(&self, address: u64) -> Option<(Name, Option<Arc<Details>>)> {
        let (_, line) = self.line_at(address, u64::MAX).0.filter(|(start, _)| *start == address)?;
        Some((line.name.clone(), line.details.clone()))
    }

    /// The CFI of the function that was at `address` at `time`, and what that calls the address.
    pub(super) fn cfi(&self, address: u64, time: u64) -> Option<(Arc<Index>, u64)> {
        let (start, line) =
            self.line_at(address, time).0.filter(|(_, line)| line.arrival.after <= time)?;
        let details = line.details.as_ref()?;
        Some((details.cfi()?, details.code.start.checked_add(address - start)?))
    }

    pub(super) fn find(&self, address: u64, time: u64) -> Listing {
        let (found, is_final) = self.line_at(address, time);
        Listing {
            function: found
                .map(|(start, line)| GeneratedFunction { name: line.name.clone(), start }),
            source: found.and_then(|(start, line)| line.details.as_ref()?.line(address - start)),
            is_final,
        }
    }

    /// The line with its start, and whether nothing that is written later can change that.
    ///
    /// The last line to have appeared by `time` names the address. If none had, the first to
    /// appear later does. Where the order of lines and time is not known, all must agree.
    fn line_at(&self, address: u64, time: u64) -> (Option<(u64, &Line)>, bool) {
        let Some(ranges) = self.ranges_at(address) else { return (None, true) };
        let restarts = &self.restarts[..self.restarts.partition_point(|(when, _)| *when <= time)];
        let first_valid = restarts.last().map_or(0, |(_, first)| *first);
        let (mut earlier, mut later) = (Vec::new(), Vec::new());
        for (start, lines) in ranges {
            let lines = &lines[lines.partition_point(|line| line.number < first_valid)..];
            let (before, after) =
                lines.split_at(lines.partition_point(|line| line.arrival.by <= time));
            earlier.extend(before.last().map(|line| (start, line)));
            let next = after
                .iter()
                .take_while(|line| line.arrival.after <= time.max(after[0].arrival.after));
            later.extend(next.take(MOST_RANGES_NEARBY).map(|line| (start, line)));
        }
        let current = earlier.into_iter().max_by_key(|(_, line)| line.number);
        let first_later = later.iter().map(|(_, line)| line.arrival.after).min().unwrap_or(0);
        later.retain(|(_, line)| {
            line.arrival.after < time || (current.is_none() && line.arrival.after == first_later)
        });

        let candidates: Vec<_> = current.into_iter().chain(later).collect();
        let Some(&(start, line)) = candidates.first() else { return (None, false) };
        let is_agreed = candidates.iter().all(|(_, other)| other.name == line.name);
        let is_final = candidates.iter().all(|(_, other)| other.number < self.count);
        (is_agreed.then_some((start, line)), is_final)
    }
}
