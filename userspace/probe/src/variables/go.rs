// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Go's calling conventions, after `cmd/compile/abi-internal.md`.
//!
//! Go's DWARF has no place for results, and for arguments it has gaps. The types say where both are.

use std::ops::Range;

use runwind_instructions::Register;
use runwind_steps::Expression;
use runwind_symbols::SiteKind;

use super::storage::{Storage, FLOAT_REGISTER, NOT_SET, TOO_COMPLEX};
use super::types::{DebugInfo, Role, Scope, Shape, TypeId};
use super::SiteContext;
use crate::error::Result;

/// Arguments on the stack start this far above SP, after the return address or the room for one.
const FRAME_START: i64 = 8;
/// The most parts of a type that are looked at.
const MAX_PARTS: usize = 4096;
const UNKNOWN_PLACE: &str = "its place on Go's stack is not known";

pub(crate) struct GoConvention {
    /// The registers for integer arguments, and again for results. With none, all are on the stack.
    pub registers: &'static [Register],
    pub float_registers: usize,
    /// The bytes that a caller sets aside on its stack.
    pub frame_size: Option<u32>,
    /// The bytes of that frame that the first words of the arguments belong in.
    pub words: Vec<Range<u8>>,
    /// The function may take a dictionary, which its source does not show.
    pub is_generic: bool,
}

/// A type, as the convention sees it.
struct Layout {
    size: u64,
    alignment: u64,
    /// The bits of each number that it is made of, and whether that is a float. `None` if it has
    /// an array, which no register takes.
    numbers: Option<Vec<(Range<u64>, bool)>>,
}

impl Layout {
    fn of(kind: TypeId, debug: &dyn DebugInfo) -> Result<Option<Self>> {
        let (mut numbers, mut has_array, mut alignment) = (Vec::new(), false, 1);
        let mut pending = vec![(kind, 0u64, true)];
        for _ in 0..MAX_PARTS {
            if pending.len() > MAX_PARTS {
                break;
            }
            let Some((part, offset, is_there)) = pending.pop() else {
                let (size, numbers) = (debug.size(kind)?, Some(numbers).filter(|_| !has_array));
                return Ok(Some(Self { size, alignment, numbers }));
            };
            let (size, count, is_float) = match debug.shape(part)? {
                Shape::Integer { size: size @ 1..=8, .. } => (size, 1, false),
                Shape::Pointer(_) => (8, 1, false),
                Shape::Float(size @ 1..=8) => (size, 1, true),
                Shape::Complex(size @ 2..=16) => (size / 2, 2, true),
                Shape::Array { element, length } => {
                    has_array |= is_there && length > 1;
                    pending.push((element, offset, is_there && length == 1));
                    continue;
                }
                Shape::Record { members, .. } => {
                    let members = members.into_iter().rev();
                    let placed =
                        members.map(|member| (member.kind, offset.saturating_add(member.offset)));
                    pending.extend(placed.map(|(kind, offset)| (kind, offset, is_there)));
                    continue;
                }
                _ => break,
            };
            alignment = alignment.max(size);
            let bit = |index: u64| offset.saturating_add(8 * size * index);
            let own = (0..count).filter(|_| is_there);
            numbers.extend(own.map(|index| (bit(index)..bit(index + 1), is_float)));
        }
        Ok(None)
    }

    /// Takes its room after the `used` bytes of a frame, and returns where that starts.
    fn append_to(&self, used: &mut u64) -> u64 {
        let start = used.checked_next_multiple_of(self.alignment).unwrap_or(u64::MAX);
        *used = start.saturating_add(self.size);
        start
    }
}

type Places = [Vec<Storage>; 2];

const END_OF_LIST: Layout = Layout { size: 0, alignment: 8, numbers: None };

fn in_frame(site: &SiteContext, offset: u64) -> Storage {
    let address = Expression::register(site.arch.sp).plus(FRAME_START.wrapping_add(offset as i64));
    Storage::Memory(address, site.space)
}

