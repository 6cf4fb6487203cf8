// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which files an OBJECT stands for.

mod target;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use runwind_elf::{Architecture, Elf};

use crate::error::{Error, Result};
use crate::names::shown;
use target::{identity, is_called, mapped, needed_by, Root, Target};

/// Where libraries and programs are installed.
const LIBRARY_FOLDERS: [&str; 5] = ["/usr/local/lib", "/usr/lib64", "/usr/lib", "/lib64", "/lib"];

/// The objects that the targets use. A name or a path means one of those, before it means any other.
#[derive(Default)]
pub struct Libraries {
    targets: Vec<Target>,
}

/// One path for each file among `paths`.
pub fn distinct(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut files = std::collections::BTreeMap::new();
    for path in paths {
        if let Some(identity) = identity(&path) {
            files.entry(identity).or_insert(path);
        }
    }
    files.into_values().collect()
}

/// Whether `path` is neither a linker script nor a library of another architecture.
fn is_native(path: &Path) -> bool {
    let elf = path.is_file().then(|| File::open(path)).and_then(|file| Elf::open(file.ok()?).ok());
    elf.is_some_and(|elf| elf.architecture().is_some_and(|own| Some(own) == Architecture::NATIVE))
}

impl Libraries {
    /// Adds what a running process has mapped, wherever its root is.
    pub fn add_process(&mut self, pid: u32) {
        // A main thread that has exited shows neither mappings nor a root.
        let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let threads = threads.filter_map(|thread| thread.file_name().into_string().ok());
        let mut shown = threads.map(|thread| (mapped(&thread), Path::new("/proc").join(thread)));
        let Some((mapped, folder)) = shown.find(|(mapped, _)| !mapped.is_empty()) else { return };
        let root = Root(folder.join("root"));
        let used = mapped.into_iter().filter_map(|(name, addresses)| {
            let exact = folder.join("map_files").join(addresses);
            let opened = if exact.exists() { exact } else { root.resolve(&name)? };
            Some((name, opened))
        });
        self.targets.push(Target { used: used.collect(), root });
    }

    /// Adds a program that is about to run, and the libraries that its dynamic linker would load.
    pub fn add_program(&mut self, path: &Path) {
        let mut used = vec![(path.to_owned(), path.to_owned())];
        used.extend(needed_by(path));
        self.targets.push(Target { root: Root::own(), used });
    }

    /// A path that opens each object, once.
    pub fn paths(&self) -> Vec<PathBuf> {
        distinct(self.targets.iter().flat_map(|target| &target.used).map(|(_, path)| path.clone()))
    }

    /// Whether any of the targets uses the file at `path`.
    pub fn is_used(&self, path: &Path) -> bool {
        self.targets.iter().any(|target| target.uses(path))
    }

    /// The files that `object` stands for. There are several if the targets have several.
    pub fn find(&self, object: &str) -> Result<Vec<PathBuf>> {
        if object.contains('/') {
            return Ok(self.find_path(Path::new(object)));
        }
        let used = self.targets.iter().flat_map(|target| &target.used);
        let used = used.filter(|(name, _)| is_called(name, object));
        let mut found = distinct(used.map(|(_, path)| path.clone()));
        if found.is_empty() && is_native(Path::new(object)) {
            found.push(object.into());
        }
        if found.is_empty() {
            found = distinct(self.targets.iter().filter_map(|target| {
                let folders = target.used.iter().filter_map(|(name, _)| name.parent());
                installed(object, &target.root, folders.filter(|folder| folder.is_absolute()))
            }));
        }
        // No target in another root can load a library of ours.
        if found.is_empty() && self.targets.is_empty() {
            found.extend(installed(object, &Root::own(), std::iter::empty()));
        }
        if found.is_empty() {
            return Err(Error::NoObject(shown(object.as_bytes())));
        }
        Ok(found)
    }

    /// A path means what a target uses by it, or our own file there if a target uses that. Failing
    /// both, it means what a target would find there.
    fn find_path(&self, path: &Path) -> Vec<PathBuf> {
        let Ok(absolute) = std::path::absolute(path) else { return vec![path.into()] };
        // A path through /proc names a root itself, and a relative one starts in our own folder.
        let means_path = |target: &&Target| {
            !path.starts_with("/proc") && (path.is_absolute() || target.root.is_own())
        };
        let targets = || self.targets.iter().filter(means_path);
        let own = self.is_used(path).then(|| path.to_owned());
        let used = targets().filter_map(|target| target.used_at(&absolute));
        let mut found = distinct(own.into_iter().chain(used));
        if found.is_empty() {
            let foreign = targets().filter(|target| !target.root.is_own());
            found = distinct(foreign.filter_map(|target| target.root.resolve(&absolute)));
        }
        if found.is_empty() {
            found.push(path.into());
        }
        found
    }
}

/// Looks where `root` has its libraries, beside those that are `used`, and where it has its programs.
fn installed<'a>(name: &str, root: &Root, used: impl Iterator<Item = &'a Path>) -> Option<PathBuf> {
    let listed = |variable| {
        Vec::from_iter(std::env::split_paths(&root.variable(variable).unwrap_or_default()))
    };
    let own = mapped("self").into_iter().filter_map(|(path, _)| Some(path.parent()?.to_owned()));
    let mut folders = listed("LD_LIBRARY_PATH");
    folders.extend(used.map(Path::to_owned).chain(own).chain(LIBRARY_FOLDERS.map(PathBuf::from)));
    folders.dedup();
    let resolve = |path: &Path| root.resolve(&std::path::absolute(path).ok()?);
    let libraries = folders.iter().flat_map(|folder| {
        let entries = resolve(folder).into_iter().flat_map(fs::read_dir).flatten().flatten();
        let entries = entries.map(|entry| folder.join(entry.file_name()));
        let mut matching: Vec<_> = entries.filter(|path| is_called(path, name)).collect();
        matching.sort();
        matching
    });
    let programs = listed("PATH").into_iter().map(|folder| folder.join(name));
    libraries.chain(programs).filter_map(|path| resolve(&path)).find(|path| is_native(path))
}
