// SPDX-License-Identifier: GPL-2.0 OR MIT

//! How long calls took: a histogram for each function, and the stacks of the slowest.

use std::cmp::Reverse;
use std::io::{self, Write};

use hdrhistogram::Histogram;

use crate::encode::listing::Style;
use crate::encode::plain_text::{write_frames, PlainText};
use crate::tables::OrderedMap;
use crate::text::{self, counted, printable};
use crate::{Context, Encoder, EventId, FrameId, NameId, Sample, Tables};

const SHOWN_FUNCTIONS: usize = 20;
const SHOWN_CALLS: usize = 5;
/// A percentile is right to 1%.
const DIGITS: u8 = 2;
const PERCENTILES: [f64; 4] = [50.0, 90.0, 99.0, 99.9];
const BAR_WIDTH: u64 = 40;

/// The calls of one function.
struct Calls {
    lengths: Histogram<u64>,
    /// By the number of bits of the length.
    by_magnitude: [u64; 65],
    least: u64,
    most: u64,
    total: u64,
}

/// The slowest call that has one stack.
struct SlowCall {
    /// Its stacks are no longer in the tables.
    sample: Sample,
    frames: Vec<FrameId>,
}

#[derive(Default)]
pub(crate) struct Latencies {
    functions: OrderedMap<(EventId, Option<NameId>), Calls>,
    /// The slowest comes first.
    slowest: Vec<SlowCall>,
}

impl Calls {
    fn new() -> Self {
        let lengths = Histogram::new(DIGITS).expect("the precision is valid");
        Self { lengths, by_magnitude: [0; 65], least: u64::MAX, most: 0, total: 0 }
    }

    fn add(&mut self, length: u64) {
        // The histogram can grow to hold any length up to this.
        self.lengths.record(length.min(u64::MAX / 4)).expect("the length is within its range");
        self.by_magnitude[(u64::BITS - length.leading_zeros()) as usize] += 1;
        (self.least, self.most) = (self.least.min(length), self.most.max(length));
        self.total = self.total.saturating_add(length);
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let count = self.lengths.len();
        writeln!(out, "{}, {} in all", counted(count, "call"), duration(self.total))?;
        write!(out, "  min {}", duration(self.least))?;
        for percent in PERCENTILES {
            let length = self.lengths.value_at_percentile(percent).clamp(self.least, self.most);
            write!(out, ", p{percent} {}", duration(length))?;
        }
        writeln!(out, ", max {}, mean {}", duration(self.most), duration(self.total / count))?;
        let [first, last] =
            [self.least, self.most].map(|length| (u64::BITS - length.leading_zeros()) as usize);
        let highest = self.by_magnitude.into_iter().max().unwrap_or(1);
        for bits in first..=last {
            let [from, to] = [bits, bits + 1]
                .map(|bits| duration((1u128 << bits >> 1).min(u64::MAX.into()) as u64));
            let count = self.by_magnitude[bits];
            let bar = "#".repeat((count * BAR_WIDTH).div_ceil(highest) as usize);
            writeln!(out, "{}", format!("  {from:>9} to {to:>9} {count:>9}  {bar}").trim_end())?;
        }
        writeln!(out)
    }
}

impl Latencies {
    pub(crate) fn count(&mut self, tables: &Tables, sample: &Sample) {
        let function = (sample.event, sample.site.map(|site| site.function));
        self.functions.entry(function).or_insert_with(Calls::new).add(sample.weight);
        if self.slowest.get(SHOWN_CALLS - 1).is_some_and(|last| last.sample.weight >= sample.weight)
        {
            return;
        }
        let frames = Vec::from_iter(
            [sample.kernel, sample.user].into_iter().flat_map(|stack| tables.stacks.frames(stack)),
        );
        // A hand-off's frames have other ids than the module's, and interpreted ones no address.
        let places = |frames: &[FrameId]| {
            let frames = frames.iter().map(|&id| tables.frame(id));
            Vec::from_iter(frames.map(|it| (it.object, it.address, it.function, it.place)))
        };
        let (own, sample) = (places(&frames), sample.clone());
        match self.slowest.iter_mut().find(|call| places(&call.frames) == own) {
            Some(call) if call.sample.weight >= sample.weight => {}
            Some(call) => *call = SlowCall { sample, frames },
            None => self.slowest.push(SlowCall { sample, frames }),
        }
        self.slowest.sort_by_key(|call| Reverse(call.sample.weight));
        self.slowest.truncate(SHOWN_CALLS);
    }

    pub(crate) fn write(
        &self,
        Context { tables, metadata }: Context,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let name =
            |name: Option<NameId>| name.map_or(String::new(), |name| printable(tables.name(name)));
        let mut functions = Vec::from_iter(&self.functions);
        functions.sort_by_key(|(_, calls)| Reverse(calls.total));
        let labels = metadata.description.event_labels();
        for &(&(event, function), calls) in functions.iter().take(SHOWN_FUNCTIONS) {
            let spec = labels.get(event.0 as usize).filter(|_| labels.len() > 1);
            write!(
                out,
                "{}{}: ",
                name(function),
                spec.map_or(String::new(), |spec| format!(" ({spec})"))
            )?;
            calls.write(out)?;
        }
        if functions.len() > SHOWN_FUNCTIONS {
            writeln!(
                out,
                "{} took less time\n",
                counted((functions.len() - SHOWN_FUNCTIONS) as u64, "more function")
            )?;
        }
        if !self.slowest.is_empty() {
            writeln!(out, "the slowest calls, one for each stack\n")?;
        }
        for SlowCall { sample, frames } in &self.slowest {
            let Sample { pid, tid, weight, process, site, .. } = *sample;
            let function = name(site.map(|site| site.function));
            write!(out, "{} {function} in {} {pid}/{tid}", duration(weight), name(Some(process)))?;
            sample
                .attributes
                .iter()
                .try_for_each(|attribute| write!(out, " {}", text::attribute(tables, attribute)))?;
            writeln!(out)?;
            let lines = frames
                .iter()
                .map(|&id| PlainText::frame(tables, tables.frame(id), metadata.detail));
            write_frames(lines.collect::<io::Result<Vec<_>>>()?, sample.end, out)?;
            writeln!(out)?;
        }
        Ok(())
    }
}

impl Encoder for Latencies {
    fn add(&mut self, context: Context, sample: &Sample, _: &mut dyn Write) -> io::Result<()> {
        self.count(context.tables, sample);
        Ok(())
    }

    fn finish(&mut self, context: Context, out: &mut dyn Write) -> io::Result<()> {
        self.write(context, out)
    }
}

/// Three digits and a unit: `250 ns`, `1.05 ms`.
fn duration(nanoseconds: u64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "us")];
    let Some((size, unit)) =
        units.into_iter().find(|&(size, _)| nanoseconds as f64 >= size * 0.9995)
    else {
        return format!("{nanoseconds} ns");
    };
    let number = nanoseconds as f64 / size;
    let decimals = usize::from(number < 9.995) + usize::from(number < 99.95);
    format!("{number:.decimals$} {unit}")
}
