// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The product's unwinders, with ptrace in the module's place.

use std::collections::hash_map::{Entry, HashMap};
use std::ops::Range;

use anyhow::{Context, Result};
use nix::unistd::Pid;
use runwind_core::trace;
use runwind_core::walk::DEFAULT_DEPTH;
use runwind_handoff::{Chunk, End, Finished, Finisher, Frame, Snapshot, Walked};

use super::tables::Tables;
use super::{Answer, Unwinder};
use crate::machine::{self, RED_ZONE, REGISTER_COUNT};
use crate::process::{read, AddressSpace, Files};

/// The most bytes that are copied of one stack, or of one mapping of generated code.
const COPY_LIMIT: u64 = 1 << 20;

/// Unwinds in userspace, from a copy of the thread's state.
pub struct Userspace {
    tables: Option<Tables>,
    finisher: Finisher,
    files: Files,
    spaces: HashMap<i32, AddressSpace>,
    hand_offs: u64,
}

impl Userspace {
    /// The hand-off's unwinder alone, from the registers.
    pub fn finisher() -> Self {
        let finisher = Finisher::new(DEFAULT_DEPTH as usize);
        Self {
            tables: None,
            finisher,
            files: Files::default(),
            spaces: HashMap::new(),
            hand_offs: 0,
        }
    }

    /// The module's walk over `.sframe` and converted tables, handing off what it cannot finish.
    pub fn core() -> Self {
        Self { tables: Some(Tables::default()), ..Self::finisher() }
    }

    /// How many walks the core has begun and left to the hand-off.
    pub fn hand_offs(&self) -> u64 {
        self.hand_offs
    }
}

/// The stack that `sp` is in, the main one in case that is an alternate stack, and generated code.
fn ranges_to_copy(space: &AddressSpace, sp: u64) -> impl Iterator<Item = Range<u64>> + '_ {
    let around = |address| space.writable.iter().find(|range| range.contains(&address));
    let (own, main) = (around(sp), around(space.initial_sp));
    let main = main.filter(|_| main != own);
    let generated = space.code.iter().filter(|mapping| mapping.object == Frame::NO_OBJECT);
    (own.map(|own| own.start.max(sp.saturating_sub(RED_ZONE))..own.end).into_iter())
        .chain(main.map(|main| main.start.max(main.end.saturating_sub(COPY_LIMIT))..main.end))
        .chain(generated.map(|mapping| mapping.start..mapping.end))
        .map(|range| range.start..range.end.min(range.start.saturating_add(COPY_LIMIT)))
}

impl Unwinder for Userspace {
    fn unwind(&mut self, tid: i32) -> Result<Answer> {
        let Self { tables, finisher, files, spaces, hand_offs } = self;
        let space = match spaces.entry(tid) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(AddressSpace::read(tid, files)?),
        };
        let tid = Pid::from_raw(tid);
        let registers = machine::registers(tid)?;
        let wide = registers.word == 8;
        let snapshot = Snapshot {
            architecture: registers.architecture,
            pc: registers.pc,
            registers: registers.values,
            known_registers: u32::MAX >> (32 - REGISTER_COUNT),
            initial_sp: space.initial_sp,
            return_address_mask: registers.return_address_mask,
            hijacks: &[],
            stack_cut: false,
            walked: None,
            mappings: &space.code,
            memory: &[],
        };
        let mut finish = |walked| {
            let ranges = ranges_to_copy(space, registers.sp);
            let copies: Vec<_> = ranges.map(|range| (range.start, read(tid, range))).collect();
            let chunks = copies.iter().map(|(address, bytes)| Chunk { address: *address, bytes });
            let memory = &chunks.collect::<Vec<_>>();
            finisher
                .finish(&Snapshot { walked, memory, ..snapshot }, &mut |object| files.elf(object))
        };

        let walk =
            tables.as_mut().filter(|_| wide).map(|tables| tables.walk(tid, &snapshot, files));
        let Finished { frames, end } = match walk {
            None => finish(None),
            Some((frames, outcome)) if outcome.end == trace::End::Outermost => {
                Finished { frames, end: End::Outermost }
            }
            Some((frames, outcome)) => {
                *hand_offs += 1;
                let last = outcome.last;
                let (last_pc, last_sp, last_fp) = (last.pc.0, last.sp.0, last.fp);
                finish(Some(Walked { frames: &frames, last_pc, last_sp, last_fp }))
            }
        };
        let callers =
            frames.iter().skip(1).map(|frame| space.address_of(frame.object, frame.offset));
        Ok(Answer {
            callers: callers.collect::<Option<_>>().context("a frame is in no mapping")?,
            incomplete: (end != End::Outermost).then(|| format!("{end:?}")),
        })
    }

    fn mappings_changed(&mut self) {
        self.spaces.clear();
    }
}
