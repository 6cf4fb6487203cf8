// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The few lines that end every run.

use std::collections::BTreeMap;
use std::fmt;

use rustc_hash::FxHashMap;

use crate::interpreted_counts::InterpretedCounts;
use crate::selection::LeftOut;
use crate::text::{counted, object_name, percent, printable, seconds};
use crate::{Description, Losses, NameId, Quantity, Sample, StackEnd, State, Tables};

const REASONS_SHOWN: usize = 4;
/// A reason names an object, and a long run meets objects without end.
const REASONS_KEPT: usize = 256;

/// How good a profile is. Its `Display` form has no final newline.
#[derive(Default)]
pub struct Summary {
    /// What the samples measure.
    pub description: Description,
    /// The weight of the samples that were on the CPU.
    pub weight_on_cpu: u64,
    /// The weight of the others.
    pub weight_off_cpu: u64,
    /// All that were added.
    pub samples: u64,
    /// Samples whose user stack reached the outermost frame.
    pub complete: u64,
    /// Samples of kernel threads, and of threads in exec or exit.
    pub without_user_stack: u64,
    /// Samples with a frame that no unwind data vouches for.
    pub guessed: u64,
    /// Samples whose walk userspace finished.
    pub handed_off: u64,
    /// What was not sampled. The caller sets this.
    pub losses: Losses,
    /// When sampling ended, by `CLOCK_MONOTONIC`. The caller sets this, if it is known.
    pub end: Option<u64>,
    /// What each criterion of a selection kept from being added. The caller sets this.
    pub left_out: Vec<LeftOut>,
    /// For each event: what to say if it has no samples.
    pub remarks_on_none: Vec<&'static str>,
    /// The time of the latest sample, where a recording that was cut ends.
    latest: Option<u64>,
    /// The number of samples of each event, and their weight.
    events: Vec<(u64, u64)>,
    /// The weight of the waits whose reasons are known, by state.
    waits: [u64; State::ALL.len()],
    /// By reason and by the object of the last frame found: its name, and the count.
    incomplete: FxHashMap<(StackEnd, Option<NameId>), (Option<String>, u64)>,
    /// The counts of incomplete stacks from earlier tables, by reason.
    earlier: BTreeMap<String, u64>,
    /// Incomplete stacks from earlier tables whose reasons were too rare to keep.
    earlier_rare: u64,
    interpreted: InterpretedCounts,
}

impl Summary {
    /// Counts a sample.
    #[inline(always)]
    pub fn add(&mut self, tables: &Tables, sample: &Sample) {
        self.samples += 1;
        self.latest = self.latest.max(Some(sample.time));
        let event = sample.event.0 as usize;
        if event >= self.events.len() {
            self.events.resize(event + 1, (0, 0));
        }
        let (count, weight) = &mut self.events[event];
        (*count, *weight) = (*count + 1, weight.saturating_add(sample.weight));
        if sample.wait.is_some() {
            for (state, weight) in sample.parts() {
                self.waits[state as usize] = self.waits[state as usize].saturating_add(weight);
            }
        }
        let weight =
            if sample.off_cpu { &mut self.weight_off_cpu } else { &mut self.weight_on_cpu };
        *weight = weight.saturating_add(sample.weight);
        self.handed_off += u64::from(sample.handed_off);
        self.guessed += u64::from(tables.stacks.has_guess(sample.user));
        self.interpreted.add(tables, sample.user);
        match sample.end {
            StackEnd::COMPLETE => self.complete += 1,
            StackEnd::NoUserStack => self.without_user_stack += 1,
            end => {
                let last = tables.stacks.outermost(sample.user).map(|frame| tables.frame(frame));
                let entry = self.incomplete.entry((end, last.and_then(|frame| frame.object)));
                let name = || last.and_then(|frame| object_name(tables, frame));
                let (_, count) = entry.or_insert_with(|| (name(), 0));
                *count += 1;
            }
        }
    }

    /// Call this when further samples will refer to other [`Tables`].
    pub fn forget_tables(&mut self) {
        let mut reasons = self.reasons().into_iter();
        self.earlier = reasons.by_ref().take(REASONS_KEPT).collect();
        self.earlier_rare += reasons.map(|(_, count)| count).sum::<u64>();
        self.incomplete.clear();
        self.interpreted.forget_tables();
    }

    /// The reasons for incomplete stacks, commonest first.
    fn reasons(&self) -> Vec<(String, u64)> {
        let mut merged = self.earlier.clone();
        for ((end, _), (object, count)) in &self.incomplete {
            let place = object.as_ref().map_or(String::new(), |object| format!(" in {object}"));
            *merged.entry(format!("{end}{place}")).or_default() += count;
        }
        let mut reasons = Vec::from_iter(merged);
        reasons.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        reasons
    }

