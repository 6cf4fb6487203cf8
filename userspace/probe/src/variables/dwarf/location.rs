// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From a DWARF location to steps.

use gimli::{constants as dw, AttributeValue, Operation as Op, RawLocListEntry as Raw, Reader};
use runwind_core::fetch::{Operation, Space};
use runwind_instructions::Register;
use runwind_steps::Expression;
use runwind_symbols::dwarf::{Die, Slice};
use runwind_symbols::SiteKind;

use crate::error::Result;
use crate::variables::prologue::Origin;
use crate::variables::storage::{
    Missing, Storage, FLOAT_REGISTER, NOT_SET, OPTIMIZED_OUT, TOO_COMPLEX,
};
use crate::variables::SiteContext;

/// Copying the top of the stack can double an expression with each operation.
const MAX_OPERATIONS: usize = 24;

type Location<'a> = gimli::Expression<Slice<'a>>;
/// A location, and whether it is the only one: fixed for the whole function.
type Found<'a> = Option<(Location<'a>, bool)>;
type Translated<T> = std::result::Result<T, Missing>;

/// Where the variable `die`, of `size` bytes, is in `site`.
pub(super) fn storage<'a>(
    die: &Die<'a>,
    function: Option<&Die<'a>>,
    site: &SiteContext,
    size: u64,
    is_parameter: bool,
) -> Result<Storage> {
    if let Some(constant) = die.entry.attr_value(dw::DW_AT_const_value) {
        let number = match constant {
            AttributeValue::Sdata(number) => Some(number as u64),
            other => other.udata_value(),
        };
        return Ok(number.map_or(Storage::Missing(TOO_COMPLEX), |number| {
            Storage::word(Expression::constant(number), size)
        }));
    }
    // A kernel function's return is probed in its caller.
    if function.is_some() && site.space == Space::Kernel && site.kind == SiteKind::Return {
        return Ok(Storage::Missing("known only until the function returns"));
    }
    let is_argument = is_parameter && site.kind == SiteKind::Entry;
    let at = |address| match site.view {
        Some(view) => expression_in_view(die, (address, view), is_argument),
        None => expression_at(die, dw::DW_AT_location, address),
    };
    let mut found = at(site.address)?;
    // clang starts a parameter's list after the function's `endbr64`.
    if is_argument {
        for &address in &site.prologue.after_padding {
            found = found.or(at(address)?);
        }
    }
    let Some((location, is_fixed)) = found else { return Ok(Storage::Missing(OPTIMIZED_OUT)) };
    let base = function
        .map(|function| expression_at(function, dw::DW_AT_frame_base, site.address))
        .transpose()?;
    let translator = Translator { die, site, frame_base: base.flatten(), is_fixed, is_argument };
    Ok(translator.storage(location, size.saturating_mul(8)).unwrap_or_else(Storage::Missing))
}

/// The expression that holds at `address`.
fn expression_at<'a>(die: &Die<'a>, name: gimli::DwAt, address: u64) -> Result<Found<'a>> {
    let Some(value) = die.entry.attr_value(name) else { return Ok(None) };
    let Some(mut list) = die.unit.attr_locations(value)? else {
        return Ok(value.exprloc_value().map(|expression| (expression, true)));
    };
    while let Some(entry) = list.next()? {
        if (entry.range.begin..entry.range.end).contains(&address) {
            return Ok(Some((entry.data, false)));
        }
    }
    Ok(None)
}

