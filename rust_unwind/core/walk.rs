// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The walk: from a thread's registers to its outermost frame.

use core::cell::Cell;
use core::ops::DerefMut;

use super::address::{Address, CodeAddress};
use super::arch::{Arch, Correction};
use super::fast_path::walk_cached;
use super::frame_cache::{CachedFrame, FrameCache};
use super::frame_pointer::Chain;
use super::packed::PackedRule;
use super::rule::{Base, Recovery, Rule};
use super::rule_cache::RuleCache;
use super::sframe;
use super::step::{Cursor, Fault, Memory, Registers};
use super::trace::{End, Frame, FrameRecord, Method};

/// The number of frames in a trace, unless more are asked for.
pub const DEFAULT_DEPTH: u32 = 1024;

/// A run of executable memory that one set of rules describes.
#[derive(Clone, Debug)]
pub struct Region<R> {
    /// Its first byte.
    pub start: Address,
    /// The byte after its last.
    pub end: Address,
    /// The object mapped there, or [`Frame::NO_OBJECT`].
    pub object: u32,
    /// Where the object's first byte would be. It is 0 when there is no object.
    pub object_base: Address,
    /// What describes the code.
    pub rules: R,
}

impl<R> Region<R> {
    /// Whether `address` is inside.
    #[inline]
    pub fn contains(&self, address: Address) -> bool {
        address.0.wrapping_sub(self.start.0) < self.end.0.wrapping_sub(self.start.0)
    }

    #[inline(always)]
    pub(super) fn frame(&self, pc: Address, method: Method, interrupted: bool) -> Frame {
        let offset = pc.0.wrapping_sub(self.object_base.0);
        Frame { offset, object: self.object, method, interrupted }
    }
}

/// The unwind data of a region.
pub trait Rules<M> {
    /// The cache in front of [`Rules::find`].
    fn cache(&self) -> RuleCache<'_>;

    /// The rule for the instruction at `address`.
    fn find(&self, address: Address, memory: &M) -> Result<Option<Found>, sframe::Error>;

    /// The same, if it is decoded already.
    fn find_packed(&self, _address: Address) -> Option<PackedRule> {
        None
    }

    /// Says that the cache has been given a rule.
    fn note_cached(&self) {}

    /// Whether there are no rules at all, for code that the program has generated.
    fn are_absent(&self) -> bool {
        false
    }

    /// Whether the program cannot write to the code.
    fn is_read_only(&self) -> bool {
        false
    }

    /// False for code that a tracer has put into the process, in which a thread has no frame.
    fn is_the_program_s(&self) -> bool {
        true
    }
}

/// The result of a lookup.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    /// The rule.
    pub rule: Rule,
    /// Where it came from.
    pub method: Method,
    /// It holds for every process that shares the cache.
    pub cacheable: bool,
}

/// The executable memory of the process being unwound.
pub trait CodeMap<M> {
    /// What describes its code.
    type Rules: Rules<M>;

    /// The region that holds `address`, among those that are known.
    fn region(&self, address: Address) -> Option<&Region<Self::Rules>>;

    /// Makes the region at `address` known. Returns false if that is not executable. Other
    /// regions may be forgotten.
    fn discover(&mut self, _address: Address) -> bool {
        false
    }

    /// Says that no rule is cached for a frame in `region`, so that its code is about to be read.
    fn note_miss(&self, _region: &Region<Self::Rules>) {}

    /// False only if `address` is surely not in executable memory, whether known or not.
    fn may_be_code(&self, address: Address) -> bool {
        self.region(address).is_some()
    }

    /// Whether the walk has the time to ask [`CodeMap::may_be_code`] about this many more words.
    fn may_search(&self, _words: u64) -> bool {
        true
    }

    /// Whether the process's generated code is [V8's](super::v8).
    fn runs_v8(&self) -> bool {
        false
    }

    /// If a tracer has replaced the return address in `cursor` by its own: the true one.
    fn hijacked_return(&self, _cursor: Cursor) -> Option<Address> {
        None
    }
}

