// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where an object's debug information is, if it was taken out.

mod debuginfod;
mod mini;

use std::ffi::{CStr, OsStr};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runwind_elf::Elf;

use crate::dwarf::{self, Purpose, SplitFiles, Units};
use crate::rooted::{open_elves, open_file, path_of};
use crate::text;

const DEBUG_FOLDER: &str = "/usr/lib/debug";
const CHECKSUM_BLOCK: usize = 256 << 10;

/// The files that describe an object. They use the object's link-time addresses.
#[derive(Debug, Default)]
pub struct DebugFiles {
    /// Its symbols and DWARF, as `objcopy --only-keep-debug` leaves them.
    pub separate: Option<Elf>,
    /// The DWARF that `dwz` found it to share with other objects.
    pub supplement: Option<Elf>,
    /// Why files were passed over or could not be fetched, one line each.
    pub warnings: Vec<String>,
    split: Arc<SplitFiles>,
}

impl DebugFiles {
    /// The symbols that were stripped from `elf`, as `list` gives them: those of the separate
    /// file, or else of its MiniDebugInfo. If they are damaged, there is a warning instead.
    pub fn symbols<T>(
        &self,
        elf: &Elf,
        list: fn(&Elf) -> Result<Vec<T>, runwind_elf::Error>,
        warnings: &mut Vec<String>,
    ) -> Vec<T> {
        let read = || -> Result<_, Box<dyn std::error::Error>> {
            Ok(match &self.separate {
                Some(separate) => list(separate)?,
                None => mini::unpack(elf)?.as_ref().map_or(Ok(Vec::new()), list)?,
            })
        };
        read().unwrap_or_else(|problem| {
            warnings.push(format!("cannot read its debug symbols: {problem}"));
            Vec::new()
        })
    }

    /// The DWARF of `elf`, if it has any.
    pub fn dwarf(&self, elf: &Elf, purpose: Purpose) -> Result<Option<Units>, dwarf::Error> {
        let Some(holder) = self.with_dwarf(elf) else { return Ok(None) };
        Units::read(elf, holder, self.supplement.as_ref(), self.split.clone(), purpose).map(Some)
    }

    /// The file that has the DWARF of `elf`, which may be `elf` itself.
    fn with_dwarf<'a>(&'a self, elf: &'a Elf) -> Option<&'a Elf> {
        self.separate.iter().chain([elf]).find(|holder| has_dwarf(holder))
    }

    fn fetch_the_rest(&mut self, elf: &Elf) {
        if self.with_dwarf(elf).is_none() {
            self.separate = elf.build_id().and_then(|id| self.fetch(id)).or(self.separate.take());
        }
        // Stripping can leave the link behind, so only a file with DWARF is asked.
        let wanted = self.with_dwarf(elf).and_then(|holder| link(holder, ".gnu_debugaltlink"));
        if let (Some((name, id)), None) = (wanted, &self.supplement) {
            self.supplement = self.fetch(&id);
            if self.supplement.is_none() {
                let name = text::path(&name);
                self.warnings.push(format!("part of its DWARF is in {name}, which was not found"));
            }
        }
    }

    fn fetch(&mut self, id: &[u8]) -> Option<Elf> {
        let fetched = debuginfod::fetch(id).unwrap_or_else(|problem| {
            self.warnings.push(problem);
            None
        });
        Elf::open(fetched?).ok().filter(|elf| elf.build_id() == Some(id))
    }
}

/// Finds the debug files of `elf`, which a process knows as `path`.
///
/// It looks by build ID and then by `.gnu_debuglink`, in each of `roots` in turn: `/proc/PID/root`
/// and `/`, say. If that leaves it without DWARF and `DEBUGINFOD_URLS` is set, it asks those
/// servers, which can take minutes. A file must have the object's build ID, or else its checksum.
pub fn find_debug_files(elf: &Elf, path: &Path, roots: &[PathBuf]) -> DebugFiles {
    Candidates::open(elf, path, roots).choose(elf)
}

/// Opening files is quick, and must be done while the process and its mounts exist. Checking and
/// fetching them is slow, and can wait.
#[derive(Default)]
pub struct Candidates {
    files: Vec<Candidate>,
    /// The `dwz` file of the DWARF in the object itself.
    supplement: Option<Elf>,
    checksum: Option<u32>,
    split: SplitFiles,
}

