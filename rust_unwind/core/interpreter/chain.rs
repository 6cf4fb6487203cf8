// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A linked list of frames whose code is known. At any other frame, the ordinary steps take over.

use core::hint::black_box;
use core::slice::IterMut;

use super::super::fetch::Chain;
use super::super::out_of_line;
use super::known_code::{Key, KnownCode};
use super::{Entry, Peeker, Site, Thread, Walk};

/// Few steps have these sites. Code tends to lie in two mappings: one for small objects, and the heap.
const CODE_SITES: [Site; 2] = [Site::MAX, Site::MAX - 1];
/// The frame at which a chain ends tends to lie elsewhere than the others, and so does its code.
const DOUBTED_FRAME_SITE: Site = Site::MAX - 2;
const DOUBTED_CODE_SITE: Site = Site::MAX - 3;

/// The readers of the hot loop.
struct Peekers<P> {
    frames: P,
    code: [P; 2],
}

impl<T: Thread> Walk<'_, '_, T> {
    /// Adds frames from `frame` on, and returns the first that it has not added.
    #[inline(never)]
    pub(super) fn follow(&mut self, chain: Chain, site: Site, mut frame: u64) -> u64 {
        let free = core::mem::take(&mut self.free).into_slice();
        let room = free.len().min(self.frames_left);
        let mut entries = free.get_mut(..room).unwrap_or_default().iter_mut();
        let (known, mut next_sites) = (self.interpreter.known, CODE_SITES);
        loop {
            let code = CODE_SITES.map(|site| self.thread.peeker(site));
            let at_hand = Peekers { frames: self.thread.peeker(site), code };
            frame = follow_at_hand(chain, frame, &at_hand, known, self.key(0, 0), &mut entries);
            let Some((entry, caller, stamp_address)) = self.read_with_care(chain, frame) else {
                break;
            };
            let Some(free) = entries.next() else { break };
            // The next frames are likely in the same mappings.
            self.word(site, frame.wrapping_add(chain.code.into()));
            if at_hand.code.iter().all(|code| code.word(stamp_address) == 0) {
                self.word(next_sites[0], stamp_address);
                next_sites.reverse();
            }
            (*free, frame) = (entry, caller);
        }
        let count = room.wrapping_sub(entries.len());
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

/// The hot loop, which stops at any doubt. `blank` is the key for an address and a stamp of 0.
#[inline(never)]
fn follow_at_hand<P: Peeker>(
    chain: Chain,
    mut frame: u64,
    &Peekers { frames, code: [code, other_code] }: &Peekers<P>,
    known: KnownCode<'_>,
    blank: Key,
    entries: &mut IterMut<'_, Entry>,
) -> u64 {
    if known.0.is_empty() || frame == 0 {
        return frame;
    }
    let mut free = core::mem::take(entries);
    let (offsets, untagged) =
        ([chain.code, chain.position, chain.caller], !u64::from(chain.tag_mask));
    'chain: loop {
        // Two frames a round spare the moves between registers.
        for _ in 0..2 {
            let Some([tagged, position, caller]) = frames.words(frame, offsets) else {
                break 'chain;
            };
            let address = tagged & untagged;
            let mut stamp = code.word(address.wrapping_add(chain.stamp.into()));
            if stamp == 0 {
                out_of_line();
                // Hiding the address lets each reader fold the offset into its bounds.
                stamp = other_code.word(black_box(address).wrapping_add(chain.stamp.into()));
                if stamp == 0 {
                    break 'chain;
                }
            }
            let key = Key { address, stamp: stamp.wrapping_add(blank.stamp), ..blank };
            let Some(number) = known.find_nearby(key) else { break 'chain };
            let Some(entry) = free.next() else { break 'chain };
            (*entry, frame) = ([position, number], caller);
        }
    }
    *entries = free;
    frame
}