/// How a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// The number of frames written.
    pub depth: usize,
    /// Why there are no more.
    pub end: End,
    /// The last frame written, where another unwinder could go on.
    pub last: Cursor,
    /// The number of rules that were not in a cache.
    pub cache_misses: u32,
}

/// Writes a thread's frames, innermost first, until the stack or `frames` ends. `frame_cache` is
/// the one that was used with `code` before.
pub fn walk<A: Arch, M: Memory, F: FrameRecord>(
    registers: &impl Registers,
    memory: &M,
    code: &mut impl CodeMap<M>,
    frame_cache: &mut FrameCache<impl DerefMut<Target = [CachedFrame]>>,
    frames: &mut [F],
) -> Outcome {
    walk_linked::<A, M, F>(registers, memory, code, frame_cache, frames, |_| None)
}

/// Like [`walk`]. For a frame of generated code, `link` may give the record that ends a run of them.
#[inline(always)]
pub fn walk_linked<A: Arch, M: Memory, F: FrameRecord>(
    registers: &impl Registers,
    memory: &M,
    code: &mut impl CodeMap<M>,
    frame_cache: &mut FrameCache<impl DerefMut<Target = [CachedFrame]>>,
    frames: &mut [F],
    mut link: impl FnMut(&Cursor) -> Option<u64>,
) -> Outcome {
    let capacity = frames.len();
    let mut free = frames.iter_mut();
    let mut cursor = Cursor::top::<A>(registers);
    let mut last = cursor;
    let mut method = Method::Registers;
    let mut cache_misses = 0u32;
    let (mut discovered_at, mut restored_at) = (None, None);

    let end = loop {
        let address = cursor.lookup_address();
        let Some(region) = code.region(address) else {
            if discovered_at != Some(free.len()) && code.discover(address) {
                frame_cache.forget();
                discovered_at = Some(free.len());
                continue;
            }
            if cursor.interrupted() {
                // A jump into nowhere: the address is a fact, though nothing describes it.
                let Some(slot) = free.next() else { break End::DepthLimit };
                let (offset, object) = (cursor.pc.0, Frame::NO_OBJECT);
                *slot = F::of(Frame { offset, object, method, interrupted: true }, cursor.sp);
                last = cursor;
                break End::NoUnwindData;
            }
            match code.hijacked_return(cursor) {
                Some(pc) if restored_at != Some(free.len()) => cursor.pc = pc,
                _ if method == Method::FramePointer => break End::NoUnwindData,
                _ => break End::BadReturnAddress,
            }
            restored_at = Some(free.len());
            continue;
        };

        let Some(slot) = free.next() else { break End::DepthLimit };
        *slot = F::of(region.frame(cursor.pc, method, cursor.interrupted()), cursor.sp);
        last = cursor;
        let mut rule = None;
        if region.rules.are_absent() {
            let linked = link(&cursor).map(|record| Cursor { fp: Some(record), ..cursor });
            if let Some(caller) = linked.and_then(|linked| linked.leave_record::<A>(memory)) {
                (cursor, method) = (caller, Method::FramePointer);
                continue;
            }
            let chain = Chain { code, registers, memory };
            if let Some(caller) = chain.follow::<A, _>(&mut last, region, &mut free) {
                (cursor, method) = (caller, Method::FramePointer);
                continue;
            }
            if last.sp != cursor.sp {
                (cursor, method) = (last, Method::FramePointer);
            }
        } else {
            rule = region.rules.cache().get(cursor.pc, cursor.interrupted());
            if rule.is_none() && cursor.interrupted() {
                rule = decoded_rule::<A, M, _>(cursor.pc, region, code, memory);
            }
        }
        if let (Some(first), Some(frame_cache)) = (rule, frame_cache.open()) {
            let start = (&cursor, first, region);
            if let Some(reached) =
                walk_cached::<A, _, _, _>(start, code, memory, frame_cache, &mut free)
            {
                (cursor, rule) = (reached.0.cursor(cursor, memory), Some(reached.1));
                last = cursor;
            }
        }

        let stepped = match rule {
            Some(rule) => (cursor.step::<A>(&rule.unpack::<A>(), registers, memory))
                .map(|caller| (caller, rule.method())),
            None => {
                cache_misses = cache_misses.saturating_add(1);
                step_uncached::<A, M, _>((cursor, method), region, code, registers, memory)
            }
        };
        match stepped {
            Ok(caller) => (cursor, method) = caller,
            Err(end) => break end,
        }
    };
    Outcome { depth: capacity.saturating_sub(free.len()), end, last, cache_misses }
}

