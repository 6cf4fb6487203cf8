// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The checksummed blocks that hold the records, from version 3 on.

use std::io::{self, Read, Write};

use super::input::Input;

pub(super) const MARKER: &[u8; 4] = b"RWB3";
const HEADER_SIZE: usize = 16;

/// The length has a checksum of its own, so a reader never waits for a body that is not there.
fn header(length: u32, checksum: u32) -> [u8; HEADER_SIZE] {
    let mut header = [0; HEADER_SIZE];
    header[..4].copy_from_slice(MARKER);
    header[4..8].copy_from_slice(&length.to_le_bytes());
    header[8..12].copy_from_slice(&checksum.to_le_bytes());
    let own = crc32fast::hash(&header[..12]);
    header[12..].copy_from_slice(&own.to_le_bytes());
    header
}

/// The length and the checksum of the body, if `bytes` start with an intact header.
fn parse_header(bytes: &[u8]) -> Option<(u32, u32)> {
    let (length, rest) = bytes.strip_prefix(MARKER)?.split_first_chunk()?;
    let (length, checksum) =
        (u32::from_le_bytes(*length), u32::from_le_bytes(*rest.first_chunk()?));
    bytes.starts_with(&header(length, checksum)).then_some((length, checksum))
}

/// Whether a block starts anywhere in `bytes`.
pub(super) fn is_within(bytes: &[u8]) -> bool {
    bytes.windows(HEADER_SIZE).any(|window| parse_header(window).is_some())
}

pub(super) fn write(body: [&[u8]; 3], out: &mut dyn Write) -> io::Result<()> {
    let length = u32::try_from(body.iter().map(|part| part.len()).sum::<usize>())
        .map_err(io::Error::other)?;
    let mut checksum = crc32fast::Hasher::new();
    body.iter().for_each(|part| checksum.update(part));
    out.write_all(&header(length, checksum.finalize()))?;
    body.iter().try_for_each(|part| out.write_all(part))
}

pub(super) enum Found {
    Block,
    /// Bytes that are no intact block. They have been skipped.
    Damage,
    /// The end of the file, which may have cut a block.
    End,
}

/// Reads the next block into `body`. No byte is looked at as a body twice, so the time is linear.
pub(super) fn read(input: &mut Input<impl Read>, body: &mut Vec<u8>) -> io::Result<Found> {
    let start = input.peek(HEADER_SIZE)?;
    if start.len() < HEADER_SIZE {
        return Ok(Found::End);
    }
    let Some((length, checksum)) = parse_header(start) else {
        let next = start[1..].iter().position(|&byte| byte == MARKER[0]);
        input.skip(next.map_or(HEADER_SIZE, |distance| distance + 1));
        return Ok(Found::Damage);
    };
    input.skip(HEADER_SIZE);
    if !input.take(length.into(), body)? {
        return Ok(Found::End);
    }
    Ok(if crc32fast::hash(body) == checksum { Found::Block } else { Found::Damage })
}
