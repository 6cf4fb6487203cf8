// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The code of a function that lies apart from its entry: cold parts, and basic-block sections.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use runwind_instructions::{Class, Instruction};

use super::{jump_target, Body, Sites};
use crate::error::{Error, Result};
use crate::program::{Function, Program};

/// Reading takes time by the square of the number of parts.
const MAX_NAMED_PARTS: usize = 1 << 14;
/// No function has more parts without a name, so any more are other functions.
const MAX_UNNAMED_PARTS: usize = 16;
/// The most bytes of padding between two parts that the linker has kept together.
const MAX_PADDING: u64 = 64;

impl Program {
    /// Reads `function` and its parts into `sites`.
    pub(super) fn read_parts(&self, function: &Function, sites: &mut Sites) -> Result<()> {
        let (named, is_unique) = self.named_parts(function);
        if named.len() > MAX_NAMED_PARTS {
            let function = function.name.clone();
            return Err(Error::TooManyParts { function, limit: MAX_NAMED_PARTS });
        }
        let named = named.into_iter().filter(|part| !part.is_empty());
        let mut named: BTreeMap<_, _> = named.map(|part| (part.start, part)).collect();
        let (mut next, mut jumps, mut unnamed) = (Some(function.code.clone()), VecDeque::new(), 0);
        while let Some(mut part) = next.take() {
            let following = sites.ends.range(part.start..).next();
            part.end = following.map_or(part.end, |(&start, _)| part.end.min(start));
            named.remove(&part.start);
            if !sites.contains(part.start) {
                let body = Body::read(self, part.clone(), function.mode)?;
                for instruction in body.instructions.values() {
                    match instruction.direct_target() {
                        // LLVM names a cold part so when it has made a function of it, too.
                        Some(callee) if instruction.class == Class::Call => {
                            named.remove(&callee);
                        }
                        _ => jumps
                            .extend(jump_target(instruction).map(|to| (instruction.clone(), to))),
                    }
                }
                sites.add(part.clone(), body);
            }
            while let Some((jump, target)) = jumps.pop_front() {
                if sites.contains(target) {
                    continue;
                }
                let nearest = named.range(..=target).next_back().map(|(_, part)| part.clone());
                next = nearest.filter(|part| part.contains(&target));
                if next.is_none() && unnamed < MAX_UNNAMED_PARTS {
                    next = self.unnamed_part(function, sites, &jump, target);
                    unnamed += usize::from(next.is_some());
                }
                if next.is_some() {
                    break;
                }
            }
            // No jump names the cases of a switch. With a namesake, only their place shows the owner.
            if next.is_none() && is_unique {
                next = named.values().next().cloned();
            } else if next.is_none() {
                let ends = sites.ends.values();
                let mut after = ends.filter_map(|&end| Some((end, named.range(end..).next()?.1)));
                let adjacent = after.find(|(end, part)| self.is_padding(*end..part.start));
                next = adjacent.map(|(_, part)| part.clone());
            }
        }
        Ok(())
    }

    /// Whether no function begins in `gap`, which lies between two.
    fn is_padding(&self, gap: Range<u64>) -> bool {
        let is_taken = |at| self.code.described_at(at).is_some() || self.function_at(at).is_some();
        gap.end.saturating_sub(gap.start) < MAX_PADDING && !gap.into_iter().any(is_taken)
    }

    /// The code of `sites`, with the parts that only padding separates as one.
    pub(crate) fn extents(&self, sites: &Sites) -> Vec<Range<u64>> {
        let mut extents = Vec::<Range<u64>>::new();
        for (&start, &end) in &sites.ends {
            match extents.last_mut() {
                Some(last) if self.is_padding(last.end..start) => last.end = end.max(last.end),
                _ => extents.push(start..end),
            }
        }
        extents
    }

    /// In a stripped file, a cold part is code that is entered with the frame in place, or that
    /// jumps back.
    fn unnamed_part(
        &self,
        function: &Function,
        sites: &Sites,
        jump: &Instruction,
        target: u64,
    ) -> Option<Range<u64>> {
        let part = self.code.described_at(target).filter(|_| self.function_at(target).is_none())?;
        let jumps_back = || {
            let body = Body::read(self, part.clone(), function.mode).ok()?;
            let mut targets = body.instructions.values().filter_map(jump_target);
            targets.find(|&target| target != function.code.start && function.code.contains(&target))
        };
        (self.has_frame(sites, jump) || jumps_back().is_some()).then_some(part)
    }
}
