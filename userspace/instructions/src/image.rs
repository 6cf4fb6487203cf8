// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Code in segments of memory.

use std::collections::BTreeMap;

use crate::{arm, decode, Error, Instruction, Mode};

/// Segments of code, which may touch but must not overlap.
#[derive(Clone, Debug, Default)]
pub struct Image(BTreeMap<u64, Vec<u8>>);

impl Image {
    /// Adds a segment, in place of any that starts at the same address.
    pub fn add(&mut self, address: u64, bytes: Vec<u8>) {
        self.0.insert(address, bytes);
    }

    /// Fills as much of `buffer` as there are bytes at `address`, and says how much that is.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let mut done = 0;
        while let Some(bytes) = address.checked_add(done as u64).and_then(|at| self.bytes_at(at)) {
            let count = bytes.len().min(buffer.len() - done);
            if count == 0 {
                break;
            }
            buffer[done..][..count].copy_from_slice(&bytes[..count]);
            done += count;
        }
        done
    }

    fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let (start, bytes) = self.0.range(..=address).next_back()?;
        bytes.get(usize::try_from(address - start).ok()?..)
    }

    /// The instruction at `address`. One that its segment cuts is completed from the next.
    pub fn decode(&self, mode: Mode, address: u64) -> Result<Instruction, Error> {
        let mut bytes = [0; Mode::MAX_LENGTH];
        let length = self.read(address, &mut bytes);
        decode(mode, &bytes[..length], address)
    }

    /// The instructions from `address` on, in the order of their addresses, up to the first error.
    ///
    /// On ARM and Thumb an instruction depends on those before it: it is conditional in an IT block,
    /// and a jump right after `mov lr, pc` is a call.
    pub fn instructions(
        &self,
        mode: Mode,
        address: u64,
    ) -> impl Iterator<Item = Result<Instruction, Error>> + '_ {
        let (mut next, mut context) = (Some(address), arm::Context::default());
        std::iter::from_fn(move || {
            let mut decoded = self.decode(mode, next.take()?);
            if let Ok(instruction) = &mut decoded {
                context.apply(mode, instruction);
                next = instruction.address.checked_add(instruction.length.into());
            }
            Some(decoded)
        })
    }

    /// Whether the code at `from` is sure to reach `to` after at most `steps` instructions: each
    /// one on the way has a [known successor](Instruction::next_ip).
    pub fn leads_to(&self, mode: Mode, from: u64, to: u64, steps: usize) -> Result<bool, Error> {
        let (mut mode, mut address, mut context) = (mode, from, arm::Context::default());
        for _ in 0..steps {
            if address == to {
                break;
            }
            let mut instruction = self.decode(mode, address)?;
            context.apply(mode, &mut instruction);
            let Some(next) = instruction.next_ip() else { return Ok(false) };
            address = next;
            if instruction.changes_mode {
                mode = if mode == Mode::Arm { Mode::Thumb } else { Mode::Arm };
            }
        }
        Ok(address == to)
    }
}
