// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A mock process, and an architecture whose CFA is not its stack pointer.

use std::collections::HashMap;
use std::ops::Range;

use runwind_core::address::{Address, CodeAddress};
use runwind_core::arch::{Arch, Convention, SignalFrame, X86_64};
use runwind_core::frame_cache::{CachedFrame, FrameCache, FRAME_CACHE_LENGTH};
use runwind_core::interpreter::Links;
use runwind_core::rule::{Base, Recovery, Register, Rule};
use runwind_core::rule_cache::{Bucket, RuleCache};
use runwind_core::sframe::{Abi, Error};
use runwind_core::step::{Cursor, Fault, Memory, Registers};
use runwind_core::trace::{Frame, Method};
use runwind_core::walk::{walk_linked, CodeMap, Found, Outcome, Region, Rules};

pub const SP: Base = register(7);
pub const FP: Base = register(6);
pub const STACK: u64 = 0x7000_0000;
const CODE: Range<u64> = 0x1000..0x4000;

pub const fn register(number: u16) -> Base {
    Base::Register(Register(number))
}

pub fn slot(offset: i32) -> Recovery {
    Recovery::Saved(Base::Cfa, offset)
}

/// A frame of `size` bytes that has not saved FP.
pub fn frame(size: i32) -> Rule {
    Rule { cfa: Recovery::Value(SP, size), ra: slot(-8), fp: Recovery::Retained, ..Rule::OUTERMOST }
}

/// x86-64's register numbers with s390x's conventions.
pub struct Biased;

impl Arch for Biased {
    const ABI: Abi = Abi::Amd64;
    const LINK: Option<Register> = Some(Register(14));
    const CONVENTION: &'static Convention = X86_64::CONVENTION;
    const SP_OFF: i64 = -160;
    // 160 is no multiple of 64, so an aligned SP has a misaligned CFA.
    const SP_ALIGNMENT_MASK: u64 = 63;

    fn guess_caller(_: &Cursor, _: &impl Memory) -> Option<Cursor> {
        None
    }

    fn signal_trampoline(_: CodeAddress, _: &impl Memory) -> Option<SignalFrame> {
        None
    }

    fn signal_slot(_: Register) -> Option<i32> {
        None
    }
}

/// A thread's registers and memory. What was not stored cannot be read, but for code.
#[derive(Default)]
pub struct Thread {
    pub pc: u64,
    pub registers: HashMap<u16, u64>,
    pub hides_code: bool,
    bytes: HashMap<u64, u8>,
}

impl Thread {
    /// A thread at `pc`, with `words` on its stack.
    pub fn new(pc: u64, words: &[u64]) -> Self {
        let mut thread = Self { pc, registers: [(7, STACK), (6, 0)].into(), ..Self::default() };
        thread.store(STACK, words);
        thread
    }

    pub fn store(&mut self, address: u64, words: &[u64]) {
        self.store_bytes(address, words.iter().flat_map(|word| word.to_ne_bytes()));
    }

    pub fn store_bytes(&mut self, address: u64, bytes: impl IntoIterator<Item = u8>) {
        self.bytes.extend((address..).zip(bytes));
    }

    pub fn walk<A: Arch>(&self, code: &mut Code, depth: usize) -> (Vec<Frame>, Outcome) {
        self.walk_linked::<A>(code, depth, Links::default())
    }

    pub fn walk_linked<A: Arch>(
        &self,
        code: &mut Code,
        depth: usize,
        mut links: Links<'_>,
    ) -> (Vec<Frame>, Outcome) {
        let blank = Frame { offset: 0, object: 0, method: Method::Registers, interrupted: false };
        let mut frames = vec![blank; depth];
        let new_frame_cache = || FrameCache::new(vec![CachedFrame::default(); FRAME_CACHE_LENGTH]);
        let mut frame_cache = code.frame_cache.take().unwrap_or_else(new_frame_cache);
        let link = |frame: &Cursor| links.record_for(frame.sp.0);
        let outcome = walk_linked::<A, _, _>(self, self, code, &mut frame_cache, &mut frames, link);
        code.frame_cache = Some(frame_cache);
        frames.truncate(outcome.depth);
        (frames, outcome)
    }
}

impl Registers for Thread {
    fn pc(&self) -> Address {
        Address(self.pc)
    }

    fn get(&self, register: Register) -> Option<u64> {
        self.registers.get(&register.0).copied()
    }
}

impl Memory for Thread {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        for (index, byte) in (0..).zip(buffer) {
            let address = address.0.wrapping_add(index);
            let stored = self.bytes.get(&address).copied();
            *byte = match CODE.contains(&address) {
                true if self.hides_code => return Err(Fault),
                true => stored.unwrap_or(0),
                false => stored.ok_or(Fault)?,
            };
        }
        Ok(())
    }
}

pub struct Table {
    pub rows: Vec<(Range<u64>, Result<Rule, Error>)>,
    pub method: Method,
    pub cacheable: bool,
    is_generated: bool,
    buckets: Vec<Bucket>,
    code: Range<u64>,
}

impl Rules<Thread> for Table {
    fn cache(&self) -> RuleCache<'_> {
        RuleCache::new(&self.buckets, Address(self.code.start), Address(self.code.end))
    }

    fn are_absent(&self) -> bool {
        self.is_generated && self.rows.is_empty()
    }

    fn find(&self, address: Address, _: &Thread) -> Result<Option<Found>, Error> {
        let row = self.rows.iter().find(|(code, _)| code.contains(&address.0));
        let found = |rule| Found { rule, method: self.method, cacheable: self.cacheable };
        row.map(|(_, rule)| rule.map(found)).transpose()
    }
}

/// The executable memory of a process.
#[derive(Default)]
pub struct Code {
    pub regions: Vec<Region<Table>>,
    /// The return address that a tracer has replaced.
    pub hijacked: Option<u64>,
    /// What a discovery replaces the regions with.
    pub undiscovered: Vec<Region<Table>>,
    frame_cache: Option<FrameCache<Vec<CachedFrame>>>,
}

impl Code {
    /// Object 1, from 0x1000 to 0x2000, with a function of 0x100 bytes for each rule.
    pub fn new(rules: &[Rule]) -> Self {
        let mut code = Self::default();
        code.map(0x1000, 1, rules, 8);
        code
    }

    pub fn map(&mut self, start: u64, object: u32, rules: &[Rule], bucket_count: usize) {
        let rows =
            (start..).step_by(0x100).zip(rules).map(|(at, rule)| (at..at + 0x100, Ok(*rule)));
        let end = start + 0x1000;
        let rules = Table {
            rows: rows.collect(),
            method: Method::Table,
            cacheable: true,
            is_generated: object == Frame::NO_OBJECT,
            buckets: (0..bucket_count).map(|_| Bucket::default()).collect(),
            code: start..end,
        };
        let (start, end, object_base) = (Address(start), Address(end), Address(0));
        self.regions.push(Region { start, end, object, object_base, rules });
    }
}

impl CodeMap<Thread> for Code {
    type Rules = Table;

    fn region(&self, address: Address) -> Option<&Region<Table>> {
        self.regions.iter().find(|region| region.contains(address))
    }

    fn discover(&mut self, address: Address) -> bool {
        let found = self.undiscovered.iter().any(|region| region.contains(address));
        if found {
            self.regions = std::mem::take(&mut self.undiscovered);
        }
        found
    }

    fn hijacked_return(&self, _: Cursor) -> Option<Address> {
        self.hijacked.map(Address)
    }
}