/// The location in one view of an address. gcc lists one for each statement, even if that takes no
/// instruction, and gimli leaves out those that cover no bytes. With `or_next`, the first location
/// that begins in a later view of the address serves too.
fn expression_in_view<'a>(die: &Die<'a>, point: (u64, u64), or_next: bool) -> Result<Found<'a>> {
    let Die { unit, entry, .. } = die;
    let list = entry.attr_value(dw::DW_AT_location).map(|value| unit.attr_locations_offset(value));
    let views = entry.attr(dw::DW_AT_GNU_locviews).and_then(|views| views.offset_value());
    let Some((list, views)) = list.transpose()?.flatten().zip(views) else {
        return expression_at(die, dw::DW_AT_location, point.0);
    };
    let mut views = view_list(die, views)?;
    let (mut entries, mut base, mut next) = (unit.raw_locations(list)?, unit.low_pc, None);
    while let Some(entry) = entries.next()? {
        let (begin, end, data) = match entry {
            Raw::BaseAddress { addr } => {
                base = addr;
                continue;
            }
            Raw::BaseAddressx { addr } => {
                base = unit.address(addr)?;
                continue;
            }
            Raw::AddressOrOffsetPair { begin, end, data }
            | Raw::OffsetPair { begin, end, data } => {
                (base.wrapping_add(begin), base.wrapping_add(end), data)
            }
            Raw::StartEnd { begin, end, data } => (begin, end, data),
            Raw::StartLength { begin, length, data } => (begin, begin.wrapping_add(length), data),
            Raw::StartxEndx { begin, end, data } => {
                (unit.address(begin)?, unit.address(end)?, data)
            }
            Raw::StartxLength { begin, length, data } => {
                let begin = unit.address(begin)?;
                (begin, begin.wrapping_add(length), data)
            }
            Raw::DefaultLocation { .. } => continue,
        };
        let (begin, end) = ((begin, views.read_uleb128()?), (end, views.read_uleb128()?));
        if (begin..end).contains(&point) {
            return Ok(Some((data, false)));
        }
        if or_next && begin.0 == point.0 && begin < end {
            next.get_or_insert((data, false));
        }
    }
    Ok(next)
}

/// The pairs of views at `offset`, which lie in the section of the location lists.
fn view_list<'a>(die: &Die<'a>, offset: usize) -> Result<Slice<'a>> {
    // gimli shows the bytes of `.debug_loc` and `.debug_loclists` only to the closure that borrows them.
    let mut sections = Vec::new();
    die.unit.dwarf.locations.borrow(|section| sections.push(*section));
    let mut views = sections[usize::from(die.unit.encoding().version >= 5)];
    // In a file that was split off, gcc counts from the end of the section's header.
    if die.unit.dwarf.file_type == gimli::DwarfFileType::Dwo {
        views.skip(die.unit.loclists_base.0)?;
    }
    views.skip(offset)?;
    Ok(views)
}

/// A word on DWARF's stack.
#[derive(Clone)]
enum Word {
    /// The CFA plus this.
    Frame(i64),
    Other(Expression),
}

#[derive(Clone, Copy)]
struct Translator<'a, 's> {
    die: &'s Die<'a>,
    site: &'s SiteContext<'s>,
    frame_base: Found<'a>,
    /// The location is given for the whole function, so it ignores the prologue and the epilogue.
    is_fixed: bool,
    /// It is a parameter, at the entry.
    is_argument: bool,
}

