// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A traced process, as /proc and ptrace show it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::IoSliceMut;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::sys::uio::{process_vm_readv, RemoteIoVec};
use nix::unistd::Pid;
use runwind_elf::Elf;
use runwind_handoff::{Frame, Mapping};

/// As much of `range` as can be read from its start.
pub(crate) fn read(tid: Pid, range: Range<u64>) -> Vec<u8> {
    let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
    let remote = RemoteIoVec { base: range.start as usize, len: bytes.len() };
    let length = process_vm_readv(tid, &mut [IoSliceMut::new(&mut bytes)], &[remote]);
    bytes.truncate(length.unwrap_or(0));
    bytes
}

/// The `size` bytes at `address`, as a number.
pub(crate) fn read_word(tid: Pid, address: u64, size: u64) -> u64 {
    number(&read(tid, address..address.saturating_add(size)))
}

/// The number that `bytes` stand for.
pub(crate) fn number(bytes: &[u8]) -> u64 {
    let append = |high, &low| high << 8 | u64::from(low);
    if cfg!(target_endian = "big") {
        bytes.iter().fold(0, append)
    } else {
        bytes.iter().rfold(0, append)
    }
}

/// The files that traced processes have mapped, numbered from 1.
#[derive(Default)]
pub struct Files {
    numbers: HashMap<String, u32>,
    files: Vec<(String, Option<Arc<Elf>>)>,
}

impl Files {
    /// The path of `object`, or `[vdso]`.
    pub fn name(&self, object: u32) -> Option<&str> {
        Some(&self.files.get((object as usize).checked_sub(1)?)?.0)
    }

    /// The content of `object`.
    pub fn elf(&self, object: u32) -> Option<Arc<Elf>> {
        self.files.get((object as usize).checked_sub(1)?)?.1.clone()
    }

    fn number(&mut self, identity: String, name: &str, open: impl FnOnce() -> Option<Elf>) -> u32 {
        *self.numbers.entry(identity).or_insert_with(|| {
            self.files.push((name.to_owned(), open().map(Arc::new)));
            self.files.len() as u32
        })
    }
}

/// The mappings of a process.
pub struct AddressSpace {
    /// The executable ones.
    pub code: Vec<Mapping>,
    pub(crate) writable: Vec<Range<u64>>,
    pub(crate) initial_sp: u64,
}

impl AddressSpace {
    /// Those of the stopped thread `tid`. New files are added to `files`.
    pub fn read(tid: i32, files: &mut Files) -> Result<Self> {
        let stat = fs::read_to_string(format!("/proc/{tid}/stat"))?;
        // The fields after the name start with the third; startstack is the 28th.
        let initial_sp = stat.rsplit(") ").next().and_then(|rest| rest.split(' ').nth(25));
        let initial_sp = initial_sp.context("no startstack in /proc/PID/stat")?.parse()?;
        let mut space = Self { code: Vec::new(), writable: Vec::new(), initial_sp };
        for line in fs::read_to_string(format!("/proc/{tid}/maps"))?.lines() {
            space
                .add(Pid::from_raw(tid), line, files)
                .with_context(|| format!("cannot parse {line:?}"))?;
        }
        Ok(space)
    }

    fn add(&mut self, tid: Pid, line: &str, files: &mut Files) -> Option<()> {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let (start, end, access) = (hex(start)?, hex(end)?, fields.next()?);
        let (offset, device, inode) = (hex(fields.next()?)?, fields.next()?, fields.next()?);
        let name = fields.next().unwrap_or("").trim_start();
        if access.contains('w') {
            self.writable.push(start..end);
        }
        if access.contains('x') {
            let (object, file_offset) = if name == "[vdso]" {
                // There is one for 64-bit programs and one for 32-bit ones.
                let identity = format!("vdso {}", start >> 32 == 0);
                (files.number(identity, name, || Elf::from_bytes(read(tid, start..end)).ok()), 0)
            } else if inode == "0" {
                (Frame::NO_OBJECT, start)
            } else {
                let open = || Elf::open(File::open(name).ok()?).ok();
                (files.number(format!("{device} {inode}"), name, open), offset)
            };
            self.code.push(Mapping { start, end, file_offset, object, section: None });
        }
        Some(())
    }

    /// The virtual address of `offset` in `object`.
    pub fn address_of(&self, object: u32, offset: u64) -> Option<u64> {
        if object == Frame::NO_OBJECT {
            return Some(offset);
        }
        self.code.iter().filter(|mapping| mapping.object == object).find_map(|mapping| {
            let address = mapping.start.checked_add(offset.checked_sub(mapping.file_offset)?)?;
            (address <= mapping.end).then_some(address)
        })
    }

    /// `address`, as a file's name and a link-time address that objdump would show.
    pub(crate) fn describe(&self, address: u64, files: &Files) -> String {
        let mapping =
            self.code.iter().find(|mapping| (mapping.start..mapping.end).contains(&address));
        let in_file = mapping.and_then(|mapping| {
            let name = files.name(mapping.object)?.rsplit('/').next()?;
            let offset = address - mapping.start + mapping.file_offset;
            Some(format!("{name}+{:#x}", files.elf(mapping.object)?.address_of(offset)?))
        });
        in_file.unwrap_or_else(|| format!("{address:#x}"))
    }
}