/// The rule for a frame that was interrupted at `pc`, if it is decoded and the code does not overrule it.
#[inline(never)]
fn decoded_rule<A: Arch, M: Memory, C: CodeMap<M>>(
    pc: Address,
    region: &Region<C::Rules>,
    code: &C,
    memory: &M,
) -> Option<PackedRule> {
    let rule = region.rules.find_packed(pc)?;
    code.note_miss(region);
    A::is_ordinary(CodeAddress::Instruction(pc.0), memory).then_some(rule)
}

/// Memory that notes whether any read has failed.
struct Watched<'a, M> {
    memory: &'a M,
    has_faulted: Cell<bool>,
}

impl<M: Memory> Memory for Watched<'_, M> {
    #[inline(always)]
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        self.memory.read(address, buffer).inspect_err(|_| self.has_faulted.set(true))
    }

    fn word(&self, address: Address) -> Result<u64, Fault> {
        self.memory.word(address).inspect_err(|_| self.has_faulted.set(true))
    }
}

#[cold]
#[inline(never)]
fn step_uncached<A: Arch, M: Memory, C: CodeMap<M>>(
    (cursor, found_by): (Cursor, Method),
    region: &Region<C::Rules>,
    code: &C,
    registers: &impl Registers,
    memory: &M,
) -> Result<(Cursor, Method), End> {
    code.note_miss(region);
    // This comes first because the byte before a trampoline may belong to another function.
    let watched = Watched { memory, has_faulted: Cell::new(false) };
    if let Some(frame) = A::signal_frame(&cursor, &watched) {
        return Ok((Cursor::interrupted_by::<A>(frame, memory)?, Method::Signal));
    }
    let correction = if cursor.interrupted() { A::correction(cursor.pc, &watched) } else { None };
    match correction {
        Some(Correction::FrameSize(size)) => {
            let (cfa, ra) =
                (Recovery::Value(Base::Register(A::SP), size), Recovery::Saved(Base::Cfa, -8));
            let rule = Rule { cfa, ra, fp: Recovery::Retained, ..Rule::OUTERMOST };
            return Ok((cursor.step::<A>(&rule, registers, memory)?, Method::Table));
        }
        Some(Correction::Unknown) => return Err(End::NoUnwindData),
        None => {}
    }
    match region.rules.find(cursor.lookup_address(), memory) {
        // A callee's frame may reach past its frame record, so SP is then only a lower bound.
        Ok(Some(Found { rule, method: Method::Inferred, .. }))
            if found_by == Method::FramePointer && !rule.counts_from(A::FP) =>
        {
            Err(End::NoUnwindData)
        }
        Ok(Some(Found { rule, method, cacheable })) => {
            // What could not be read may be a trampoline, which a cached rule would hide for good.
            let cacheable = cacheable && !watched.has_faulted.get();
            if let Some(packed) = PackedRule::new::<A>(&rule, method).filter(|_| cacheable) {
                region.rules.cache().insert(&cursor, packed);
                region.rules.note_cached();
            }
            Ok((cursor.step::<A>(&rule, registers, memory)?, method))
        }
        // Code in a file may have CFI, so it is left to an unwinder that can find out.
        Ok(None) if region.object != Frame::NO_OBJECT || !region.rules.is_the_program_s() => {
            Err(End::NoUnwindData)
        }
        Ok(None) => match (Chain { code, registers, memory }).caller::<A>(&cursor) {
            Some(caller) => Ok((caller, Method::FramePointer)),
            None => Err(End::NoUnwindData),
        },
        Err(sframe::Error::Unreadable) => Err(End::UnreadableMemory),
        Err(_) => Err(End::BadTable),
    }
}