struct Candidate {
    path: PathBuf,
    elf: Elf,
    /// Its build ID shows that it belongs to the object.
    is_certain: bool,
    supplement: Option<Elf>,
}

impl Candidates {
    /// Opens what may describe `elf`, as [`find_debug_files`] does.
    pub fn open(elf: &Elf, path: &Path, roots: &[PathBuf]) -> Self {
        let link = link(elf, ".gnu_debuglink");
        let word = if elf.is_little_endian() { u32::from_le_bytes } else { u32::from_be_bytes };
        let checksum = link.as_ref().and_then(|(_, rest)| Some(word(*rest.last_chunk()?)));
        let mut paths = Vec::from_iter(elf.build_id().and_then(path_of_build_id));
        if let (Some((name, _)), Some(folder)) = (&link, path.parent()) {
            let folders = [folder.to_owned(), folder.join(".debug"), in_debug_folder(folder)];
            let linked = folders.map(|folder| folder.join(name));
            // A debug file may have its object's own name.
            paths.extend(linked.into_iter().filter(|linked| linked != path));
        }

        let mut files = Vec::new();
        for (root, path) in roots.iter().flat_map(|root| paths.iter().map(move |path| (root, path)))
        {
            let Some(file) = open_file(root, path) else { continue };
            // A file found by build ID is often a link, and names its supplement from where it is.
            let real = path_of(&file).unwrap_or_else(|| path.clone());
            let Ok(found) = Elf::open(file) else { continue };
            let is_certain = elf.build_id().is_some() && elf.build_id() == found.build_id();
            let supplement = open_supplement(&found, &real, roots);
            files.push(Candidate { path: path.clone(), elf: found, is_certain, supplement });
            if is_certain {
                break;
            }
        }
        let holders =
            files.iter().map(|file| (&file.elf, file.path.as_path())).chain([(elf, path)]);
        let split = SplitFiles::open(&Vec::from_iter(holders), path, &in_debug_folder(path), roots);
        let supplement = open_supplement(elf, path, roots);
        Self { files, supplement, checksum, split }
    }

    /// Takes the first that belongs to `elf`, and fetches what is still missing.
    pub fn choose(self, elf: &Elf) -> DebugFiles {
        let mut chosen = DebugFiles { supplement: self.supplement, ..DebugFiles::default() };
        for Candidate { path, elf, is_certain, supplement } in self.files {
            if is_certain || (self.checksum.is_some() && self.checksum == checksum(&elf)) {
                chosen = DebugFiles { separate: Some(elf), supplement, ..DebugFiles::default() };
                break;
            }
            chosen.warnings.push(format!("{} is from another build", text::path(&path)));
        }
        chosen.warnings.dedup();
        chosen.split = Arc::new(self.split);
        chosen.fetch_the_rest(elf);
        chosen
    }
}

/// `.debug_abbrev` is the smallest section that DWARF cannot do without.
fn has_dwarf(elf: &Elf) -> bool {
    !matches!(elf.section(".debug_abbrev"), Ok(None))
}

/// The file name that a section starts with, and the bytes that follow it.
fn link(elf: &Elf, section: &str) -> Option<(PathBuf, Vec<u8>)> {
    let bytes = elf.section(section).ok()??.bytes;
    let name = CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes();
    Some((OsStr::from_bytes(name).into(), bytes[name.len() + 1..].to_vec()))
}

fn in_debug_folder(path: &Path) -> PathBuf {
    Path::new(DEBUG_FOLDER).join(path.strip_prefix("/").unwrap_or(path))
}

fn path_of_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    Some(format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{}.debug", text::hexadecimal(rest)).into())
}

fn open_supplement(elf: &Elf, path: &Path, roots: &[PathBuf]) -> Option<Elf> {
    let (name, id) = link(elf, ".gnu_debugaltlink")?;
    let paths = [path_of_build_id(&id)?, path.parent()?.join(name)];
    let mut files = open_elves(roots, &paths);
    files.find(|found| found.build_id() == Some(&id))
}

/// The CRC that `.gnu_debuglink` gives for a debug file.
fn checksum(elf: &Elf) -> Option<u32> {
    let mut file = BufReader::with_capacity(CHECKSUM_BLOCK, elf.reader());
    let mut crc = crc32fast::Hasher::new();
    while let block @ [_, ..] = file.fill_buf().ok()? {
        let length = block.len();
        crc.update(block);
        file.consume(length);
    }
    Some(crc.finalize())
}
