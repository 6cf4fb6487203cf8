// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where each version has the fields that lead to its frames, on every 64-bit architecture.
//!
//! From 3.13 on, most are read from `_Py_DebugOffsets`, with which `_PyRuntime` starts.

use std::ops::Range;

use runwind_elf::Elf;

use super::strings::Strings;
use crate::symbols::Symbols;

const DEBUG_COOKIE: &[u8] = b"xdebugpy";
/// The structures of alphas and betas still change.
const RELEASE_CANDIDATE: u64 = 0xc;

pub(super) struct Python {
    pub(super) minor: u8,
    /// The link-time address of the pointer to the first interpreter. That to the main one follows.
    pub(super) interpreters: u64,
    pub(super) interpreter: InterpreterState,
    pub(super) thread: ThreadState,
    pub(super) frame: Frame,
    pub(super) code: Code,
    pub(super) strings: Strings,
    /// The size of what every object starts with, which ends in its type.
    pub(super) object_header: u64,
    /// In 3.11 and 3.12: the evaluator's first instructions after it has linked its C frame.
    pub(super) linking: Option<Range<u64>>,
}

pub(super) struct InterpreterState {
    pub(super) next: u64,
    pub(super) id: u64,
    pub(super) threads: u64,
    /// From 3.12 on: the thread that runs the `python` command's program. In 3.12 its place differs
    /// with the architecture and the release, so what is there must be checked.
    pub(super) command_thread: u64,
}

/// `prev`, `next` and `interp` are its first words in every version.
pub(super) struct ThreadState {
    pub(super) thread_id: u64,
    /// Its innermost frame; in 3.11 and 3.12 that is in the C frame instead.
    pub(super) frame: u64,
    /// From 3.10 to 3.12: its innermost C frame, and where each of those has the next.
    pub(super) c_frame: u64,
    pub(super) previous_c_frame: u64,
}

pub(super) struct Frame {
    pub(super) previous: u64,
    pub(super) code: u64,
    pub(super) instruction: u64,
    /// `is_entry` in 3.11, and then `owner`.
    pub(super) entry: u64,
    /// Which copy of the bytecode it runs, in a free-threaded build from 3.14 on.
    pub(super) copy_index: Option<u64>,
}

pub(super) struct Code {
    pub(super) file: u64,
    pub(super) name: u64,
    pub(super) first_line: u64,
    pub(super) line_table: u64,
    /// These two are there from 3.11 on, and `version` from 3.12.
    pub(super) bytecode: u64,
    pub(super) first_traceable: u64,
    pub(super) version: u64,
    pub(super) copies: u64,
}

