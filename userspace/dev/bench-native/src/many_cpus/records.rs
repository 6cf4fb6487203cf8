// SPDX-License-Identifier: GPL-2.0 OR MIT

//! g++'s stacks, as the module would write them.

use std::path::PathBuf;

use anyhow::{ensure, Result};
use runwind_client::uapi::*;
use runwind_core::walk::DEFAULT_DEPTH;

use crate::object::Object;
use crate::replay::Recording;
use crate::sample::Sample;
use crate::unwinders::{Core, Unwinder};

const RED_ZONE: u64 = 128;
/// DWARF's numbers.
const RBP: usize = 6;
const RSP: usize = 7;

/// One stack. What follows a trace's header is ready to be copied.
pub struct Stack {
    pub frames: Vec<rust_unwind_frame>,
    /// A bit for the number of each object that the walk needs a table for.
    pub objects: u64,
    /// The innermost frame, and then the hand-off's records.
    pub handoff: Vec<u8>,
}

pub struct Workload {
    /// Object 1 comes first.
    pub paths: Vec<PathBuf>,
    pub stacks: Vec<Stack>,
}

/// The bytes of some of the uapi header's structures.
pub fn bytes_of<T: Copy>(values: &[T]) -> &[u8] {
    // SAFETY: Those structures hold only integers, and have no padding.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

/// For a record that is a `T` and then `rest` bytes.
pub fn header<T>(kind: u32, rest: usize) -> rust_unwind_record {
    let fixed_size = size_of::<T>();
    rust_unwind_record {
        size: (fixed_size + rest) as u32,
        type_: kind as u16,
        fixed_size: fixed_size as u16,
    }
}

impl Workload {
    pub fn of_gxx() -> Result<Self> {
        let Recording { objects, stacks: captured, images: _images } = &Recording::of_gxx()?;
        let (mut core, mut stacks) = (Core::new(objects, DEFAULT_DEPTH as usize)?, Vec::new());
        for sample in captured.iter().map(|stack| &stack.sample) {
            let depth = core.unwind(sample);
            if core.was_complete() {
                stacks.push(Stack::new(sample, &core.addresses(depth), objects));
            }
        }
        ensure!(stacks.len() * 100 >= captured.len() * 99, "under 99% of the stacks are complete");
        Ok(Self { paths: objects.iter().map(|object| object.path.clone()).collect(), stacks })
    }
}

impl Stack {
    fn new(sample: &Sample, addresses: &[u64], objects: &[Object]) -> Self {
        let frame = |&address: &u64| {
            let index = objects.partition_point(|object| object.code().end < address);
            rust_unwind_frame {
                offset: address - objects[index].code().start + objects[index].segment.file_offset,
                object: index as u32 + 1,
                method: RUST_UNWIND_METHOD_TABLE as u8,
                ..Default::default()
            }
        };
        let mut frames = Vec::from_iter(addresses.iter().map(frame));
        frames[0].method = RUST_UNWIND_METHOD_REGISTERS as u8;
        frames[0].flags = RUST_UNWIND_FRAME_INTERRUPTED as u8;
        let handoff = [bytes_of(&frames[..1]), &handoff(sample, objects)].concat();
        Self {
            objects: frames.iter().fold(0, |bits, frame| bits | 1 << frame.object),
            frames,
            handoff,
        }
    }
}

/// The records of a walk that stopped at its first frame, which leaves runwind the most to do.
fn handoff(&Sample { pc, sp, fp, stack }: &Sample, objects: &[Object]) -> Vec<u8> {
    let address = (sp & !7) - RED_ZONE;
    let words = Vec::from_iter((address..).step_by(8).map_while(|address| stack.word(address)));
    let length = size_of_val(&words[..]);
    let mut state = rust_unwind_handoff {
        record: header::<rust_unwind_handoff>(RUST_UNWIND_RECORD_HANDOFF, 0),
        known_registers: 1 << RBP | 1 << RSP,
        pc,
        last_pc: pc,
        last_sp: sp,
        last_fp: fp,
        // The captured stack ends with the word that the program started at.
        initial_sp: address + length as u64 - 8,
        return_address_mask: u64::MAX,
        ..Default::default()
    };
    (state.registers[RBP], state.registers[RSP]) = (fp, sp);
    let mappings =
        Vec::from_iter(objects.iter().zip(1..).map(|(object, number)| rust_unwind_mapping {
            record: header::<rust_unwind_mapping>(RUST_UNWIND_RECORD_MAPPING, 0),
            start: object.code().start,
            end: object.code().end,
            file_offset: object.segment.file_offset,
            object: number,
            ..Default::default()
        }));
    let record = header::<rust_unwind_memory>(RUST_UNWIND_RECORD_MEMORY, length);
    let memory = rust_unwind_memory { record, address, length: length as u64 };
    [bytes_of(&[state]), bytes_of(&mappings), bytes_of(&[memory]), bytes_of(&words)].concat()
}
