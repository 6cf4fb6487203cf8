// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where the `.dwo` and `.dwp` files of an object are.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use runwind_elf::Elf;
use rustc_hash::FxHashMap;

use super::{split_links, SplitLink};
use crate::rooted::{open_elves, open_file};

/// The limit for the copies of one object's `.dwo` files that only its process can see.
const MOST_COPIED_BYTES: u64 = 64 << 20;

/// A program can have thousands of `.dwo` files, so each is opened only when it is needed.
#[derive(Debug, Default)]
pub(crate) struct SplitFiles {
    pub(super) package: Option<Elf>,
    /// The object's folder.
    folder: PathBuf,
    roots: Vec<PathBuf>,
    /// The files that would be out of reach once the process and its mounts are gone.
    copies: FxHashMap<PathBuf, Arc<Elf>>,
}

impl SplitFiles {
    /// The files of the object at `path`, whose DWARF may be in any of `holders`. `mirror` is that
    /// path in the folder of debug files.
    pub(crate) fn open(
        holders: &[(&Elf, &Path)],
        path: &Path,
        mirror: &Path,
        roots: &[PathBuf],
    ) -> Self {
        let folder = path.parent().unwrap_or(path).to_owned();
        let mut files = Self { folder, roots: roots.to_vec(), ..Self::default() };
        let mut skeletons = holders.iter().map(|&(elf, path)| (split_links(elf), path));
        let Some((links, holder)) = skeletons.find(|(links, _)| !links.is_empty()) else {
            return files;
        };
        let packages = [path, holder, mirror].map(|path| {
            let mut name = path.as_os_str().to_owned();
            name.push(".dwp");
            PathBuf::from(name)
        });
        files.package = open_elves(roots, &packages).next();
        if let [process, own] = roots {
            files.copy_private(&links, process, own);
        }
        files
    }

    fn copy_private(&mut self, links: &[SplitLink], process_root: &Path, own_root: &Path) {
        let identity =
            |file: &File| file.metadata().ok().map(|status| (status.dev(), status.ino()));
        let mut room = MOST_COPIED_BYTES;
        for link in links {
            for path in self.paths(link) {
                let Some(file) = open_file(process_root, &path) else { continue };
                if open_file(own_root, &path).is_some_and(|own| identity(&own) == identity(&file)) {
                    continue;
                }
                let Some(bytes) = read_within(file, &mut room) else { return };
                if let Ok(copy) = Elf::from_bytes(bytes) {
                    self.copies.insert(path, Arc::new(copy));
                }
            }
        }
    }

    /// Where the compiler wrote the file, and then beside the object, in case both were moved.
    fn paths(&self, link: &SplitLink) -> Vec<PathBuf> {
        let mut paths =
            vec![self.folder.join(&link.folder).join(&link.name), self.folder.join(&link.name)];
        paths.extend(link.name.file_name().map(|name| self.folder.join(name)));
        paths.dedup();
        paths
    }

    /// The files that may be the one that `link` names.
    pub(super) fn objects(&self, link: &SplitLink) -> Vec<Arc<Elf>> {
        let paths = self.paths(link);
        let copies = paths.iter().filter_map(|path| self.copies.get(path).cloned());
        copies.chain(open_elves(&self.roots, &paths).map(Arc::new)).collect()
    }
}

/// All of `file`, if it fits in `room`, which it is taken from.
fn read_within(file: File, room: &mut u64) -> Option<Vec<u8>> {
    let size = file.metadata().ok()?.len();
    *room = room.checked_sub(size)?;
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, 0).ok()?;
    Some(bytes)
}