impl Python {
    /// `runtime` is the address of `_PyRuntime`. The error names the version.
    pub(super) fn of(
        elf: &Elf,
        symbols: &Symbols<'_>,
        runtime: Option<u64>,
    ) -> Result<Self, String> {
        let words = |address, count: usize| {
            let bytes = elf.read(address, 8 * count).unwrap_or_default();
            Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes))
        };
        let offsets = runtime.map(|address| words(address, 64));
        let offsets =
            offsets.filter(|words| words.len() == 64 && words[0].to_ne_bytes() == DEBUG_COOKIE);
        let stated = offsets.as_ref().map(|words| words[1]);
        let version = stated.or_else(|| words(symbols.find("Py_Version")?.address, 1).pop());
        let has = |name| symbols.find(name).is_some();
        let minor = match version {
            Some(version) if version >> 24 != 3 || (version >> 4) & 0xf < RELEASE_CANDIDATE => {
                return Err(format!(
                    "Python {}.{} before its release",
                    version >> 24,
                    (version >> 16) as u8
                ));
            }
            Some(version) => (version >> 16) as u8,
            None if has("PyIter_Send") && !has("PyFrame_GetLasti") => 10,
            None if has("PyFrame_GetBack") && !has("PyIter_Send") => 9,
            None => {
                return Err("a Python that is older than 3.9, or does not export its version".into())
            }
        };
        // Such a build for debugging has two more words in each object.
        let traces_references = minor < 13 && has("_Py_ForgetReference");
        let layout = match (offsets, runtime) {
            (Some(offsets), Some(runtime)) => Self::stated(minor, runtime, &offsets),
            (None, Some(runtime)) if !traces_references => Self::fixed(minor, runtime),
            _ => None,
        };
        layout.ok_or_else(|| format!("this build of Python 3.{minor}"))
    }

    fn fixed(minor: u8, runtime: u64) -> Option<Self> {
        let column = usize::from(minor.checked_sub(9).filter(|&column| column < 4)?);
        // Each row is for 3.9, 3.10, 3.11 and 3.12.
        let of = |row: [u64; 4]| row[column];
        Some(Self {
            minor,
            interpreters: runtime.wrapping_add(of([32, 32, 40, 40])),
            interpreter: InterpreterState {
                next: 0,
                id: of([24, 24, 48, 8]),
                threads: of([8, 8, 16, 72]),
                command_thread: of([0, 0, 0, 383_248]),
            },
            thread: ThreadState {
                thread_id: of([176, 176, 152, 136]),
                frame: of([24, 24, 8, 0]),
                c_frame: of([0, 48, 56, 56]),
                previous_c_frame: of([0, 8, 16, 8]),
            },
            frame: Frame {
                previous: of([24, 24, 48, 8]),
                code: of([32, 32, 32, 0]),
                instruction: of([104, 96, 56, 56]),
                entry: of([0, 0, 68, 70]),
                copy_index: None,
            },
            code: Code {
                file: of([104, 104, 112, 112]),
                name: of([112, 112, 128, 128]),
                first_line: of([40, 40, 72, 68]),
                line_table: of([120, 120, 136, 136]),
                bytecode: of([0, 0, 184, 192]),
                first_traceable: of([0, 0, 168, 176]),
                version: of([0, 0, 0, 92]),
                copies: 0,
            },
            strings: Strings::new(minor, false),
            object_header: 16,
            linking: None,
        })
    }

    fn stated(minor: u8, runtime: u64, offsets: &[u64]) -> Option<Self> {
        // Where the parts for a thread, a frame and code start, and how far in a thread's has its id.
        let (thread, frame, code, thread_id) = match minor {
            13 => (19, 28, 34, 5),
            14 => (22, 31, 39, 5),
            15 => (22, 39, 47, 8),
            _ => return None,
        };
        let is_free_threaded = offsets[2] != 0;
        let has_copies = is_free_threaded && minor >= 14;
        let (first_line, bytecode) = (offsets[code + 5], offsets[code + 9]);
        Some(Self {
            minor,
            interpreters: runtime.wrapping_add(offsets[5]),
            interpreter: InterpreterState {
                id: offsets[7],
                next: offsets[8],
                threads: offsets[9],
                command_thread: if minor == 13 { offsets[9].wrapping_add(8) } else { offsets[10] },
            },
            thread: ThreadState {
                thread_id: offsets[thread + thread_id],
                frame: offsets[thread + 4],
                c_frame: 0,
                previous_c_frame: 0,
            },
            frame: Frame {
                previous: offsets[frame + 1],
                code: offsets[frame + 2],
                instruction: offsets[frame + 3],
                entry: offsets[frame + 5],
                copy_index: has_copies.then_some(offsets[frame + 7]),
            },
            code: Code {
                file: offsets[code + 1],
                name: offsets[code + 3],
                first_line,
                line_table: offsets[code + 4],
                bytecode,
                // These two are not stated, but have kept their distances from some that are.
                first_traceable: bytecode.wrapping_sub(if has_copies { 24 } else { 16 }),
                version: first_line.wrapping_add(24),
                copies: offsets[code + 10],
            },
            strings: Strings::new(minor, is_free_threaded),
            object_header: if is_free_threaded { 32 } else { 16 },
            linking: None,
        })
    }
}
