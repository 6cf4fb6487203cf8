// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The program inside one that UPX has packed.
//!
//! It is a row of blocks: the headers, each loaded segment, and after UPX's own loader what lay
//! between and after the segments, such as the symbols.

mod nrv;

use std::ops::Range;

use super::Elf;
use nrv::Method;

const MAGIC: &[u8] = b"UPX!";
/// The file ends in a header that starts with the magic, and the offset of the blocks' own header.
const TRAILER_SIZE: u64 = 36;
/// The header of all blocks has the size of the original file in its second word.
const HEADER_SIZE: usize = 12;
const LARGEST_PROGRAM: usize = 1 << 30;
const LARGEST_LOADER: usize = 1 << 16;
/// The filter that makes the targets of x86's calls and jumps absolute, to compress them better.
const X86_FILTER: u8 = 0x49;

struct Block<'a> {
    size: usize,
    method: u8,
    filter: u8,
    /// The top byte of each target that the filter has changed.
    filter_mark: u8,
    bytes: &'a [u8],
}

fn word(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

impl<'a> Block<'a> {
    fn take(input: &mut &'a [u8]) -> Option<Self> {
        let header = input.split_off(..HEADER_SIZE)?;
        let (size, stored) = (word(header, 0)?, word(header, 4)?);
        let bytes = input.split_off(..stored).filter(|_| (1..=size).contains(&stored))?;
        Some(Self { size, method: header[8], filter: header[9], filter_mark: header[10], bytes })
    }

    fn unpack(&self) -> Option<Vec<u8>> {
        let method = match self.method {
            _ if self.bytes.len() == self.size => return Some(self.bytes.to_vec()),
            2 => Method::Nrv2b,
            5 => Method::Nrv2d,
            8 => Method::Nrv2e,
            _ => return None,
        };
        let mut bytes = method.decompress(self.bytes, self.size)?;
        match self.filter {
            0 => {}
            X86_FILTER => make_targets_relative(&mut bytes, self.filter_mark),
            _ => return None,
        }
        Some(bytes)
    }
}

fn make_targets_relative(code: &mut [u8], mark: u8) {
    let (mut at, mut after_last) = (0, 0);
    while at + 5 < code.len() {
        let is_conditional = at != after_last && matches!(code[at - 1..=at], [0x0f, 0x80..=0x8f]);
        let has_target = is_conditional || matches!(code[at], 0xe8 | 0xe9);
        at += 1;
        if let Some(target) = code[at..].first_chunk_mut().filter(|it| has_target && it[0] == mark)
        {
            *target =
                (u32::from_be_bytes(*target) & 0xff_ffff).wrapping_sub(at as u32).to_le_bytes();
            at += 4;
            after_last = at;
        }
    }
}

/// Fills each of `parts` of `program` from the next blocks.
fn fill(program: &mut [u8], parts: &[Range<usize>], input: &mut &[u8]) -> Option<()> {
    for part in parts {
        let mut rest = program.get_mut(part.clone())?;
        while !rest.is_empty() {
            let block = Block::take(input)?;
            rest.split_off_mut(..block.size)?.copy_from_slice(&block.unpack()?);
        }
    }
    Some(())
}

/// Whether the blocks at the start of `input` are the last, and hold `size` bytes.
fn are_last_blocks(mut input: &[u8], mut size: usize) -> bool {
    while size > 0 {
        match Block::take(&mut input).and_then(|block| size.checked_sub(block.size)) {
            Some(rest) => size = rest,
            None => return false,
        }
    }
    input.strip_prefix(&[0; 4]).is_some_and(|rest| rest.starts_with(MAGIC))
}

impl Elf {
    /// The program that this one unpacks and runs, if UPX has packed it by one of its NRV methods.
    pub fn unpacked(&self) -> Option<Self> {
        let trailer = self.data.read(self.size().checked_sub(TRAILER_SIZE)?, TRAILER_SIZE).ok()?;
        let start = word(trailer.strip_prefix(MAGIC)?, TRAILER_SIZE as usize - 8)? as u64;
        let packed = self.data.read(start, self.size().checked_sub(start)?).ok()?;
        let size = word(&packed, 4).filter(|&size| size <= LARGEST_PROGRAM)?;
        let mut input = packed.get(HEADER_SIZE..)?;
        let first = Block::take(&mut input).filter(|block| block.size <= size)?.unpack()?;
        // Zeroed pages take no memory until a block fills them, whatever size the file claims.
        let (mut program, headers_end) = (vec![0; size], first.len());
        program[..headers_end].copy_from_slice(&first);

        let headers = Self::from_bytes(first).ok()?;
        let loaded = Vec::from_iter(headers.segments().iter().map(|segment| {
            let (start, size) = (segment.file_offset as usize, segment.file_size as usize);
            start.max(headers_end)..start.saturating_add(size)
        }));
        let next_starts = loaded.iter().skip(1).map(|part| part.start).chain([size]);
        let between = Vec::from_iter(
            loaded.iter().zip(next_starts).map(|(part, next)| part.end..next.max(part.end)),
        );
        fill(&mut program, &loaded, &mut input)?;
        let left = between.iter().try_fold(0usize, |sum, part| sum.checked_add(part.len()))?;
        let mut after_loader = (0..LARGEST_LOADER).map_while(|size| input.get(size..));
        let mut input = after_loader.find(|rest| are_last_blocks(rest, left))?;
        fill(&mut program, &between, &mut input)?;
        Self::from_bytes(program).ok()
    }
}
