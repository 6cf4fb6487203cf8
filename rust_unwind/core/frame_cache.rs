// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What earlier walks found at each height of the stack.
//!
//! A thread's samples share most of their callers, at the same stack pointers. Looking a frame up
//! by its SP spares the search for its region and its rule, and above all it lets the CPU go on to
//! the next frame while the return address is still being loaded: that is only compared.

use core::ops::DerefMut;

use super::address::Address;
use super::arch::Arch;
use super::packed::PackedRule;
use super::trace::{Frame, Method};

/// The number of entries in a frame cache. Frames within this many of the smallest seldom share one.
pub const FRAME_CACHE_LENGTH: usize = 1024;

const EPOCH_STEP: u32 = PackedRule::KIND + 1;

/// A return address, where it leads and the rule there.
#[derive(Clone, Copy, Debug, Default)]
pub struct CachedFrame {
    /// The epoch in which it is true, above the bits of `rule` that say whether that is plain.
    stamp: u32,
    rule: u32,
    pub(super) pc: Address,
    offset: u64,
    object: u32,
    /// The low half of the caller's SP, if the rule is plain. The next frame waits for this load alone.
    pub(super) next_sp: u32,
}

/// The cached frames of one walker, which are true of one address space and one set of tables.
pub struct FrameCache<S> {
    frames: S,
    epoch: u32,
}

impl<S: DerefMut<Target = [CachedFrame]>> FrameCache<S> {
    /// An empty cache, in [`FRAME_CACHE_LENGTH`] default entries. With fewer, walks are only slower.
    pub fn new(frames: S) -> Self {
        Self { frames, epoch: EPOCH_STEP }
    }

    /// Empties the cache. A walk calls this when it discovers a region, as must whoever changes one.
    pub fn forget(&mut self) {
        self.epoch = self.epoch.checked_add(EPOCH_STEP).unwrap_or_else(|| {
            self.frames.fill(CachedFrame::default());
            EPOCH_STEP
        });
    }

    #[inline]
    pub(super) fn open(&mut self) -> Option<OpenFrameCache<'_>> {
        Some(OpenFrameCache { frames: self.frames.first_chunk_mut()?, epoch: self.epoch })
    }
}

/// A frame cache whose length is known.
pub(super) struct OpenFrameCache<'a> {
    frames: &'a mut [CachedFrame; FRAME_CACHE_LENGTH],
    epoch: u32,
}

#[inline(always)]
fn index<A: Arch>(sp: u64) -> usize {
    (sp >> A::LEAST_FRAME_SIZE.trailing_zeros()) as usize % FRAME_CACHE_LENGTH
}

impl CachedFrame {
    /// Its frame and the rule there.
    #[inline(always)]
    pub(super) fn unpack(&self, method: Method) -> (Frame, PackedRule) {
        let frame = Frame { offset: self.offset, object: self.object, method, interrupted: false };
        (frame, PackedRule(self.rule))
    }
}

impl OpenFrameCache<'_> {
    /// The entry of the frame that returns to `pc`, if that was last seen at `sp` and its rule is of
    /// this `kind`, if one is given. Whatever `sp` is, an entry that is found is true of `pc`.
    #[inline(always)]
    pub(super) fn get<A: Arch>(
        &self,
        sp: u64,
        pc: Address,
        kind: Option<u32>,
    ) -> Option<&CachedFrame> {
        let known = self.frames.get(index::<A>(sp))?;
        let is_current = || match kind {
            Some(kind) => known.stamp == self.epoch | kind,
            None => known.stamp & !PackedRule::KIND == self.epoch,
        };
        (known.pc == pc && is_current()).then_some(known)
    }

    #[inline(always)]
    pub(super) fn set<A: Arch>(&mut self, sp: u64, pc: Address, frame: Frame, rule: PackedRule) {
        if let Some(cached) = self.frames.get_mut(index::<A>(sp)) {
            let stamp = self.epoch | (rule.0 & PackedRule::KIND);
            let next_sp = sp.wrapping_add(rule.plain_size::<A>()) as u32;
            *cached = CachedFrame {
                stamp,
                rule: rule.0,
                pc,
                offset: frame.offset,
                object: frame.object,
                next_sp,
            };
        }
    }
}
