// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Puts back the outer frames that the module has left out of a trace.

use crate::{uapi, Error, Result, Trace};

const FRAME_SIZE: usize = size_of::<uapi::rust_unwind_frame>();
/// There is a lane for each CPU, and no kernel has this many.
const MOST_LANES: usize = 1 << 16;

/// How a trace is related to an earlier one, which spares a reader the comparison of their frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lineage {
    /// The cookie of the trace.
    pub cookie: u64,
    /// The cookie of the earlier one.
    pub parent: u64,
    /// The two have at least so many outermost frames in common.
    pub shared_depth: u32,
}

impl Lineage {
    /// That of frames which are not known to be those of any trace, since no trace has this cookie.
    pub const NONE: Self = Self { cookie: 0, parent: 0, shared_depth: 0 };
}

/// The frames of a lane's last trace, which are the end of `bytes` from `start` on.
#[derive(Clone, Debug, Default)]
struct LastTrace {
    bytes: Vec<u8>,
    start: usize,
    cookie: u64,
}

impl LastTrace {
    /// Keeps the last `shared` bytes, and puts `inner` before them.
    #[inline(always)]
    fn update(&mut self, shared: usize, inner: &[u8]) -> Option<&[u8]> {
        let mut end = self.bytes.len().checked_sub(shared).filter(|&end| end >= self.start)?;
        if end < inner.len() {
            end += self.grow(inner.len());
        }
        self.start = end - inner.len();
        self.bytes[self.start..end].copy_from_slice(inner);
        Some(&self.bytes[self.start..])
    }

    /// Adds at least `size` bytes of room at the front, and returns how many.
    #[cold]
    fn grow(&mut self, size: usize) -> usize {
        let size = size.max(self.bytes.len());
        self.bytes.splice(..0, std::iter::repeat_n(0, size));
        size
    }
}

/// What the reader of a session with [`Config::share_frames`](crate::Config::share_frames) remembers.
#[derive(Clone, Debug, Default)]
pub struct SharedFrames {
    lanes: Vec<LastTrace>,
}

impl SharedFrames {
    /// Gives `trace` all its frames. Every trace of the session must pass here, in the order of reading.
    #[inline(always)]
    pub fn restore<'a>(&'a mut self, trace: &mut Trace<'a>) -> Result<Lineage> {
        let Some((lane, shared_depth)) = trace.sharing.take() else { return Ok(Lineage::NONE) };
        let lane = lane as usize;
        if (self.lanes.len()..MOST_LANES).contains(&lane) {
            self.lanes.resize(lane + 1, LastTrace::default());
        }
        let shared = shared_depth as usize * FRAME_SIZE;
        let Some(last) = self.lanes.get_mut(lane) else { return Err(Error::BadRecord) };
        let cookie = trace.fields.cookie;
        let parent = std::mem::replace(&mut last.cookie, cookie);
        let Some(frames) = last.update(shared, trace.frames) else { return Err(Error::BadRecord) };
        (trace.frames, trace.fields.depth) = (frames, (frames.len() / FRAME_SIZE) as u32);
        Ok(Lineage { cookie, parent, shared_depth })
    }
}
