// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Opens files as a process in another root would, without trusting whoever owns that root.

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};

use runwind_elf::Elf;
use rustix::fs::{Mode, OFlags, ResolveFlags};

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// An `O_PATH` handle for `path`, with links and `..` kept within `root`.
pub fn resolve(root: &Path, path: &Path) -> Option<File> {
    let root = rustix::fs::open(root, HANDLE, Mode::empty()).ok()?;
    let rules = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    Some(rustix::fs::openat2(root, path, HANDLE, Mode::empty(), rules).ok()?.into())
}

/// The regular file at `path` in `root`.
pub fn open_file(root: &Path, path: &Path) -> Option<File> {
    open_regular(&resolve(root, path)?)
}

/// The ELF files at any of `paths`, in each of `roots` in turn.
pub(crate) fn open_elves<'a>(
    roots: &'a [PathBuf],
    paths: &'a [PathBuf],
) -> impl Iterator<Item = Elf> + 'a {
    let files = roots.iter().flat_map(|root| paths.iter().filter_map(|path| open_file(root, path)));
    files.filter_map(|file| Elf::open(file).ok())
}

/// The regular file `name` in a folder that anyone can write to, where a link could lead to a secret.
pub(crate) fn open_without_link(folder: impl AsFd, name: &str) -> Option<File> {
    let handle = rustix::fs::openat(folder, name, HANDLE | OFlags::NOFOLLOW, Mode::empty());
    open_regular(&handle.ok()?.into())
}

/// The regular file called `name` that a process has mapped. `process` is its folder in `/proc`.
pub(crate) fn open_mapped(process: &Path, name: &str) -> Option<File> {
    let (maps, ending) = (fs::read(process.join("maps")).ok()?, format!("/{name}"));
    let is_wanted = |line: &&[u8]| {
        line.strip_suffix(b" (deleted)").unwrap_or(line).ends_with(ending.as_bytes())
    };
    let line = String::from_utf8_lossy(maps.split(|&byte| byte == b'\n').find(is_wanted)?);
    let (start, end) = line.split_once(' ')?.0.split_once('-')?;
    let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).ok());
    open_linked(&process.join(format!("map_files/{:x}-{:x}", start?, end?)))
}

/// The regular file that one of the links in `/proc` leads to.
pub(crate) fn open_linked(link: &Path) -> Option<File> {
    open_regular(&rustix::fs::open(link, HANDLE, Mode::empty()).ok()?.into())
}

/// To open a FIFO would block, and a device could act on it.
fn open_regular(handle: &File) -> Option<File> {
    handle.metadata().ok().filter(fs::Metadata::is_file)?;
    File::open(descriptor_path(handle)).ok()
}

/// The path that `/proc` shows for an open file. It has no links.
pub fn path_of(file: &File) -> Option<PathBuf> {
    fs::read_link(descriptor_path(file)).ok()
}

pub(crate) fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
