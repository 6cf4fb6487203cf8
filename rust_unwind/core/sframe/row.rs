// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Frame rows (FREs), and what their data words mean.

use super::super::address::FunctionOffset;
use super::super::rule::{Base, Indirect, Recovery, Register, Rule};
use super::fields::{read, Fields, Width};
use super::function::Function;
use super::header::{Abi, Header, Version};
use super::{Error, ShortRow, Source};

/// Fifteen words of four bytes.
const MAX_DATA_SIZE: usize = 60;
const S390X_CFA_BIAS: i32 = 160;
const S390X_CFA_SCALE: i32 = 8;
/// The low bits of an indirect CFA's control word: a register, a load, and a bit that is spare.
const INDIRECT: u32 = 7;

/// A rule, and the first instruction it holds for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// The first instruction; for PCMASK, within each block.
    pub start: FunctionOffset,
    /// The rule, with the header's fixed offsets applied.
    pub rule: Rule,
    /// The number of data words that the row has, or that a short row shares.
    pub word_count: u8,
    /// The row has a rule of its own for RA, rather than padding or nothing.
    pub states_ra: bool,
}

/// The fixed part of a row: enough to search by, to find the next one, and to decode the rest.
#[derive(Clone, Copy)]
pub(super) struct RowHead {
    pub(super) start: FunctionOffset,
    /// Of a short row, this and `data` are the last full row's.
    info: u8,
    short: Option<ShortRow>,
    data: u64,
    pub(super) end: u64,
}

impl RowHead {
    /// What comes before the first row of `function`. Like an outermost row, it has no words.
    #[inline]
    pub(super) fn before(function: &Function) -> Self {
        Self { start: FunctionOffset(0), info: 0, short: None, data: 0, end: function.first_row }
    }

    /// The row after this one, in a function whose starts take `SIZE - 1` bytes.
    #[inline(always)]
    pub(super) fn next<const SIZE: usize>(
        &self,
        source: &impl Source,
        header: &Header,
    ) -> Result<Self, Error> {
        // A row ends inside a section that a header has described in 32-bit fields: nothing wraps.
        let data = self.end.wrapping_add(SIZE as u64);
        if data > header.rows_end {
            return Err(Error::Truncated);
        }
        let bytes = read::<SIZE>(source, self.end)?;
        let mut fields = Fields::new(&bytes, header.abi.byte_order());
        let start = FunctionOffset(fields.unsigned(match SIZE {
            2 => Width::One,
            3 => Width::Two,
            _ => Width::Four,
        })?);
        let info = fields.u8()?;
        let Some(width) = word_width(info) else {
            let short = ShortRow::from_info(info).filter(|_| header.has(Header::EXTENDED));
            let short = short.filter(|_| word_count(self.info) != 0).ok_or(Error::BadRow)?;
            return Ok(Self { start, short: Some(short), end: data, ..*self });
        };
        let end = data.wrapping_add(data_size(info, width).into());
        if end > header.rows_end {
            return Err(Error::Truncated);
        }
        Ok(Self { start, info, short: None, data, end })
    }

    /// Whether [`RowHead::row`] can only succeed, if the section can be read.
    #[inline]
    pub(super) fn surely_decodes(&self, header: &Header, function: &Function) -> bool {
        !function.flexible && header.abi != Abi::S390x && self.short.is_none()
    }

    pub(super) fn row(
        &self,
        source: &impl Source,
        header: &Header,
        function: &Function,
    ) -> Result<Row, Error> {
        let mut row = Row {
            start: self.start,
            rule: Rule::OUTERMOST,
            word_count: word_count(self.info),
            states_ra: false,
        };
        if row.word_count == 0 {
            return Ok(row);
        }
        let mut buffer = [0; MAX_DATA_SIZE];
        let width = word_width(self.info).ok_or(Error::BadRow)?;
        let bytes = buffer.get_mut(..data_size(self.info, width).into()).ok_or(Error::BadRow)?;
        source.read(self.data, bytes)?;
        let fields = Fields::new(bytes, header.abi.byte_order());
        let mut words = Words { fields, width, header };

        let (cfa, ra, fp) = if function.flexible {
            (words.flexible()?, words.flexible()?, words.flexible()?)
        } else {
            let base = if self.info & 1 == 0 { header.abi.fp() } else { header.abi.sp() };
            let cfa = Recovery::Value(Base::Register(base), words.offset()?);
            let ra = words.slot_unless_fixed(header.fixed_ra_offset)?;
            (Some(cfa), ra, words.slot_unless_fixed(header.fixed_fp_offset)?)
        };
        if [ra, fp].iter().any(|recovery| matches!(recovery, Some(Recovery::Indirect(_)))) {
            return Err(Error::BadRow);
        }
        let or_fixed = |stated: Option<Recovery>, fixed: Option<i32>| {
            let fixed = fixed.map(|offset| Recovery::Saved(Base::Cfa, offset));
            stated.or(fixed).unwrap_or(Recovery::Retained)
        };
        let cfa = match (decode_cfa(cfa, header.abi), self.short) {
            (cfa, None) => cfa,
            (Some(Recovery::Value(base, offset)), Some(short)) => {
                offset.checked_add(short.change()).map(|offset| Recovery::Value(base, offset))
            }
            _ => None,
        };
        row.states_ra = ra.is_some();
        row.rule = Rule {
            cfa: cfa.ok_or(Error::BadRow)?,
            ra: or_fixed(ra, header.fixed_ra_offset),
            fp: or_fixed(fp, header.fixed_fp_offset),
            ra_signed: self.info & 0x80 != 0,
            signal: function.signal,
        };
        Ok(row)
    }
}

