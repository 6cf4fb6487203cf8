// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Numbered blocks of bytes. The first are in memory, and the rest in one file that has no name.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{env, io};

use crate::output::folder_of;
use crate::text;

pub(super) const BLOCK_SIZE: usize = 64 << 10;
const DEFAULT_MEMORY: usize = 16 << 20;

/// Room for what would not fit in memory. Clones share it.
#[derive(Clone)]
pub struct Scratch {
    memory: usize,
    blocks: Arc<Mutex<Blocks>>,
}

#[derive(Default)]
struct Blocks {
    /// The file is made in the first of these that allows it.
    folders: Vec<PathBuf>,
    file: Option<(File, PathBuf)>,
    in_memory: Vec<Vec<u8>>,
    count: usize,
    /// The lowest is used first, as it may be in memory.
    free: BinaryHeap<Reverse<usize>>,
}

/// For an output that has no folder.
impl Default for Scratch {
    fn default() -> Self {
        Self::new(temporary_folders(), DEFAULT_MEMORY)
    }
}

/// `/tmp` comes last, since it is often memory itself.
fn temporary_folders() -> Vec<PathBuf> {
    match env::var_os("TMPDIR").filter(|folder| !folder.is_empty()) {
        Some(folder) => vec![folder.into()],
        None => vec!["/var/tmp".into(), "/tmp".into()],
    }
}

impl Scratch {
    /// Keeps `memory` bytes in memory, and the rest in the first of `folders` that can be written.
    pub fn new(folders: Vec<PathBuf>, memory: usize) -> Self {
        Self { memory, blocks: Arc::new(Mutex::new(Blocks { folders, ..Blocks::default() })) }
    }

    /// Prefers the folder of `output`, if that is a regular file or is yet to be made.
    pub fn beside(output: &Path) -> Self {
        let file = match fs::metadata(output) {
            _ if output.as_os_str() == crate::STANDARD_STREAM => None,
            Ok(status) => fs::canonicalize(output).ok().filter(|_| status.is_file()),
            Err(_) => Some(output.to_owned()),
        };
        let own = file.map(|file| folder_of(&file).to_owned());
        Self::new(own.into_iter().chain(temporary_folders()).collect(), DEFAULT_MEMORY)
    }

    /// Makes the file now, while there are descriptors. A failure matters only once it is needed.
    pub(crate) fn open_early(&self) {
        let _ = self.lock().with_file(|_| Ok(()));
    }

    /// Another file without a name, where its own is.
    pub(crate) fn new_file(&self) -> io::Result<File> {
        Ok(create_in_any(&self.lock().folders)?.0)
    }

    /// How many bytes of blocks stay in memory.
    pub(crate) fn memory(&self) -> usize {
        self.memory
    }

    /// How many bytes a collection may gather before it stores them.
    pub(crate) fn batch_size(&self) -> usize {
        self.memory / 4
    }

    /// Stores up to [`BLOCK_SIZE`] bytes, and returns the number of their block.
    pub(super) fn store(&self, bytes: &[u8]) -> io::Result<usize> {
        let mut blocks = self.lock();
        let block = blocks.free.peek().map_or(blocks.count, |free| free.0);
        match self.file_offset(block) {
            Some(offset) => blocks.with_file(|file| file.write_all_at(bytes, offset))?,
            None if block == blocks.count => blocks.in_memory.push(bytes.to_vec()),
            None => blocks.in_memory[block] = bytes.to_vec(),
        }
        if blocks.free.pop().is_none() {
            blocks.count += 1;
        }
        Ok(block)
    }

    /// Fills `bytes` with what was stored in `block`, from `start` on.
    pub(super) fn load(&self, block: usize, start: usize, bytes: &mut [u8]) -> io::Result<()> {
        let mut blocks = self.lock();
        let Some(offset) = self.file_offset(block) else {
            bytes.copy_from_slice(&blocks.in_memory[block][start..][..bytes.len()]);
            return Ok(());
        };
        blocks.with_file(|file| file.read_exact_at(bytes, offset + start as u64))
    }

    pub(super) fn release(&self, released: &[usize]) {
        let mut blocks = self.lock();
        blocks.free.extend(released.iter().copied().map(Reverse));
        if blocks.free.len() == blocks.count && blocks.count > blocks.in_memory.len() {
            (blocks.count, blocks.free, blocks.in_memory) = Default::default();
            // A rotation gives the room back between its files. Failing to do so harms no output.
            let _ = blocks.with_file(|file| file.set_len(0));
        }
    }

    /// `None` for a block in memory.
    fn file_offset(&self, block: usize) -> Option<u64> {
        Some(block.checked_sub(self.memory / BLOCK_SIZE)? as u64 * BLOCK_SIZE as u64)
    }

    fn lock(&self) -> MutexGuard<'_, Blocks> {
        self.blocks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Blocks {
    fn with_file(&mut self, work: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        let (file, folder) = match &mut self.file {
            Some(open) => open,
            none => none.insert(create_in_any(&self.folders)?),
        };
        work(file).map_err(|error| failure(folder, &error))
    }
}

fn create_in_any(folders: &[PathBuf]) -> io::Result<(File, PathBuf)> {
    let mut last_failure = io::Error::other("there is no folder for a temporary file");
    for folder in folders {
        match tempfile::tempfile_in(folder) {
            Ok(file) => return Ok((file, folder.clone())),
            Err(error) => last_failure = failure(folder, &error),
        }
    }
    Err(last_failure)
}

fn failure(folder: &Path, error: &io::Error) -> io::Error {
    let folder = text::path(folder);
    io::Error::new(error.kind(), format!("cannot use a temporary file in {folder}: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_of_file(scratch: &Scratch) -> PathBuf {
        scratch.open_early();
        scratch.lock().file.as_ref().unwrap().1.clone()
    }

    #[test]
    fn the_file_is_beside_a_regular_output_and_has_no_name() {
        let folder = tempfile::tempdir().unwrap();
        let scratch = Scratch::beside(&folder.path().join("new.svg"));
        assert_eq!(folder_of_file(&scratch), folder.path());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        for output in ["-", "/dev/null", "/proc/version", "/nonexistent/new.svg"] {
            let chosen = folder_of_file(&Scratch::beside(output.as_ref()));
            assert!(temporary_folders().contains(&chosen), "{output}: {chosen:?}");
        }
    }

    #[test]
    fn a_full_disk_names_the_folder() {
        let scratch = Scratch::new(Vec::new(), BLOCK_SIZE);
        let full = File::options().write(true).open("/dev/full").unwrap();
        scratch.lock().file = Some((full, "/spool".into()));
        scratch.store(b"in memory").unwrap();
        let error = scratch.store(b"on disk").unwrap_err().to_string();
        assert!(
            error.starts_with("cannot use a temporary file in /spool: No space left"),
            "{error}"
        );
    }

    #[test]
    fn released_blocks_are_used_again_and_the_last_empties_the_file() {
        let scratch = Scratch::new(temporary_folders(), 0);
        let size = || scratch.lock().file.as_ref().unwrap().0.metadata().unwrap().len();
        let blocks = [1, 2].map(|byte| scratch.store(&[byte; BLOCK_SIZE]).unwrap());
        scratch.release(&blocks[..1]);
        assert_eq!(scratch.store(b"again").unwrap(), blocks[0]);
        assert_eq!(size(), 2 * BLOCK_SIZE as u64);
        scratch.release(&blocks);
        assert_eq!(size(), 0);
    }
}
