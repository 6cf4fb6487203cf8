// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The core's walk over a traced thread, with the rules that the module would have.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use nix::unistd::Pid;
use runwind_core::address::{Address, SectionOffset};
use runwind_core::frame_cache::{CachedFrame, FrameCache, FRAME_CACHE_LENGTH};
use runwind_core::rule::Register;
use runwind_core::rule_cache::{Bucket, RuleCache};
use runwind_core::sframe::{Dialect, Error, Section};
use runwind_core::step::{Fault, Memory, Registers};
use runwind_core::trace::Method;
use runwind_core::walk::{walk, CodeMap, Found, Outcome, Region, Rules, DEFAULT_DEPTH};
use runwind_elf::{compare, convert, Blob, Elf};
use runwind_handoff::{Frame, Snapshot};

use crate::machine::{Native, REGISTER_COUNT};
use crate::process::{read, Files};

/// Few enough for entries to be displaced.
const BUCKET_COUNT: usize = 64;

/// An object's sections, in the order that they are searched, and its rule cache.
struct ObjectRules {
    elf: Arc<Elf>,
    sections: Vec<(Blob, Method)>,
    /// Where its `.sframe` does not count.
    disputed: Vec<Range<u64>>,
    buckets: Vec<Bucket>,
}

impl ObjectRules {
    fn new(elf: Arc<Elf>) -> Self {
        let in_place = elf.sframe().ok().flatten().map(|section| (section, Method::InPlace));
        let table = convert(&elf).ok();
        let both = in_place.as_ref().zip(table.as_ref());
        let compared =
            both.and_then(|((section, _), table)| compare(&elf, section, table, None).ok());
        let disputed = compared.unwrap_or_default().disputed(&elf);
        let table =
            table.map(|table| (Blob { address: table.address, bytes: table.bytes }, Method::Table));
        let buckets = (0..BUCKET_COUNT).map(|_| Bucket::default()).collect();
        Self { elf, sections: in_place.into_iter().chain(table).collect(), disputed, buckets }
    }
}

#[derive(Default)]
pub struct Tables {
    objects: HashMap<u32, Option<Rc<ObjectRules>>>,
    /// As in the module, these and the frame cache serve a thread until its mappings change.
    regions: Vec<Region<MappedRules>>,
    last_thread: Option<Pid>,
    frame_cache: Option<FrameCache<Vec<CachedFrame>>>,
    frames: Vec<Frame>,
}

impl Tables {
    pub fn forget_mappings(&mut self) {
        self.regions.clear();
    }

    pub fn walk(&mut self, tid: Pid, snapshot: &Snapshot, files: &Files) -> (Vec<Frame>, Outcome) {
        let method = Method::Registers;
        let blank = Frame { offset: 0, object: Frame::NO_OBJECT, method, interrupted: false };
        self.frames.resize(DEFAULT_DEPTH as usize, blank);
        if self.last_thread.replace(tid) != Some(tid) {
            self.forget_mappings();
        }
        let thread = Stopped { tid, snapshot };
        let mut map =
            Map { snapshot, files, objects: &mut self.objects, regions: &mut self.regions };
        let frame_cache = self.frame_cache.get_or_insert_with(|| {
            FrameCache::new(vec![CachedFrame::default(); FRAME_CACHE_LENGTH])
        });
        let outcome =
            walk::<Native, _, _>(&thread, &thread, &mut map, frame_cache, &mut self.frames);
        (self.frames[..outcome.depth].to_vec(), outcome)
    }
}

struct Stopped<'a> {
    tid: Pid,
    snapshot: &'a Snapshot<'a>,
}

impl Registers for Stopped<'_> {
    fn pc(&self) -> Address {
        Address(self.snapshot.pc)
    }

    fn get(&self, register: Register) -> Option<u64> {
        self.snapshot.registers[..REGISTER_COUNT].get(usize::from(register.0)).copied()
    }
}

impl Memory for Stopped<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        let bytes = read(self.tid, address.0..address.0.saturating_add(buffer.len() as u64));
        (bytes.len() == buffer.len()).then(|| buffer.copy_from_slice(&bytes)).ok_or(Fault)
    }
}

struct MappedRules {
    object: Option<Rc<ObjectRules>>,
    base: Address,
    end: Address,
}

impl<M> Rules<M> for MappedRules {
    fn cache(&self) -> RuleCache<'_> {
        let object = self.object.as_ref();
        object
            .map_or(RuleCache::NONE, |object| RuleCache::new(&object.buckets, self.base, self.end))
    }

    fn find(&self, address: Address, _: &M) -> Result<Option<Found>, Error> {
        let Some(object) = &self.object else { return Ok(None) };
        let Some(code) = object.elf.address_of(address.0 - self.base.0) else { return Ok(None) };
        for (section, method) in &object.sections {
            if *method == Method::InPlace
                && object.disputed.iter().any(|range| range.contains(&code))
            {
                continue;
            }
            let offset = SectionOffset::between(Address(section.address), Address(code));
            let dialect = match method {
                Method::Table => Dialect::Extended,
                _ => Dialect::Standard,
            };
            if let Some(rule) = Section::parse_as(&section.bytes, dialect)?.find(offset)? {
                return Ok(Some(Found { rule, method: *method, cacheable: true }));
            }
        }
        Ok(None)
    }
}

struct Map<'a> {
    snapshot: &'a Snapshot<'a>,
    files: &'a Files,
    objects: &'a mut HashMap<u32, Option<Rc<ObjectRules>>>,
    regions: &'a mut Vec<Region<MappedRules>>,
}

impl<M> CodeMap<M> for Map<'_> {
    type Rules = MappedRules;

    fn region(&self, address: Address) -> Option<&Region<MappedRules>> {
        self.regions.iter().find(|region| region.contains(address))
    }

    fn may_be_code(&self, Address(address): Address) -> bool {
        self.snapshot.mappings.iter().any(|mapping| (mapping.start..mapping.end).contains(&address))
    }

    fn discover(&mut self, address: Address) -> bool {
        let mut mappings = self.snapshot.mappings.iter();
        let Some(mapping) =
            mappings.find(|mapping| (mapping.start..mapping.end).contains(&address.0))
        else {
            return false;
        };
        let load = || self.files.elf(mapping.object).map(|elf| Rc::new(ObjectRules::new(elf)));
        let object = self.objects.entry(mapping.object).or_insert_with(load).clone();
        let (base, end) = (Address(mapping.start - mapping.file_offset), Address(mapping.end));
        self.regions.push(Region {
            start: Address(mapping.start),
            end,
            object: mapping.object,
            object_base: base,
            rules: MappedRules { object, base, end },
        });
        true
    }
}
