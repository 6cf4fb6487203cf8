// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The program headers and the build ID of a native 64-bit ELF file. Needs no kernel.

pub(crate) const LOAD: u32 = 1;
const NOTE: u32 = 4;
pub(crate) const GNU_SFRAME: u32 = 0x6474_e554;

const IDENTITY: [u8; 6] =
    if cfg!(target_endian = "big") { *b"\x7fELF\x02\x02" } else { *b"\x7fELF\x02\x01" };
const ENTRY_SIZE: usize = 56;
const EXECUTABLE: u32 = 1;
const GNU_BUILD_ID: u32 = 3;
/// No more are looked at: of a file's program headers, and of one segment's notes.
const MOST_HEADERS: u16 = 32;
const MOST_NOTES: usize = 16;

/// The bytes are not at hand now, or the file ends before them.
#[derive(Debug, PartialEq)]
pub(crate) struct Unreadable;

/// Fills a buffer from an offset in the file.
pub(crate) trait Read: Fn(u64, &mut [u8]) -> bool {}
impl<F: Fn(u64, &mut [u8]) -> bool> Read for F {}

/// The default one holds nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct ProgramHeader {
    pub(crate) kind: u32,
    pub(crate) is_executable: bool,
    pub(crate) file_offset: u64,
    pub(crate) file_size: u64,
    /// Its link-time address less its offset in the file.
    pub(crate) shift: u64,
    alignment: u64,
}

/// There are none if the file is of another kind.
pub(crate) fn list(
    read: &impl Read,
) -> Result<impl Iterator<Item = Result<ProgramHeader, Unreadable>> + '_, Unreadable> {
    let header: [u8; 64] = bytes(read, 0)?;
    let is_native = header.starts_with(&IDENTITY)
        && usize::from(u16::from_ne_bytes(field(&header, 54))) == ENTRY_SIZE;
    let count = if is_native { u16::from_ne_bytes(field(&header, 56)) } else { 0 };
    let table = u64::from_ne_bytes(field(&header, 32));
    Ok((0..count.min(MOST_HEADERS)).map(move |index| {
        let offset = table.saturating_add(u64::from(index).wrapping_mul(ENTRY_SIZE as u64));
        let entry: [u8; ENTRY_SIZE] = bytes(read, offset)?;
        let word = |at| u64::from_ne_bytes(field(&entry, at));
        Ok(ProgramHeader {
            kind: u32::from_ne_bytes(field(&entry, 0)),
            is_executable: u32::from_ne_bytes(field(&entry, 4)) & EXECUTABLE != 0,
            file_offset: word(8),
            file_size: word(32),
            shift: word(16).wrapping_sub(word(8)),
            alignment: word(48),
        })
    }))
}

/// The first GNU build ID that fits `N` bytes, padded with zeros.
pub(crate) fn build_id<const N: usize>(read: &impl Read) -> Result<Option<[u8; N]>, Unreadable> {
    for header in list(read)? {
        let header = header?;
        if header.kind == NOTE {
            if let Some(found) = build_id_in(&header, read)? {
                return Ok(Some(found));
            }
        }
    }
    Ok(None)
}

fn build_id_in<const N: usize>(
    notes: &ProgramHeader,
    read: &impl Read,
) -> Result<Option<[u8; N]>, Unreadable> {
    const HEADER_SIZE: u64 = 12;
    let mask = if notes.alignment == 8 { 7 } else { 3 };
    let after = |start: u64, size: u64| start.saturating_add(size).saturating_add(mask) & !mask;
    let mut start = 0u64;
    for _ in 0..MOST_NOTES {
        if notes.file_size.saturating_sub(start) < HEADER_SIZE + 4 {
            break;
        }
        let note: [u8; 16] = bytes(read, notes.file_offset.saturating_add(start))?;
        let [name_size, size, kind] = [0, 4, 8].map(|at| u32::from_ne_bytes(field(&note, at)));
        let content = after(start.saturating_add(HEADER_SIZE), name_size.into());
        let is_build_id = (kind, name_size) == (GNU_BUILD_ID, 4)
            && note.ends_with(b"GNU\0")
            && size != 0
            && content.saturating_add(size.into()) <= notes.file_size;
        let mut id = [0; N];
        if let Some(room) = id.get_mut(..size as usize).filter(|_| is_build_id) {
            let was_read = read(notes.file_offset.saturating_add(content), room);
            return was_read.then_some(Some(id)).ok_or(Unreadable);
        }
        start = after(content, size.into());
    }
    Ok(None)
}

fn bytes<const N: usize>(read: &impl Read, offset: u64) -> Result<[u8; N], Unreadable> {
    let mut bytes = [0; N];
    read(offset, &mut bytes).then_some(bytes).ok_or(Unreadable)
}

fn field<const N: usize>(record: &[u8], offset: usize) -> [u8; N] {
    record.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; N])
}