impl GoConvention {
    /// Where each of the arguments or of the results is. `used` counts the bytes of the frame.
    fn assign(&self, site: &SiteContext, layouts: &[Layout], used: &mut u64) -> Vec<Storage> {
        let (mut registers, mut floats) = (self.registers.iter(), self.float_registers);
        let mut places = Vec::new();
        for layout in layouts {
            let fits = |numbers: &&Vec<(Range<u64>, bool)>| {
                let float_count = numbers.iter().filter(|(_, is_float)| *is_float).count();
                !numbers.is_empty()
                    && float_count <= floats
                    && numbers.len() - float_count <= registers.len()
            };
            let Some(numbers) = layout.numbers.as_ref().filter(fits) else {
                places.push(in_frame(site, layout.append_to(used)));
                continue;
            };
            let mut pieces = Vec::new();
            for (bits, is_float) in numbers {
                floats -= usize::from(*is_float);
                let register = if *is_float { None } else { registers.next() };
                let piece = register.map_or(Storage::Missing(FLOAT_REGISTER), |&register| {
                    Storage::Word(Expression::register(register), bits.end - bits.start)
                });
                pieces.push((bits.clone(), piece));
            }
            places.push(Storage::Pieces(pieces, TOO_COMPLEX));
        }
        END_OF_LIST.append_to(used);
        places
    }

    /// Where the arguments and the results of `scope` are. Each list is empty where that is not sure.
    fn places(&self, site: &SiteContext, scope: &Scope, debug: &dyn DebugInfo) -> Result<Places> {
        let (mut arguments, mut results) = (Vec::new(), Vec::new());
        for variable in scope.variables.iter().filter(|variable| variable.role != Role::Local) {
            let layout = variable.kind.map(|kind| Layout::of(kind, debug)).transpose()?;
            let Some(layout) = layout.flatten() else { return Ok(Places::default()) };
            match variable.role {
                Role::Result => results.push(layout),
                _ => arguments.push(layout),
            }
        }
        let mut used = 0;
        let argument_places = self.assign(site, &arguments, &mut used);
        let result_places = self.assign(site, &results, &mut used);
        let is_in_registers = |place: &Storage| matches!(place, Storage::Pieces(..));
        // The callee gets room to save the arguments that are in registers.
        for (layout, place) in arguments.iter().zip(&argument_places) {
            if is_in_registers(place) {
                layout.append_to(&mut used);
            }
        }
        END_OF_LIST.append_to(&mut used);
        // If the sum is not the compiler's, DWARF has left something out.
        let positions = scope.variables.iter().filter_map(|variable| match variable.role {
            Role::Parameter(position) => position,
            _ => None,
        });
        if self.frame_size.map(u64::from) == Some(used) && positions.is_sorted() {
            return Ok([argument_places, result_places]);
        }
        let are_sure = result_places.iter().all(is_in_registers);
        Ok([Vec::new(), if are_sure { result_places } else { Vec::new() }])
    }

    pub(super) fn apply(
        &self,
        site: &SiteContext,
        scope: &mut Scope,
        debug: &dyn DebugInfo,
    ) -> Result<()> {
        let [mut arguments, mut results] = self.places(site, scope, debug)?.map(Vec::into_iter);
        for variable in &mut scope.variables {
            let place = match (variable.role, site.kind, site.no_result) {
                (Role::Parameter(_), SiteKind::Entry, _) => arguments.next(),
                (Role::Result, SiteKind::Entry, _) => Some(Storage::Missing(NOT_SET)),
                (Role::Result, _, Some(reason)) => Some(Storage::Missing(reason)),
                (Role::Result, SiteKind::Return, _) => {
                    results.next().or(Some(Storage::Missing(TOO_COMPLEX)))
                }
                _ => None,
            };
            if let Some(place) = place {
                variable.storage = place;
            }
        }
        Ok(())
    }

    /// The word of the arguments at `position`. A string has two, and a slice three.
    pub(super) fn argument(&self, site: &SiteContext, position: usize) -> Storage {
        if self.is_generic {
            return Storage::Missing("a generic function may have a hidden argument");
        }
        let word = match (self.registers.get(position), self.words.get(position)) {
            (Some(&register), _) => Ok(Expression::register(register)),
            (None, Some(bytes)) if self.registers.is_empty() => {
                in_frame(site, bytes.start.into()).read(site.arch, 0, 8 * bytes.len() as u64)
            }
            _ => Err(UNKNOWN_PLACE),
        };
        word.map_or_else(Storage::Missing, |word| Storage::word(word, 8))
    }

    /// The first result.
    pub(super) fn result(&self, scope: Option<&Scope>) -> Storage {
        let mut variables = scope.iter().flat_map(|scope| &scope.variables);
        match (variables.find(|variable| variable.role == Role::Result), self.registers.first()) {
            (Some(result), _) => result.storage.clone(),
            (None, Some(&register)) => Storage::word(Expression::register(register), 8),
            (None, None) => Storage::Missing(UNKNOWN_PLACE),
        }
    }
}
