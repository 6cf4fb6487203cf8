// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Four regions of code: two files, generated code, and the first file again.

use runwind_core::address::{Address, SectionOffset};
use runwind_core::arch::Arch;
use runwind_core::rule::{Base, Indirect, Recovery, Register, Rule};
use runwind_core::rule_cache::{Bucket, RuleCache};
use runwind_core::sframe::{Error, Section};
use runwind_core::step::Cursor;
use runwind_core::trace::{Frame, Method};
use runwind_core::walk::{CodeMap, Found, Region, Rules};

use crate::choices::Choices;
use crate::thread::Thread;

pub const START: u64 = 0x40_0000;
pub const FUNCTION_SIZE: u64 = 0x20;
pub const REGION_SIZE: u64 = FUNCTIONS as u64 * FUNCTION_SIZE;
pub const END: u64 = START + 4 * REGION_SIZE;
/// What a tracer replaces return addresses with.
pub const HIJACKER: u64 = 0x7fff_0000_0000;
const FUNCTIONS: usize = 8;

type Lookup = Result<Option<Found>, Error>;

/// The first file has a rule for each function. The rest is described by the section, if there is one.
pub struct Tables<'a> {
    rules: [Lookup; FUNCTIONS],
    section: Option<Section<&'a [u8]>>,
    caches: [Vec<Bucket>; 3],
}

fn recovery<A: Arch>(choices: &mut Choices) -> Recovery {
    let register = |choices: &mut Choices| Register(choices.byte().into());
    let base = match choices.below(4) {
        0 => Base::Cfa,
        1 => Base::Register(A::SP),
        2 => Base::Register(A::FP),
        _ => Base::Register(register(choices)),
    };
    match choices.below(6) {
        0 => Recovery::Saved(base, choices.offset().wrapping_neg()),
        1 => Recovery::Saved(base, choices.offset()),
        2 => Recovery::Value(base, choices.offset()),
        3 => Recovery::Retained,
        4 => Recovery::Undefined,
        _ => Recovery::Indirect(Indirect {
            base: register(choices),
            index: Some(register(choices)).filter(|it| it.0 < 0x80),
            offset: choices.offset(),
            addend: choices.offset(),
        }),
    }
}

fn lookup<A: Arch>(choices: &mut Choices) -> Lookup {
    let size = choices.offset().wrapping_add(16 - A::SP_OFF as i32);
    let mut rule = Rule {
        cfa: Recovery::Value(Base::Register(choices.of([A::SP, A::SP, A::FP])), size),
        ra: Recovery::Saved(Base::Cfa, -8),
        fp: choices.of([Recovery::Retained, Recovery::Saved(Base::Cfa, -16)]),
        ..Rule::OUTERMOST
    };
    let (mut method, mut cacheable) = (Method::Table, true);
    loop {
        match choices.below(24) {
            ..14 => return Ok(Some(Found { rule, method, cacheable })),
            14 => rule.cfa = recovery::<A>(choices),
            15 => rule.ra = recovery::<A>(choices),
            16 => rule.fp = recovery::<A>(choices),
            17 => rule.signal = true,
            18 => rule.ra_signed = true,
            19 => rule = Rule::OUTERMOST,
            20 | 21 => method = Method::InPlace,
            22 => cacheable = false,
            _ => return choices.of([Ok(None), Err(Error::Unreadable), Err(Error::BadRow)]),
        }
    }
}

impl<'a> Tables<'a> {
    pub fn new<A: Arch>(section: Option<Section<&'a [u8]>>, choices: &mut Choices) -> Self {
        let bucket_count = choices.of([8, 1, 2, 64]);
        let cache = |_| (0..bucket_count).map(|_| Bucket::default()).collect();
        let rules = std::array::from_fn(|_| lookup::<A>(choices));
        Self { rules, section, caches: std::array::from_fn(cache) }
    }

    fn find(&self, table: usize, offset: u64) -> Lookup {
        let function = (offset / FUNCTION_SIZE) as usize;
        let Some(section) = self.section.filter(|_| table != 0) else {
            return self.rules[(function + table) % FUNCTIONS];
        };
        let start = section.function(function as u32).map_or(0, |it| it.start.0);
        let rule =
            section.find(SectionOffset(start.wrapping_add((offset % FUNCTION_SIZE) as i64)))?;
        Ok(rule.map(|rule| Found { rule, method: Method::InPlace, cacheable: true }))
    }
}

pub struct Mapping<'a> {
    tables: &'a Tables<'a>,
    table: usize,
    start: u64,
    is_cached: bool,
}

impl Rules<Thread> for Mapping<'_> {
    fn cache(&self) -> RuleCache<'_> {
        let buckets = if self.is_cached { &self.tables.caches[self.table][..] } else { &[] };
        RuleCache::new(buckets, Address(self.start), Address(self.start + REGION_SIZE))
    }

    fn find(&self, address: Address, _: &Thread) -> Lookup {
        assert!(address.0 - self.start < REGION_SIZE, "only its own code is asked about");
        self.tables.find(self.table, address.0 - self.start)
    }
}

/// Like the module's map, it learns the regions one by one and has room for only so many.
pub struct Code<'a> {
    tables: &'a Tables<'a>,
    is_cached: bool,
    known: Vec<Region<Mapping<'a>>>,
    room: usize,
    remappings: usize,
}

impl<'a> Code<'a> {
    pub fn new(tables: &'a Tables<'a>, is_cached: bool, room: usize) -> Self {
        Self { tables, is_cached, known: Vec::new(), room, remappings: 0 }
    }

    /// Puts other code at the same addresses.
    pub fn remap(&mut self) {
        self.remappings += 1;
        self.known.clear();
    }

    fn mapped_at(&self, address: Address) -> Option<Region<Mapping<'a>>> {
        let index = (START..END).contains(&address.0).then(|| (address.0 - START) / REGION_SIZE)?;
        let (start, table) = (START + index * REGION_SIZE, (index as usize + self.remappings) % 3);
        let (object, base) = [(1, start), (2, start), (Frame::NO_OBJECT, 0)][table];
        Some(Region {
            start: Address(start),
            end: Address(start + REGION_SIZE),
            object,
            object_base: Address(base),
            rules: Mapping { tables: self.tables, table, start, is_cached: self.is_cached },
        })
    }

    pub fn is_outermost(&self, address: Address) -> bool {
        let Some(Region { rules, .. }) = self.mapped_at(address) else { return false };
        let found = self.tables.find(rules.table, address.0 - rules.start);
        matches!(found, Ok(Some(Found { rule: Rule { ra: Recovery::Undefined, .. }, .. })))
    }
}

impl<'a> CodeMap<Thread> for Code<'a> {
    type Rules = Mapping<'a>;

    fn region(&self, address: Address) -> Option<&Region<Self::Rules>> {
        self.known.iter().find(|region| region.contains(address))
    }

    fn discover(&mut self, address: Address) -> bool {
        let Some(region) = self.mapped_at(address) else { return false };
        self.known.insert(0, region);
        self.known.truncate(self.room);
        true
    }

    /// The answer must not depend on which regions happen to be known.
    fn may_be_code(&self, Address(address): Address) -> bool {
        (START..END).contains(&address)
    }

    fn hijacked_return(&self, cursor: Cursor) -> Option<Address> {
        // Some lead nowhere, and some to the tracer again.
        let replaced = [START + 4, START + REGION_SIZE + 4, 1, HIJACKER];
        (cursor.pc.0 == HIJACKER).then(|| Address(replaced[(cursor.sp.0 / 16 % 4) as usize]))
    }
}
