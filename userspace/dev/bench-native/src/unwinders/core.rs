// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The core, set up as the module sets it up for uploaded tables.
//!
//! No other file of this crate knows the walk's traits.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use runwind_core::address::{Address, SectionOffset};
use runwind_core::arch::{Arch, X86_64};
use runwind_core::frame_cache::{CachedFrame, FrameCache, FRAME_CACHE_LENGTH};
use runwind_core::rule::Register;
use runwind_core::rule_cache::{Bucket, RuleCache};
use runwind_core::sframe::{Error, Header, Section};
use runwind_core::step::{Fault, Memory, Registers};
use runwind_core::trace::{place_of, End, FrameWords, Method};
use runwind_core::walk::{walk, CodeMap, Found, Region, Rules};

use super::Unwinder;
use crate::object::Object;
use crate::sample::{Sample, Stack};

impl Registers for Sample {
    #[inline]
    fn pc(&self) -> Address {
        Address(self.pc)
    }

    #[inline]
    fn get(&self, register: Register) -> Option<u64> {
        match register {
            X86_64::SP => Some(self.sp),
            X86_64::FP => Some(self.fp),
            _ => None,
        }
    }
}

/// The stack, and the code that a lookup reads to recognize a signal trampoline.
struct Readable<'a> {
    stack: Stack,
    code: &'a [Range<u64>],
}

impl Memory for Readable<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        let end = address.0.checked_add(buffer.len() as u64).ok_or(Fault)?;
        self.code.iter().find(|code| code.start <= address.0 && end <= code.end).ok_or(Fault)?;
        // SAFETY: The bytes are code of an object, which stays loaded while its stacks are walked.
        unsafe { buffer.as_mut_ptr().copy_from(address.0 as *const u8, buffer.len()) };
        Ok(())
    }

    #[inline(always)]
    fn word(&self, address: Address) -> Result<u64, Fault> {
        self.stack.word(address.0).ok_or(Fault)
    }

    #[inline(always)]
    fn peeker(&self) -> impl Fn(Address) -> Option<u64> {
        let stack = self.stack;
        move |address| stack.word(address.0)
    }
}

struct Table {
    header: Header,
    bytes: Vec<u8>,
    address: Address,
    buckets: Vec<Bucket>,
}

struct RegionRules {
    table: Arc<Table>,
    object_base: Address,
    end: Address,
}

impl<M> Rules<M> for RegionRules {
    #[inline]
    fn cache(&self) -> RuleCache<'_> {
        RuleCache::new(&self.table.buckets, self.object_base, self.end)
    }

    fn find(&self, address: Address, _: &M) -> Result<Option<Found>, Error> {
        let section = Section::new(self.table.bytes.as_slice(), self.table.header);
        let rule = section.find(SectionOffset::between(self.table.address, address))?;
        Ok(rule.map(|rule| Found { rule, method: Method::Table, cacheable: true }))
    }
}

struct Regions {
    /// In address order. An object's number is its index plus one.
    objects: Vec<Object>,
    /// Those whose tables have been converted, in address order.
    known: Vec<Region<RegionRules>>,
}

impl<M> CodeMap<M> for Regions {
    type Rules = RegionRules;

    #[inline]
    fn region(&self, address: Address) -> Option<&Region<RegionRules>> {
        let index = self.known.partition_point(|region| region.end <= address);
        self.known.get(index).filter(|region| region.contains(address))
    }

    /// As in runwind, an object is converted when a walk first reaches it.
    #[cold]
    fn discover(&mut self, address: Address) -> bool {
        let mut objects = self.objects.iter().zip(1..);
        let found = objects.find(|(object, _)| object.code().contains(&address.0));
        let Some((object, number)) = found else { return false };
        let index = self.known.partition_point(|region| region.end <= address);
        self.known.insert(index, region(object, number).expect("it was converted before"));
        true
    }
}

fn region(object: &Object, number: u32) -> Result<Region<RegionRules>> {
    let table = runwind_elf::convert(&object.elf)?;
    let header = *table.section()?.header();
    let bucket_count = RuleCache::bucket_count(header.row_count);
    let buckets = (0..bucket_count).map(|_| Bucket::default()).collect();
    let address = Address(table.address.wrapping_add(object.bias));
    let table = Arc::new(Table { header, bytes: table.bytes, address, buckets });
    let (start, end) = (Address(object.code().start), Address(object.code().end));
    let object_base = Address(start.0 - object.segment.file_offset);
    let rules = RegionRules { table, object_base, end };
    Ok(Region { start, end, object: number, object_base, rules })
}

pub struct Core {
    regions: Regions,
    code: Vec<Range<u64>>,
    frame_cache: FrameCache<Vec<CachedFrame>>,
    keeps_frame_cache: bool,
    keeps_tables: bool,
    frames: Vec<FrameWords>,
    end: End,
    misses: u64,
}

impl Core {
    /// `objects` must be in address order.
    pub fn new(objects: &[Object], depth: usize) -> Result<Self> {
        let regions = objects.iter().zip(1..).map(|(object, number)| region(object, number));
        Ok(Self {
            regions: Regions { objects: objects.to_vec(), known: regions.collect::<Result<_>>()? },
            code: objects.iter().map(Object::code).collect(),
            frame_cache: FrameCache::new(vec![CachedFrame::default(); FRAME_CACHE_LENGTH]),
            keeps_frame_cache: true,
            keeps_tables: false,
            frames: vec![FrameWords::default(); depth],
            end: End::NoUnwindData,
            misses: 0,
        })
    }

    /// Has each walk be like one of a stack that shares no frame with earlier ones.
    pub fn without_frame_cache(self) -> Self {
        Self { keeps_frame_cache: false, ..self }
    }

    /// Has the tables outlast the caches, so that no conversion is timed.
    pub fn already_converted(self) -> Self {
        Self { keeps_tables: true, ..self }
    }

    /// Whether the last walk reached the outermost frame.
    pub fn was_complete(&self) -> bool {
        self.end == End::Outermost
    }
}

impl Unwinder for Core {
    fn name(&self) -> &'static str {
        match (self.keeps_frame_cache, self.keeps_tables) {
            (false, _) => "core_without_frame_cache",
            (true, false) => "core",
            (true, true) => "core_already_converted",
        }
    }

    fn unwind(&mut self, sample: &Sample) -> usize {
        let memory = Readable { stack: sample.stack, code: &self.code };
        let Self { regions, frame_cache, frames, .. } = self;
        if !self.keeps_frame_cache {
            frame_cache.forget();
        }
        let outcome = walk::<X86_64, _, _>(sample, &memory, regions, frame_cache, frames);
        self.end = outcome.end;
        self.misses += u64::from(outcome.cache_misses);
        outcome.depth
    }

    fn addresses(&self, depth: usize) -> Vec<u64> {
        let base = |object| {
            let region = self.regions.known.iter().find(|region| region.object == object);
            region.map_or(0, |region| region.object_base.0)
        };
        self.frames[..depth].iter().map(place_of).map(|(object, at)| base(object) + at).collect()
    }

    fn forget(&mut self) {
        self.frame_cache.forget();
        if !self.keeps_tables {
            self.regions.known.clear();
        }
        for region in &mut self.regions.known {
            let table = Arc::get_mut(&mut region.rules.table).expect("no table is shared");
            table.buckets.fill_with(Bucket::default);
        }
    }

    fn take_misses(&mut self) -> Option<u64> {
        Some(std::mem::take(&mut self.misses))
    }
}
