// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Makes the kernel's trace of a kprobe's handler begin at the probe. Needs no kernel.

/// How far behind a probe the kernel's unwinder may place its frame: ftrace's call lies between.
const PROBE_REACH: u64 = 16;
/// The entries before the probed frame make room for the two that may be missing.
const SPARE: usize = 2;

/// A function that has no frame yet, or no more, is its caller's to the kernel's unwinder.
#[derive(Clone, Copy)]
pub(crate) enum Caller {
    /// The trace has the caller.
    Traced,
    /// The function has returned, so the PC is in its caller.
    AtPc,
    /// The function has not saved this link register yet, so the trace may lack it.
    InLink(u64),
}

/// The `probed` address and its callers, from the first `depth` entries of `buffer`.
pub(crate) fn from_probe(
    buffer: &mut [u64],
    depth: usize,
    pc: u64,
    probed: u64,
    caller: Caller,
) -> &[u64] {
    let depth = depth.max(SPARE);
    let mut frames = buffer.iter().take(depth).enumerate().skip(SPARE);
    let found = frames.find(|(_, &frame)| frame.wrapping_sub(pc) < PROBE_REACH);
    let mut start = found.map_or(depth, |(index, _)| index.saturating_add(1));

    let next = buffer.get(start..depth).and_then(<[u64]>::first).copied();
    let missing = match caller {
        Caller::AtPc => Some(pc),
        Caller::InLink(link) if next != Some(link) => Some(link),
        _ => None,
    };
    for frame in missing.into_iter().chain([probed]) {
        start = start.saturating_sub(1);
        if let Some(slot) = buffer.get_mut(start) {
            *slot = frame;
        }
    }
    buffer.get(start..depth).unwrap_or_default()
}
