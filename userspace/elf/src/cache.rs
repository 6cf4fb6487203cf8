// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Converted tables, kept on disk.
//!
//! An entry is the table and then a checksum of the table and its key. The key covers all that a
//! table is made from, since copies of a file share a build ID however they were stripped.

use std::fs::File;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use runwind_core::sframe::Dialect;
use rustix::fs::{AtFlags, Mode, OFlags};
use xxhash_rust::xxh3::Xxh3;

use crate::convert::{self, Sources};
use crate::entry::ENTRY_CODE_LIMIT;
use crate::eviction::Room;
use crate::private_folder::{self, is_private};
use crate::{Elf, Error, Progress, Table};

/// A larger file is not read.
const ENTRY_SIZE_LIMIT: u64 = 1 << 30;
/// How many bytes of a build ID go into a file name.
const NAMED_ID_SIZE: usize = 32;

/// A folder of the tables that were used last, up to 4,096 and 1 GiB. If it is missing and cannot
/// be made, or another user could write to it or replace it, every table is converted afresh.
#[derive(Debug)]
pub struct TableCache {
    /// Held open, so that the folder that was checked is the one that is used.
    folder: Option<File>,
    room: Room,
}

impl TableCache {
    /// The cache in `$RUNWIND_CACHE`, else `$XDG_CACHE_HOME/runwind`, else `~/.cache/runwind`.
    pub fn for_user() -> Self {
        let variable =
            |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let absolute = |name| variable(name).filter(|path| path.is_absolute());
        let path = variable("RUNWIND_CACHE")
            .or_else(|| Some(absolute("XDG_CACHE_HOME")?.join("runwind")))
            .or_else(|| Some(absolute("HOME")?.join(".cache/runwind")));
        path.map_or(Self { folder: None, room: Room::default() }, Self::at)
    }

    /// The cache in the folder `path`, which is made if it is missing.
    pub fn at(path: impl AsRef<Path>) -> Self {
        Self { folder: private_folder::open(path.as_ref()), room: Room::default() }
    }

    /// Whether tables are looked for on disk.
    pub fn is_usable(&self) -> bool {
        self.folder.is_some()
    }

    /// Whether there is an entry for `elf`, so that its table will probably need no conversion.
    pub fn has(&self, elf: &Elf) -> bool {
        let name = Sources::read(elf).ok().and_then(|sources| entry_name(elf, &sources));
        let (Some(folder), Some(name)) = (&self.folder, name) else { return false };
        rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).is_ok()
    }

    /// What [`convert`](crate::convert()) gives for `elf`: from the cache, or converted and stored.
    pub fn table(&self, elf: &Elf, progress: Progress) -> Result<Table, Error> {
        let sources = Sources::read(elf)?;
        let entry =
            self.folder.as_ref().and_then(|folder| Some((folder, entry_name(elf, &sources)?)));
        let Some((folder, name)) = entry else {
            return Ok(sources.convert(elf, Dialect::Extended, progress)?.0);
        };
        if let Some(bytes) = load(folder, &name) {
            return Ok(Table::new(bytes));
        }
        let (table, _) = sources.convert(elf, Dialect::Extended, progress)?;
        // A full or read-only disk only means converting again next time.
        if self.room.make(folder, table.bytes.len() as u64).is_ok() {
            let _ = store(folder, &name, &table.bytes);
        }
        Ok(table)
    }
}

/// A table that depends on the instructions has no entry, unless a build ID stands for those:
/// hashing them would take as long as converting.
fn entry_name(elf: &Elf, sources: &Sources) -> Option<String> {
    let mut key = Xxh3::new();
    (convert::VERSION, env!("CARGO_PKG_VERSION")).hash(&mut key);
    (elf.architecture(), elf.is_little_endian(), elf.segments(), sources).hash(&mut key);
    if convert::reads_all_code(elf.architecture()?) {
        (elf.build_id()?, elf.code_ranges(), elf.has_section(".sframe")).hash(&mut key);
    }
    if elf.is_program() {
        let entry_code = elf.read(elf.entry(), ENTRY_CODE_LIMIT).ok();
        (elf.entry(), entry_code, elf.static_symbols_size()).hash(&mut key);
    }
    let id = elf.build_id().unwrap_or_default().iter().take(NAMED_ID_SIZE);
    let id: String = id.map(|byte| format!("{byte:02x}")).collect();
    let id = if id.is_empty() { "anonymous" } else { &id };
    Some(format!("{id}-{:032x}.table", key.digest128()))
}

fn checksum(name: &str, table: &[u8]) -> [u8; 8] {
    let mut sum = Xxh3::new();
    sum.update(name.as_bytes());
    sum.update(table);
    sum.finish().to_le_bytes()
}

fn load(folder: &File, name: &str) -> Option<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(folder, name, flags, Mode::empty()).ok()?);
    let size = file.metadata().ok()?.len();
    if size > ENTRY_SIZE_LIMIT || !is_private(&file) {
        return None;
    }
    let mut bytes = vec![0; size as usize];
    file.read_exact(&mut bytes).ok()?;
    let (table, stored) = bytes.split_last_chunk()?;
    if *stored != checksum(name, table) {
        return None;
    }
    bytes.truncate(table.len());
    // On a read-only disk nothing is evicted either.
    let _ = file.set_modified(SystemTime::now());
    Some(bytes)
}

/// Nothing is synced: an entry that a crash cuts short fails its checksum.
fn store(folder: &File, name: &str, table: &[u8]) -> io::Result<()> {
    let temporary = format!(".{:016x}.partial", RandomState::new().hash_one(name));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = Mode::RUSR | Mode::WUSR;
    let mut file = File::from(rustix::fs::openat(folder, &temporary, flags, mode)?);
    file.write_all(table)
        .and_then(|()| file.write_all(&checksum(name, table)))
        .and_then(|()| Ok(rustix::fs::renameat(folder, &temporary, folder, name)?))
        .inspect_err(|_| {
            let _ = rustix::fs::unlinkat(folder, &temporary, AtFlags::empty());
        })
}
