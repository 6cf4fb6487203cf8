// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The samples of a whole machine, as profiles that are small enough for a server to take.

use std::io;

use prost::Message;

use super::details::Details;
use super::proto::Profile;
use super::{signed, Builder, Location};
use crate::spill::{Record, Sorter};
use crate::tally::{Entry, Tally};
use crate::{Context, End, FrameId, FrameKind, Sample, Scratch, StackEnd, State, Tables};

/// Pyroscope's default limits on a profile's samples, and on a sample's frames.
const MOST_SAMPLES: usize = 16_000;
const MOST_FRAMES: usize = 1000;

/// Some samples of one group, either on the CPU or off it.
pub struct Piece {
    /// The group that all its samples are in.
    pub group: usize,
    /// Its values are time off the CPU.
    pub off_cpu: bool,
    /// How many samples were added up in it.
    pub samples: u64,
    /// Each sample has one value, in nanoseconds.
    pub profile: Profile,
    /// The kind of each of the profile's locations.
    pub frame_kinds: Vec<FrameKind>,
}

impl Piece {
    /// No piece is larger when it is encoded, unless it has a single stack. By default, Pyroscope
    /// takes a burst of twice as much.
    pub const MOST_BYTES: usize = 1 << 20;
}

/// Adds up samples of a clock and of waits, each of which has an owner, such as its process.
pub struct Splitter {
    tally: Tally,
    scratch: Scratch,
    numbers_as_text: bool,
}

/// Equal samples of one group.
struct Row {
    frames: Vec<FrameId>,
    details: Details,
    count: u64,
    weight: u64,
}

impl Splitter {
    /// With `numbers_as_text`, each numeric label comes as text too, as in a pprof file.
    pub fn new(scratch: &Scratch, numbers_as_text: bool) -> Self {
        Self { tally: Tally::new(scratch), scratch: scratch.clone(), numbers_as_text }
    }

    /// Counts a sample. The tables may drop its stacks after that, but must keep its frames.
    pub fn add(&mut self, tables: &Tables, sample: &Sample, owner: usize) -> io::Result<()> {
        for (details, weight) in Details::records(sample) {
            let details = Record::of([owner as u64, sample.off_cpu.into()]).with_fields(details);
            self.tally.add(tables, sample, details, weight)?;
        }
        Ok(())
    }

    /// Forgets all samples so far.
    pub fn clear(&mut self) {
        self.tally = Tally::new(&self.scratch);
    }

    /// Gives `take` all samples so far, and forgets them. `groups` has the group of each owner.
    pub fn split(
        &mut self,
        context: Context,
        groups: &[usize],
        take: &mut dyn FnMut(Piece),
    ) -> io::Result<()> {
        let mut tally = std::mem::replace(&mut self.tally, Tally::new(&self.scratch));
        tally.merge()?;
        let mut sorter = Sorter::new(&self.scratch);
        for entry in tally.entries() {
            let Entry { frames, mut details, count, weight, .. } = entry?;
            let [owner, off_cpu] = details.numbers();
            let record = Record::of([groups[owner as usize] as u64, off_cpu, count, weight]);
            let record = record.with_list(frames.iter().map(|frame| frame.0 as usize));
            sorter.push(record.with_fields(details))?;
        }
        drop(tally);

        let (mut rows, mut rows_of, mut frame_count) = (Vec::new(), [0; 2], 0);
        for record in sorter.sorted()?.into_records() {
            let mut record = record?;
            let group_and_state = record.numbers();
            // Each frame takes a byte at least, so more of them would only be held to be halved.
            let is_full = rows.len() == MOST_SAMPLES || frame_count > Piece::MOST_BYTES;
            if group_and_state != rows_of || is_full {
                self.make_pieces(context, rows_of[0] as usize, &rows, take);
                (rows, rows_of, frame_count) = (Vec::new(), group_and_state, 0);
            }
            let row = Row::read(record);
            frame_count += row.frames.len();
            rows.push(row);
        }
        self.make_pieces(context, rows_of[0] as usize, &rows, take);
        Ok(())
    }

    fn make_pieces(
        &self,
        context: Context,
        group: usize,
        rows: &[Row],
        take: &mut dyn FnMut(Piece),
    ) {
        if rows.is_empty() {
            return;
        }
        let piece = self.piece(context, group, rows);
        if rows.len() == 1 || piece.profile.encoded_len() <= Piece::MOST_BYTES {
            return take(piece);
        }
        drop(piece);
        for half in rows.chunks(rows.len().div_ceil(2)) {
            self.make_pieces(context, group, half, take);
        }
    }

    fn piece(&self, Context { tables, metadata }: Context, group: usize, rows: &[Row]) -> Piece {
        let (description, off_cpu) = (&metadata.description, rows[0].details.state != State::OnCpu);
        let mut builder = Builder::new(tables, description);
        builder.numbers_as_text = self.numbers_as_text;
        let clock_period = description.clock_period().unwrap_or(1);
        let (kind, period) = if off_cpu { ("off_cpu", 1) } else { ("cpu", clock_period) };
        let factor = if description.quantity.is_nanoseconds() { 1 } else { period };
        let mut profile = Profile {
            sample_type: vec![builder.value_type(kind, "nanoseconds")],
            period_type: Some(builder.value_type(kind, "nanoseconds")),
            period: signed(period),
            ..Profile::default()
        };
        if let (Some(start), Some(end)) = (description.start, metadata.end) {
            profile.time_nanos = signed(start.wall);
            profile.duration_nanos = signed(end.saturating_sub(start.monotonic));
        }
        for Row { frames, details, weight, .. } in rows {
            let value = vec![signed(weight.saturating_mul(factor))];
            let sample = builder.sample(frames.clone(), details, description.quantity, value);
            profile.sample.push(sample);
        }
        let frame_kinds = Vec::from_iter(builder.locations.iter().map(|location| match location {
            Location::Frame(frame) => tables.frame(*frame).kind,
            _ => FrameKind::Gap,
        }));
        builder.add_tables(&mut profile);
        let samples = rows.iter().filter(|row| row.details.is_counted).map(|row| row.count).sum();
        Piece { group, off_cpu, samples, profile, frame_kinds }
    }
}

impl Row {
    /// A stack that is too deep keeps its innermost frames, and room for the mark that says so.
    fn read(mut record: Record) -> Self {
        let [count, weight] = record.numbers();
        let mut frames = Vec::from_iter(record.list().into_iter().map(|id| FrameId(id as u32)));
        let mut details = Details::read(&mut record);
        if frames.len() >= MOST_FRAMES {
            frames.truncate(MOST_FRAMES - 1);
            details.end = StackEnd::Walk(End::DepthLimit);
        }
        Self { frames, details, count, weight }
    }
}
