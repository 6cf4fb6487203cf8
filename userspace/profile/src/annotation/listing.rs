// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The tables of lines and of instructions.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::ops::RangeInclusive;

use super::code::Instruction;
use super::function::without_template_arguments;
use super::shares::{Share, SourceLine, HEADINGS};
use super::source;
use crate::text::printable;

/// Stands for rows that are left out.
const ELLIPSIS: &str = "                     ...";

pub(super) struct Listing<'a> {
    /// The weight of all samples of the profile.
    pub(super) whole: u64,
    /// How many rows are shown before and after each that has samples.
    pub(super) context: usize,
    pub(super) out: &'a mut dyn Write,
}

impl Listing<'_> {
    /// The `extent` of a function in `file`, of which `text` has the lines as far as they are known.
    pub(super) fn lines(
        &mut self,
        file: &str,
        text: &[&[u8]],
        extent: RangeInclusive<u32>,
        shares: &BTreeMap<u32, Share>,
    ) -> io::Result<()> {
        writeln!(self.out, "\n{HEADINGS}      line  {file}")?;
        let with_text = *extent.start() as usize..=text.len().min(*extent.end() as usize);
        let sampled = || shares.keys().map(|&number| number as usize);
        let mut numbers = near(sampled(), self.context, with_text);
        numbers.extend(sampled());
        let mut next = None;
        for number in numbers {
            if next.replace(number + 1).is_some_and(|expected| expected != number) {
                writeln!(self.out, "{ELLIPSIS}")?;
            }
            let line = text.get(number - 1).map_or(String::new(), |line| source::shown(line));
            self.row(shares.get(&(number as u32)), &number.to_string(), &line)?;
        }
        Ok(())
    }

    /// The samples that no line accounts for.
    pub(super) fn without_line(&mut self, share: &Share) -> io::Result<()> {
        writeln!(self.out)?;
        self.row(Some(share), "", "(no line)")
    }

    pub(super) fn instructions(
        &mut self,
        instructions: &[Instruction],
        shares: &BTreeMap<u64, Share>,
    ) -> io::Result<()> {
        writeln!(self.out, "\n{HEADINGS}   address  instruction")?;
        let has_samples = |&index: &usize| shares.contains_key(&instructions[index].offset);
        let sampled = (0..instructions.len()).filter(has_samples);
        let (mut next, mut last_origin) = (instructions[0].offset, None);
        for index in near(sampled, self.context, 0..=instructions.len() - 1) {
            let instruction @ Instruction { offset, length, address, text, .. } =
                &instructions[index];
            if std::mem::replace(&mut next, offset + length) != *offset {
                writeln!(self.out, "{ELLIPSIS}")?;
                last_origin = None;
            }
            let origin = origin(instruction);
            let is_new = last_origin.replace(origin.clone()).as_ref() != Some(&origin);
            let text = if is_new && !origin.is_empty() {
                format!("{text:39} # {origin}")
            } else {
                text.clone()
            };
            self.row(shares.get(offset), &format!("{address:x}"), &text)?;
        }
        if instructions.last().is_some_and(|last| last.offset >= next) {
            writeln!(self.out, "{ELLIPSIS}")?;
        }
        Ok(())
    }

    /// What a recording alone says of instructions: their distances from `start`.
    pub(super) fn offsets(&mut self, start: u64, shares: &BTreeMap<u64, Share>) -> io::Result<()> {
        writeln!(self.out, "\n{HEADINGS}    offset")?;
        shares.iter().try_for_each(|(offset, share)| {
            self.row(Some(share), &format!("+{:#x}", offset.wrapping_sub(start)), "")
        })
    }

    fn row(&mut self, share: Option<&Share>, position: &str, text: &str) -> io::Result<()> {
        let shares = share.copied().unwrap_or_default().columns(self.whole);
        writeln!(self.out, "{}", format!("{shares}  {position:>8}  {text}").trim_end())
    }
}

/// The rows within `bounds` that are at most `context` from one of the `sampled`, which ascend.
fn near(
    sampled: impl Iterator<Item = usize>,
    context: usize,
    bounds: RangeInclusive<usize>,
) -> BTreeSet<usize> {
    let mut rows = BTreeSet::new();
    for row in sampled {
        let first_new = rows.last().map_or(*bounds.start(), |last| last + 1);
        let last = row.saturating_add(context).min(*bounds.end());
        rows.extend(row.saturating_sub(context).max(first_new)..=last);
    }
    rows
}

/// `main.c:12`, or `main.c:12, get at list.h:3` for inlined code.
fn origin(Instruction { line, inlined, .. }: &Instruction) -> String {
    let short = |SourceLine { file, number }: &SourceLine| {
        format!(
            "{}:{number}",
            printable(file.rsplit(|&byte| byte == b'/').next().unwrap_or_default())
        )
    };
    let inlined = inlined.as_ref().map(|(name, line)| match line {
        Some(line) => format!("{} at {}", without_template_arguments(name), short(line)),
        None => without_template_arguments(name),
    });
    Vec::from_iter(line.iter().map(short).chain(inlined)).join(", ")
}
