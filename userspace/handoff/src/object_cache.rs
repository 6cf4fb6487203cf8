// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The objects met so far, and the strategies for their instructions.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use runwind_core::address::CodeAddress;
use runwind_core::step::Cursor;
use runwind_elf::cfi::Index;
use runwind_elf::Elf;
use rustc_hash::FxHashMap;

use crate::arch::Arch;
use crate::code::Code;
use crate::object::Object;
use crate::rule::Rule;
use crate::strategy::FrameStrategy;
use crate::Frame;

/// The most strategies that are kept. Each takes a few hundred bytes.
const STRATEGY_LIMIT: usize = 1 << 17;

/// Where a [`Finisher`](crate::Finisher) gets objects from.
pub trait Objects {
    /// The file of `object`, which is never 0. It is asked for when a walk first needs it, and
    /// again only if the answer was `None` or was forgotten. A number must always mean the same file.
    fn elf(&mut self, object: u32) -> Option<Arc<Elf>>;

    /// The CFI that a runtime has given for its generated code at `address`, and what that CFI calls
    /// the address. It is asked for anew in each walk.
    fn generated_cfi(&mut self, _address: u64) -> Option<(Arc<Index>, u64)> {
        None
    }

    /// For a `frame` of generated code: the frame record that ends its run of such frames, if the
    /// runtime's own structures have shown that.
    fn link(&mut self, _frame: &Cursor) -> Option<u64> {
        None
    }
}

impl<F: FnMut(u32) -> Option<Arc<Elf>>> Objects for F {
    fn elf(&mut self, object: u32) -> Option<Arc<Elf>> {
        self(object)
    }
}

#[derive(Default)]
pub struct ObjectCache {
    objects: FxHashMap<u32, Object>,
    /// By object and file offset.
    strategies: FxHashMap<(u32, CodeAddress), Arc<FrameStrategy>>,
}

/// The link-time address of `frame`. A return address may be just past the end of its segment.
fn address_of(object: &Object, frame: &Frame) -> Option<CodeAddress> {
    let inside = frame.address().for_lookup();
    let address = object.elf.address_of(inside)?.checked_add(frame.offset.checked_sub(inside)?)?;
    Some(CodeAddress::new(address, frame.interrupted))
}

fn open<'a>(
    objects: &'a mut FxHashMap<u32, Object>,
    arch: &'static Arch,
    object: u32,
    source: &mut dyn Objects,
) -> Option<&'a Object> {
    Some(match objects.entry(object) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(_) if object == Frame::NO_OBJECT => return None,
        Entry::Vacant(entry) => {
            let elf =
                source.elf(object).filter(|elf| elf.architecture() == Some(arch.architecture))?;
            entry.insert(Object::new(arch, elf))
        }
    })
}

impl ObjectCache {
    /// The strategy for `frame`, if its object can be had.
    pub fn strategy(
        &mut self,
        arch: &'static Arch,
        frame: &Frame,
        source: &mut dyn Objects,
    ) -> Option<&Arc<FrameStrategy>> {
        if self.strategies.len() >= STRATEGY_LIMIT {
            self.strategies.clear();
        }
        let vacancy = match self.strategies.entry((frame.object, frame.address())) {
            Entry::Occupied(entry) => return Some(entry.into_mut()),
            Entry::Vacant(_) if frame.object == Frame::NO_OBJECT => return None,
            Entry::Vacant(vacancy) => vacancy,
        };
        let object = open(&mut self.objects, arch, frame.object, source)?;
        let strategy = FrameStrategy::for_object(object, address_of(object, frame)?);
        Some(vacancy.insert(Arc::new(strategy)))
    }

    /// Whether `object`, in which a frame has had a strategy, is CRuby.
    pub fn is_ruby(&self, object: u32) -> bool {
        self.objects.get(&object).is_some_and(Object::is_ruby)
    }

    /// The rule at the first instruction of the function that `frame` calls, if it calls that directly.
    pub fn rule_at_callee(&self, frame: &Frame) -> Option<Rule> {
        const DIRECT_CALL_SIZE: u64 = 5;
        let object = self.objects.get(&frame.object)?;
        let (code, end) = (object as &dyn Code, address_of(object, frame)?.value());
        let call = code.decode(object.arch.architecture, end.checked_sub(DIRECT_CALL_SIZE)?)?;
        code.described(call.direct_target().filter(|_| call.calls_function() && call.end() == end)?)
    }

    /// `object`, if its file can be had.
    pub fn object(
        &mut self,
        arch: &'static Arch,
        object: u32,
        source: &mut dyn Objects,
    ) -> Option<&Object> {
        open(&mut self.objects, arch, object, source)
    }

    pub fn forget(&mut self, objects: &[u32]) {
        let count = self.objects.len();
        for object in objects {
            self.objects.remove(object);
        }
        if self.objects.len() < count {
            self.strategies.retain(|(object, ..), _| self.objects.contains_key(object));
        }
    }

    /// The rules that the instructions suggest for `frame`, which has a strategy.
    pub fn infer(&self, frame: &Frame) -> Vec<Rule> {
        let Some(object) = self.objects.get(&frame.object) else { return Vec::new() };
        address_of(object, frame).map_or(Vec::new(), |pc| object.analysed().analyser.infer(pc))
    }
}