impl<'a> Translator<'a, '_> {
    fn storage(&self, location: Location<'a>, bits: u64) -> Translated<Storage> {
        let (mut pieces, mut current, mut start) = (Vec::new(), Vec::new(), 0u64);
        for operation in location.operations(self.die.unit.encoding()) {
            match operation.map_err(|_| TOO_COMPLEX)? {
                Op::Piece { size_in_bits, bit_offset } => {
                    let piece = self.piece(&std::mem::take(&mut current), size_in_bits);
                    let piece = match (piece.unwrap_or_else(Storage::Missing), bit_offset) {
                        (Storage::Word(word, bits), Some(skipped)) => {
                            Storage::Word(word.by(Operation::ShiftRight, skipped), bits)
                        }
                        (Storage::Memory(..) | Storage::Pieces(..), Some(1..)) => {
                            Storage::Missing(TOO_COMPLEX)
                        }
                        (piece, _) => piece,
                    };
                    let end = start.saturating_add(size_in_bits);
                    pieces.push((std::mem::replace(&mut start, end)..end, piece));
                }
                Op::Nop | Op::Uninitialized => {}
                other => current.push(other),
            }
        }
        if pieces.is_empty() {
            return self.piece(&current, bits);
        }
        Ok(Storage::Pieces(pieces, TOO_COMPLEX))
    }

    fn piece(&self, operations: &[Op<Slice<'a>>], bits: u64) -> Translated<Storage> {
        Ok(match operations {
            [] => return Err(OPTIMIZED_OUT),
            [Op::Register { register }] => {
                Storage::Word(self.value(self.register(register.0)?)?, bits)
            }
            &[Op::ImplicitValue { mut data }] if (1..=8).contains(&data.len()) => {
                let number = data.read_uint(data.len()).map_err(|_| TOO_COMPLEX)?;
                Storage::Word(Expression::constant(number), bits)
            }
            [computation @ .., Op::StackValue] => {
                Storage::Word(self.value(self.run(computation)?)?, bits)
            }
            _ => self.memory(self.run(operations)?)?,
        })
    }

    fn memory(&self, address: Word) -> Translated<Storage> {
        let SiteContext { kind, prologue, space, .. } = *self.site;
        match address {
            Word::Frame(start @ ..0) if self.is_argument => {
                let slots = prologue.slots.iter().filter(|(bytes, _)| bytes.start >= start);
                let pieces = slots.map(|(bytes, origin)| {
                    let word = match *origin {
                        Origin::Register(register) => Expression::register(register),
                        Origin::Stack(offset) => self.value(Word::Frame(offset))?.load(space, 8),
                    };
                    let word = Storage::word(word, bytes.end.abs_diff(bytes.start));
                    let [from, to] =
                        [bytes.start, bytes.end].map(|at| at.abs_diff(start).saturating_mul(8));
                    Ok((from..to, word))
                });
                Ok(Storage::Pieces(pieces.collect::<Translated<_>>()?, "not in a general register"))
            }
            Word::Frame(..0) if kind == SiteKind::Entry || self.is_in_prologue() => Err(NOT_SET),
            address => Ok(Storage::Memory(self.value(address)?, space)),
        }
    }

    fn is_in_prologue(&self) -> bool {
        self.is_fixed
            && self.site.kind == SiteKind::Offset
            && self.site.address < self.site.prologue.end
    }

    fn value(&self, word: Word) -> Translated<Expression> {
        match word {
            Word::Frame(offset) => {
                Ok(self.site.cfa.clone().ok_or("the frame has no CFI")?.plus(offset))
            }
            Word::Other(expression) => Ok(expression),
        }
    }

    /// What a location means by a register.
    fn register(&self, number: Register) -> Translated<Word> {
        let SiteContext { arch, prologue, kind, is_frameless, .. } = *self.site;
        if number >= arch.general_registers {
            return Err(FLOAT_REGISTER);
        }
        if self.is_in_prologue() && !arch.arguments.contains(&number) {
            return Err(NOT_SET);
        }
        let itself = Word::Other(Expression::register(number));
        if !self.is_fixed || !is_frameless || arch.arguments.contains(&number) {
            return Ok(itself);
        }
        match prologue.settled.get(&number) {
            Some(&(base, offset)) if base == arch.sp => {
                Ok(Word::Frame(offset.wrapping_sub(arch.entry_cfa().into())))
            }
            Some(&(base, offset)) if self.is_argument => {
                Ok(Word::Other(Expression::register(base).plus(offset)))
            }
            // Go passes arguments in other registers than C does.
            None if self.is_argument => Ok(itself),
            _ if kind == SiteKind::Entry => Err(NOT_SET),
            _ if number == arch.result => Ok(itself),
            _ => Err(OPTIMIZED_OUT),
        }
    }

    /// The value of an expression that may only name a register.
    fn nested(&self, expression: Location<'a>, is_fixed: bool) -> Translated<Word> {
        let parsed = expression.operations(self.die.unit.encoding());
        let operations: Vec<_> = parsed.map_while(std::result::Result::ok).collect();
        let inner = Self { frame_base: None, is_fixed, ..*self };
        match operations[..] {
            [Op::Register { register }] => inner.register(register.0),
            _ if operations.iter().any(|inner| matches!(inner, Op::EntryValue { .. })) => {
                Err(TOO_COMPLEX)
            }
            _ => inner.run(&operations),
        }
    }

    fn run(&self, operations: &[Op<Slice<'a>>]) -> Translated<Word> {
        if operations.len() > MAX_OPERATIONS {
            return Err(TOO_COMPLEX);
        }
        let mut stack = Vec::new();
        for operation in operations {
            let word = self.step(operation, &mut stack)?;
            stack.extend(word);
        }
        stack.pop().ok_or(TOO_COMPLEX)
    }

    fn step(&self, operation: &Op<Slice<'a>>, stack: &mut Vec<Word>) -> Translated<Option<Word>> {
        let plus = |word, offset: i64| match word {
            Word::Frame(start) => Word::Frame(start.wrapping_add(offset)),
            Word::Other(expression) => Word::Other(expression.plus(offset)),
        };
        let height = stack.len();
        let mut pop = || stack.pop().ok_or(TOO_COMPLEX);
        let relocated = |address| (self.site.relocate)(address);
        let other = match *operation {
            Op::CallFrameCFA => return Ok(Some(Word::Frame(0))),
            Op::FrameOffset { offset } => {
                let (base, is_fixed) = self.frame_base.ok_or(TOO_COMPLEX)?;
                return Ok(Some(plus(self.nested(base, is_fixed)?, offset)));
            }
            Op::RegisterOffset { register, offset, .. } => {
                return Ok(Some(plus(self.register(register.0)?, offset)))
            }
            Op::PlusConstant { value } => return Ok(Some(plus(pop()?, value as i64))),
            Op::EntryValue { expression } if self.site.kind == SiteKind::Entry => {
                return self.nested(gimli::Expression(expression), false).map(Some);
            }
            Op::EntryValue { .. } | Op::ImplicitPointer { .. } | Op::ParameterRef { .. } => {
                return Err(OPTIMIZED_OUT)
            }
            Op::TLS => return Err("thread-local"),
            Op::Drop => return pop().map(|_| None),
            Op::Swap if height >= 2 => return Ok(Some(stack.remove(height - 2))),
            Op::Pick { index } => {
                return Ok(Some(stack.iter().nth_back(index.into()).ok_or(TOO_COMPLEX)?.clone()))
            }
            Op::UnsignedConstant { value } => Expression::constant(value),
            Op::SignedConstant { value } => Expression::constant(value as u64),
            Op::Address { address } => relocated(address),
            Op::AddressIndex { index } => {
                relocated(self.die.unit.address(index).map_err(|_| TOO_COMPLEX)?)
            }
            Op::Deref { size, space: false, .. } => {
                let width = 8 * u64::from(size);
                let word = self.memory(pop()?)?.read(self.site.arch, 0, width)?;
                word.by(Operation::And, u64::MAX >> (64 - width))
            }
            Op::Not => self.value(pop()?)?.by(Operation::Xor, u64::MAX),
            Op::Neg => self.value(pop()?)?.by(Operation::Multiply, u64::MAX),
            _ => {
                let operation = binary(operation).ok_or(TOO_COMPLEX)?;
                let right = self.value(pop()?)?;
                self.value(pop()?)?.with(operation, right)
            }
        };
        Ok(Some(Word::Other(other)))
    }
}

fn binary(operation: &Op<Slice>) -> Option<Operation> {
    Some(match operation {
        Op::Plus => Operation::Add,
        Op::Minus => Operation::Subtract,
        Op::Mul => Operation::Multiply,
        Op::And => Operation::And,
        Op::Or => Operation::Or,
        Op::Xor => Operation::Xor,
        Op::Shl => Operation::ShiftLeft,
        Op::Shr => Operation::ShiftRight,
        Op::Shra => Operation::ShiftRightSigned,
        _ => return None,
    })
}
