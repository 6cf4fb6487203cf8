// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The modules that are loaded.

use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

/// One load of a module, in one state.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Module {
    /// `[NAME]`.
    pub(super) object: Vec<u8>,
    /// Its size and address, as they are listed.
    place: (String, String),
    /// The inode of its folder in sysfs tells a new build of the same size at the same address.
    inode: u64,
    /// The module is in `MODULE_STATE_COMING`, and still has its init text.
    pub(super) is_loading: bool,
}

impl Module {
    /// Whether `self` is the same load as `earlier`, which was seen before it was complete.
    pub(super) fn completes(&self, earlier: &Self) -> bool {
        earlier.is_loading && (&self.object, &self.place) == (&earlier.object, &earlier.place)
    }
}

pub(super) fn list(root: &Path) -> FxHashSet<Module> {
    let folders = fs::read_dir(root.join("sys/module")).into_iter().flatten().flatten();
    let inodes: FxHashMap<_, _> =
        folders.map(|folder| (folder.file_name(), folder.ino())).collect();
    let listing = fs::read(root.join("proc/modules")).unwrap_or_default();
    let module = |line: &str| {
        let fields: Vec<_> = line.split(' ').collect();
        let [name, size, _references, _users, state, address, ..] = fields[..] else { return None };
        Some(Module {
            object: format!("[{name}]").into_bytes(),
            place: (size.to_owned(), address.to_owned()),
            inode: inodes.get(std::ffi::OsStr::new(name)).copied().unwrap_or(0),
            is_loading: state == "Loading",
        })
    };
    String::from_utf8_lossy(&listing).lines().filter_map(module).collect()
}
