// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The data section: the symbols, and then each sample after the records that it needs.

use std::io::{self, Write};

use super::objects::Objects;
use super::records::{self, Address, CpuMode};
use super::symbols::{SymbolOffset, Symbols};
use super::threads::Threads;
use super::{Entry, StoredSample};
use crate::call_paths::{NO_FRAMES_MARKER, OFF_CPU_MARKER};
use crate::short_paths::ShortPaths;
use crate::spill::Spool;
use crate::text::{frame_name, incomplete_marker};
use crate::{Context, Frame, Quantity};

/// perf holds two rounds of samples in memory.
const SAMPLES_PER_ROUND: usize = 1024;

/// Where perf finds the name of an [`Entry`].
enum Location {
    InFile { object: usize, address: u64 },
    InSymbol(SymbolOffset),
}

pub(super) struct Data<'a> {
    context: Context<'a>,
    pub(super) objects: Objects<'a>,
    symbol_records: Vec<u8>,
    /// By entry: its address, and the index of the object that must be mapped for it.
    addresses: Vec<(Address, Option<usize>)>,
}

impl<'a> Data<'a> {
    pub(super) fn new(context: Context<'a>, entries: impl Iterator<Item = Entry>) -> Self {
        let Context { tables, metadata } = context;
        let (mut objects, mut symbols) = (Objects::new(tables), Symbols::default());
        let short_paths = ShortPaths::new(tables);
        let name = |frame: &Frame| {
            let place = tables.places(frame).last().unwrap_or_default();
            match short_paths.origin(frame, &place, metadata.detail.lines) {
                Some(origin) => format!("{} ({origin})", frame_name(tables, frame)),
                None => frame_name(tables, frame),
            }
        };
        let locations = Vec::from_iter(entries.map(|entry| {
            let marker = match entry {
                Entry::Frame(id) => {
                    let frame = tables.frame(id);
                    return match objects.locate(frame) {
                        Some((object, address)) => Location::InFile { object, address },
                        None => Location::InSymbol(symbols.add_frame(name(frame), frame)),
                    };
                }
                Entry::Incomplete(end) => incomplete_marker(end).unwrap_or_default(),
                Entry::OffCpu => OFF_CPU_MARKER.to_owned(),
                Entry::NoFrames => NO_FRAMES_MARKER.to_owned(),
            };
            Location::InSymbol(symbols.add_marker(marker))
        }));

        let starts = symbols.addresses();
        let addresses = locations.into_iter().map(|location| match location {
            Location::InFile { object, address } => {
                (Address { mode: CpuMode::User, value: address }, Some(object))
            }
            Location::InSymbol(SymbolOffset { symbol, distance }) => {
                let value = starts[symbol] + u64::from(distance);
                (Address { mode: CpuMode::Kernel, value }, None)
            }
        });
        let (addresses, symbol_records) = (addresses.collect(), symbols.records(&starts));
        Self { context, objects, symbol_records, addresses }
    }

    /// `samples` are in the order of their times.
    pub(super) fn write(
        &self,
        samples: &Spool,
        event_count: usize,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let Context { tables, metadata } = self.context;
        out.write_all(&self.symbol_records)?;
        // The record is there even for none, since perf takes an empty section for a cut file.
        out.write_all(&records::lost_samples(metadata.losses.samples))?;

        // perf counts a clock's period in nanoseconds.
        let is_clock = metadata.description.quantity == Quantity::CpuTime;
        let factor = metadata.description.clock_period().filter(|_| is_clock).unwrap_or(1);
        let mut threads = Threads::default();
        for (number, record) in (1..).zip(samples.records()) {
            let StoredSample { mut id, comm, weight, entries } = StoredSample::read(record?);
            id.event = id.event.min(event_count - 1);
            let located = entries.iter().map(|&entry| self.addresses[entry]);
            threads.introduce(tables, id, comm, out)?;
            threads.map(
                &self.objects,
                id,
                located.clone().filter_map(|(_, object)| object),
                out,
            )?;
            let stack = Vec::from_iter(located.map(|(address, _)| address));
            out.write_all(&records::sample(id, weight.saturating_mul(factor), &stack))?;
            if number % SAMPLES_PER_ROUND == 0 {
                out.write_all(&records::finished_round())?;
            }
        }
        Ok(())
    }
}
