// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A linked list of frames whose code is known. At any other frame, the ordinary steps take over.

use core::hint::black_box;

use super::super::fetch::Chain;
use super::super::out_of_line;
use super::known_code::{Key, KnownCode};
use super::{Entry, Peeker, Site, Thread, Walk};

/// Few steps have these sites. Code tends to lie in two mappings: one for small objects, and the heap.
const CODE_SITES: [Site; 2] = [Site::MAX, Site::MAX - 1];
/// The frame at which a chain ends tends to lie elsewhere than the others, and so does its code.
const DOUBTED_FRAME_SITE: Site = Site::MAX - 2;
const DOUBTED_CODE_SITE: Site = Site::MAX - 3;

impl<T: Thread> Walk<'_, '_, T> {
    /// Adds frames from `frame` on, and returns the first that it has not added.
    #[inline(never)]
    pub(super) fn follow(&mut self, operand: u64, site: Site, mut frame: u64) -> u64 {
        let (chain, free) =
            (Chain::from_operand(operand), core::mem::take(&mut self.free).into_slice());
        let (room, mut count) = (free.len().min(self.frames_left), 0usize);
        let (known, mut next_sites) = (self.interpreter.known, CODE_SITES);
        while let Some(entries) = free.get_mut(count..room) {
            let code = CODE_SITES.map(|site| self.thread.peeker(site));
            let (frames, blank, mut in_other) = (self.thread.peeker(site), self.key(0, 0), 0);
            let at_hand = AtHand { chain, frames, code, known, blank };
            let added = at_hand.follow(&mut frame, entries, &mut in_other);
            count = count.wrapping_add(added);
            if in_other > added / 2 {
                self.thread.swap_sites(CODE_SITES);
            }
            let Some((entry, caller, stamp_address)) = self.read_with_care(chain, frame) else {
                break;
            };
            let Some(place) = entries.get_mut(added) else { break };
            // The next frames are likely in the same mappings.
            self.word(site, frame.wrapping_add(chain.code.into()));
            if at_hand.code.iter().all(|code| code.word(stamp_address) == 0) {
                self.word(next_sites[0], stamp_address);
                next_sites.reverse();
            }
            (*place, frame, count) = (entry, caller, count.wrapping_add(1));
        }
        self.frames_left = self.frames_left.wrapping_sub(count);
        self.free = free.get_mut(count..).unwrap_or_default().iter_mut();
        frame
    }

    /// The entry of `frame` if its code is known, its caller, and where the code has its stamp.
    #[inline(always)]
    fn read_with_care(&self, chain: Chain, frame: u64) -> Option<(Entry, u64, u64)> {
        let frame = Some(frame).filter(|&frame| frame != 0)?;
        let field = |offset: u16| self.word(DOUBTED_FRAME_SITE, frame.wrapping_add(offset.into()));
        let address = field(chain.code)? & !u64::from(chain.tag_mask);
        let stamp_address = address.wrapping_add(chain.stamp.into());
        let key = self.key(address, self.word(DOUBTED_CODE_SITE, stamp_address)?);
        let number = Some(self.interpreter.known.find(key)).filter(|&number| number != 0)?;
        Some(([field(chain.position)?, number.into()], field(chain.caller)?, stamp_address))
    }
}

/// What the hot loop reads with.
#[derive(Clone, Copy)]
struct AtHand<'a, P> {
    chain: Chain,
    frames: P,
    code: [P; 2],
    known: KnownCode<'a>,
    /// The key for an address and a stamp of 0.
    blank: Key,
}

impl<P: Peeker> AtHand<'_, P> {
    /// The hot loop, which stops at any doubt. Returns how many entries it has written, and moves `frame`
    /// past them. Those whose code only the second reader has are counted `in_other`.
    #[inline(never)]
    fn follow(&self, frame: &mut u64, free: &mut [Entry], in_other: &mut usize) -> usize {
        if self.known.0.is_empty() || *frame == 0 {
            return 0;
        }
        let (length, mut rest, mut next) = (free.len(), free, *frame);
        // Two frames a round spare the moves between registers.
        let left = loop {
            let left = rest.len();
            let [first, second, others @ ..] = rest else { break left };
            let Some(found) = self.read(next, in_other) else { break left };
            (*first, next) = found;
            let Some(found) = self.read(next, in_other) else { break left.wrapping_sub(1) };
            ((*second, next), rest) = (found, others);
        };
        *frame = next;
        length.wrapping_sub(left)
    }

    /// The entry of `frame`, and its caller.
    #[inline(always)]
    fn read(&self, frame: u64, in_other: &mut usize) -> Option<(Entry, u64)> {
        let Self { chain, frames, code: [code, other_code], known, blank } = *self;
        let [tagged, position, caller] =
            frames.words(frame, [chain.code, chain.position, chain.caller])?;
        let address = tagged & !u64::from(chain.tag_mask);
        let mut stamp = code.word(address.wrapping_add(chain.stamp.into()));
        if stamp == 0 {
            out_of_line();
            // Hiding the address lets each reader fold the offset into its bounds.
            stamp = other_code.word(black_box(address).wrapping_add(chain.stamp.into()));
            if stamp == 0 {
                return None;
            }
            *in_other = in_other.wrapping_add(1);
        }
        let key = Key { address, stamp: stamp.wrapping_add(blank.stamp), ..blank };
        Some(([position, known.find_nearby(key)?], caller))
    }
}