#[inline]
fn word_width(info: u8) -> Option<Width> {
    Width::from_code((info >> 5) & 3)
}

#[inline]
fn word_count(info: u8) -> u8 {
    (info >> 1) & 0xf
}

#[inline]
fn data_size(info: u8, width: Width) -> u8 {
    word_count(info) << width as u8
}

/// Undoes s390x's scaling, and refuses a CFA that is defined by itself.
#[inline]
fn decode_cfa(stored: Option<Recovery>, abi: Abi) -> Option<Recovery> {
    let unscale = |offset: i32| match abi {
        Abi::S390x => offset.checked_mul(S390X_CFA_SCALE)?.checked_add(S390X_CFA_BIAS),
        _ => Some(offset),
    };
    match stored? {
        Recovery::Value(base @ Base::Register(_), offset) => {
            Some(Recovery::Value(base, unscale(offset)?))
        }
        Recovery::Saved(base @ Base::Register(_), offset) => {
            Some(Recovery::Saved(base, unscale(offset)?))
        }
        indirect @ Recovery::Indirect(_) => Some(indirect),
        _ => None,
    }
}

fn register(number: u32) -> Result<Register, Error> {
    u16::try_from(number).map(Register).map_err(|_| Error::BadRow)
}

struct Words<'a> {
    fields: Fields<'a>,
    width: Width,
    header: &'a Header,
}

impl Words<'_> {
    #[inline]
    fn offset(&mut self) -> Result<i32, Error> {
        self.fields.signed(self.width).map_err(|_| Error::BadRow)
    }

    /// The next stack slot of a default row. A value whose place is fixed has no word.
    #[inline]
    fn slot_unless_fixed(&mut self, fixed: Option<i32>) -> Result<Option<Recovery>, Error> {
        if fixed.is_some() || self.fields.is_empty() {
            return Ok(None);
        }
        let offset = self.offset()?;
        let s390x = self.header.abi == Abi::S390x;
        Ok(if s390x && offset == 0 {
            None
        } else if s390x && self.header.version == Version::V2 && offset & 1 == 1 {
            let number = u16::try_from(offset >> 1).map_err(|_| Error::BadRow)?;
            Some(Recovery::Value(Base::Register(Register(number)), 0))
        } else {
            Some(Recovery::Saved(Base::Cfa, offset))
        })
    }

    /// The next control word and offset of a flexible row. A control word of 0 is padding.
    fn flexible(&mut self) -> Result<Option<Recovery>, Error> {
        if self.fields.is_empty() {
            return Ok(None);
        }
        let control = self.fields.unsigned(self.width)?;
        if control == 0 {
            return Ok(None);
        }
        let offset = self.offset()?;
        if self.header.has(Header::EXTENDED) && control & INDIRECT == INDIRECT {
            let index = self.fields.unsigned(self.width).map_err(|_| Error::BadRow)?;
            let index = index.checked_sub(1).map(register).transpose()?;
            let (base, addend) = (register(control >> 3)?, self.offset()?);
            return Ok(Some(Recovery::Indirect(Indirect { base, index, offset, addend })));
        }
        let base = match control & 1 {
            0 => Base::Cfa,
            _ => Base::Register(register(control >> 3)?),
        };
        Ok(Some(match control & 2 {
            0 => Recovery::Value(base, offset),
            _ => Recovery::Saved(base, offset),
        }))
    }
}
