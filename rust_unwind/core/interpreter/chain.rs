// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A linked list of frames whose code is known. At any other frame, the ordinary steps take over.

use core::slice::IterMut;

use super::super::fetch::Chain;
use super::known_code::{Key, KnownCode};
use super::{Entry, Peeker, Thread, Walk};

/// The readers of the hot loop. Code tends to lie in two mappings: one for small objects, and the heap.
struct Peekers<P> {
    frames: P,
    code: [P; 2],
}

impl<T: Thread> Walk<'_, '_, T> {
    /// Adds frames from `frame` on, and returns the first that it has not added.
    #[inline(never)]
    pub(super) fn follow(&mut self, chain: Chain, mut frame: u64) -> u64 {
        let free = core::mem::take(&mut self.free).into_slice();
        let room = free.len().min(self.frames_left);
        let mut entries = free.get_mut(..room).unwrap_or_default().iter_mut();
        let mut other_code = None;
        // One frame is read with care, which finds the mappings that the next ones are likely in.
        while frame != 0 && entries.len() != 0 {
            let field = |offset: u16| self.word(frame.wrapping_add(offset.into()));
            let Some(tagged) = field(chain.code) else { break };
            let (frames, address) = (self.thread.peeker(), tagged & !u64::from(chain.tag_mask));
            let Some(stamp) = self.word(address.wrapping_add(chain.stamp.into())) else { break };
            let (code, key) = (self.thread.peeker(), self.key(address, stamp));
            let number = self.interpreter.known.find(key);
            if number == 0 {
                break;
            }
            let field = |offset: u16| {
                Some(frames.word(frame.wrapping_add(offset.into())))
                    .filter(|&word| word != 0)
                    .or_else(|| field(offset))
            };
            let (Some(position), Some(caller)) = (field(chain.position), field(chain.caller))
            else {
                break;
            };
            if let Some(entry) = entries.next() {
                *entry = [position, number.into()];
            }
            let peekers =
                Peekers { frames, code: [code, other_code.replace(code).unwrap_or(code)] };
            frame = follow_at_hand(
                chain,
                caller,
                &peekers,
                self.interpreter.known,
                self.key(0, 0),
                &mut entries,
            );
        }
        let count = room.wrapping_sub(entries.len());
        self.frames_left = self.frames_left.wrapping_sub(count);
        self.free = free.get_mut(count..).unwrap_or_default().iter_mut();
        frame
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
    while let [tagged @ (1..), position @ (1..), caller @ (1..)] = frames.words(frame, offsets) {
        let address = tagged & untagged;
        let stamp_address = address.wrapping_add(chain.stamp.into());
        let stamp = match code.word(stamp_address) {
            0 => other_code.word(stamp_address),
            stamp => stamp,
        };
        let key = Key { address, stamp: stamp.wrapping_add(blank.stamp), ..blank };
        let Some(number) = known.find_nearby(key).filter(|_| stamp != 0) else { break };
        let Some(entry) = free.next() else { break };
        (*entry, frame) = ([position, number.into()], caller);
    }
    *entries = free;
    frame
}
