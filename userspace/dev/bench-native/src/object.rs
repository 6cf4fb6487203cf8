// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The code that a process has loaded.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use runwind_elf::{Elf, Segment};

/// An executable segment of a file, in memory.
#[derive(Clone)]
pub struct Object {
    pub path: PathBuf,
    pub elf: Arc<Elf>,
    pub segment: Segment,
    /// What was added to the link-time addresses.
    pub bias: u64,
}

impl Object {
    /// All that `/proc/{process}/maps` lists, in address order.
    pub fn all_in(process: &str) -> Result<Vec<Self>> {
        let mut objects = Vec::new();
        for line in fs::read_to_string(format!("/proc/{process}/maps"))?.lines() {
            let (Some(path), Some((_, rest))) = (line.find('/'), line.split_once(" r-xp ")) else {
                continue;
            };
            let start = u64::from_str_radix(line.split('-').next().unwrap_or(line), 16)?;
            let offset = u64::from_str_radix(rest.split(' ').next().unwrap_or(rest), 16)?;
            objects.push(Self::mapped(Path::new(&line[path..]), start, offset)?);
        }
        Ok(objects)
    }

    fn mapped(path: &Path, start: u64, file_offset: u64) -> Result<Self> {
        let elf = Arc::new(open_elf(path)?);
        let mut segments = elf.segments().iter();
        let segment = segments.find(|it| it.executable && it.file_offset >= file_offset);
        let segment = *segment.with_context(|| format!("{} has no code", path.display()))?;
        let bias = (start + (segment.file_offset - file_offset)).wrapping_sub(segment.address);
        Ok(Self { path: path.to_owned(), elf, segment, bias })
    }

    pub fn code(&self) -> Range<u64> {
        let start = self.segment.address.wrapping_add(self.bias);
        start..start + self.segment.file_size
    }
}

pub fn open_elf(path: &Path) -> Result<Elf> {
    let open = || anyhow::Ok(Elf::open(File::open(path)?)?);
    open().with_context(|| format!("cannot read {}", path.display()))
}