    /// The nanoseconds from the start of the run to its end, if it says when it started.
    pub fn duration(&self) -> Option<u64> {
        Some(self.end.or(self.latest)?.saturating_sub(self.description.start?.monotonic))
    }

    /// The length of the run, and the CPU time that the samples of a clock stand for.
    fn time_covered(&self) -> Vec<String> {
        let quantity = self.description.quantity;
        let mut parts =
            Vec::from_iter(self.duration().map(|time| format!("{} recorded", seconds(time))));
        if let (Quantity::CpuTime, Some(period)) = (quantity, self.description.clock_period()) {
            let time = seconds(self.weight_on_cpu.saturating_mul(period));
            parts.push(format!("{time} of CPU time sampled"));
        }
        parts
    }

    fn query_lines(&self) -> Vec<String> {
        let weight = self.weight_on_cpu.saturating_add(self.weight_off_cpu);
        let mut lines = Vec::from_iter(self.description.query_note());
        let is_part = !lines.is_empty();
        lines.extend(LeftOut::lines(
            &self.left_out,
            self.description.quantity,
            self.samples,
            weight,
        ));
        // Nothing says whose sample a lost one was.
        if is_part && self.losses != Losses::default() {
            lines.push("what was lost or not sampled is counted for the whole run".to_owned());
        }
        lines
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { samples, complete, without_user_stack, guessed, handed_off, .. } = *self;
        let losses = self.losses;
        let with_user_stack = samples - without_user_stack;
        let noun = self.description.quantity.noun();
        write!(out, "{}", counted(samples, noun))?;
        if with_user_stack > 0 {
            let share = percent(complete, with_user_stack);
            write!(out, ", {share} complete ({complete} of {with_user_stack})")?;
        }
        if without_user_stack > 0 {
            write!(out, ", {without_user_stack} without a user stack")?;
        }
        write!(out, ", {} lost", losses.samples)?;
        let (on, off) = (self.weight_on_cpu, self.weight_off_cpu);
        match self.description.quantity {
            _ if self.description.has_separate_events() => {}
            Quantity::Samples | Quantity::CpuTime | Quantity::Hits | Quantity::Bytes => {}
            Quantity::Latency => write!(out, "\n  {} in those calls", seconds(on))?,
            Quantity::OffCpuTime | Quantity::WallTime if on == 0 => {
                write!(out, "\n  {} off the CPU", seconds(off))?
            }
            Quantity::OffCpuTime | Quantity::WallTime => {
                write!(out, "\n  {} on the CPU, {} off it", seconds(on), seconds(off))?
            }
            Quantity::Events | Quantity::Argument => {
                let event = printable(self.description.name.as_bytes());
                write!(out, "\n  {} {event}", on.saturating_add(off))?
            }
        }
        if self.waits.iter().any(|&weight| weight > 0) {
            let part =
                |state: State| format!("{} {}", seconds(self.waits[state as usize]), state.text());
            write!(
                out,
                "\n  {}",
                [State::Asleep, State::Io, State::Runnable].map(part).join(", ")
            )?;
        }
        let covered = self.time_covered();
        if !covered.is_empty() {
            write!(out, "\n  {}", covered.join(", "))?;
        }
        for line in self.query_lines().into_iter().chain(losses.lines(noun)) {
            write!(out, "\n  {line}")?;
        }

        let reasons = self.reasons();
        for (reason, count) in reasons.iter().take(REASONS_SHOWN) {
            write!(out, "\n  {count} incomplete: {reason}")?;
        }
        let rare = reasons.iter().skip(REASONS_SHOWN).map(|(_, count)| count);
        let others = self.earlier_rare + rare.sum::<u64>();
        if others > 0 {
            write!(out, "\n  {others} incomplete for other reasons")?;
        }
        if with_user_stack > 0 {
            write!(out, "\n  {guessed} with guessed frames, {handed_off} handed off")?;
        }
        for line in self.interpreted.lines() {
            write!(out, "\n  {line}")?;
        }
        for (event, name) in self.description.events.iter().enumerate() {
            let ((count, weight), name) =
                (self.events.get(event).unwrap_or(&(0, 0)), printable(name.as_bytes()));
            if self.description.has_separate_events() {
                let unit = if self.description.quantity == Quantity::Bytes { " bytes" } else { "" };
                write!(out, "\n  {weight}{unit} {name}, from {}", counted(*count, noun))?;
            } else {
                write!(out, "\n  {count} {name}")?;
            }
            let remark = self.remarks_on_none.get(event).filter(|_| self.losses.untimed_calls == 0);
            if let (0, Some(remark)) = (count, remark) {
                write!(out, " ({remark})")?;
            }
        }
        Ok(())
    }
}
