// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which files an OBJECT stands for.

mod root;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use runwind_elf::{Elf, Machine};

use crate::error::{Error, Result};
use crate::names::shown;
use root::Root;

/// Where libraries and programs are installed.
const LIBRARY_FOLDERS: [&str; 5] = ["/usr/local/lib", "/usr/lib64", "/usr/lib", "/lib64", "/lib"];

/// The objects that the targets use. A name or a path means one of those, before it means any other.
#[derive(Default)]
pub struct Libraries {
    targets: Vec<Target>,
}

/// A process, or a program that is about to run.
struct Target {
    root: Root,
    /// The name of each of its objects, and a path that opens it.
    used: Vec<(PathBuf, PathBuf)>,
}

/// What tells a file from all others.
fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// One path for each file among `paths`.
fn distinct(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut files = std::collections::BTreeMap::new();
    for path in paths {
        if let Some(identity) = identity(&path) {
            files.entry(identity).or_insert(path);
        }
    }
    files.into_values().collect()
}

impl Target {
    fn uses(&self, path: &Path) -> bool {
        let file = identity(path);
        file.is_some() && self.used.iter().any(|(_, used)| identity(used) == file)
    }

    /// The object that it uses and knows by the absolute `path`, or that was there when it started.
    fn used_at(&self, path: &Path) -> Option<PathBuf> {
        let present = self.root.resolve(path);
        if present.as_deref().is_some_and(|present| self.uses(present)) {
            return present;
        }
        // An upgrade has removed it, and may have pointed its link to a later version.
        let folder = File::open(self.root.resolve(path.parent()?)?.join(".")).ok()?;
        let (folder, name) = (shown_path(&folder)?, path.file_name()?.to_str()?);
        let present = present.as_deref().and_then(Path::file_name);
        let was_there = |used: &Path| {
            let is_version = name.contains(".so") && is_called(used, name);
            let own = used.file_name();
            used.parent() == Some(&folder)
                && (is_version || own == path.file_name() || own == present)
        };
        let is_removed =
            |opened: &Path| opened.metadata().is_ok_and(|metadata| metadata.nlink() == 0);
        let is_exact = |used: &Path| used.file_name() == path.file_name();
        let mut used = self.used.iter();
        let found =
            used.find(|(used, opened)| was_there(used) && (is_exact(used) || is_removed(opened)));
        found.map(|(_, opened)| opened.clone())
    }
}

/// The path that `/proc` shows for an open file.
fn shown_path(file: &File) -> Option<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()
}

/// The paths that a process has mapped as code, each with the addresses of one such mapping.
fn mapped(process: &str) -> Vec<(PathBuf, String)> {
    let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    let code = maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        let text = String::from_utf8_lossy(line);
        let (addresses, _) = text.split_once(' ').filter(|it| it.1.get(2..3) == Some("x"))?;
        let (start, end) = addresses.split_once('-')?;
        let addresses =
            format!("{}-{}", start.trim_start_matches('0'), end.trim_start_matches('0'));
        Some((
            OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into(),
            addresses,
        ))
    });
    code.collect()
}

/// Whether a file is called `name`, give or take `.so` and a version.
fn is_called(path: &Path, name: &str) -> bool {
    let rest = path.file_name().and_then(|it| it.as_bytes().strip_prefix(name.as_bytes()));
    rest.is_some_and(|rest| match rest {
        [] => true,
        [b'-' | b'.', b'0'..=b'9', ..] => {
            name.contains(".so") || rest.windows(3).any(|it| it == b".so")
        }
        _ => rest == b".so" || rest.starts_with(b".so."),
    })
}

/// This leaves out linker scripts, and the libraries of other architectures.
fn is_native(path: &Path) -> bool {
    let elf = path.is_file().then(|| File::open(path)).and_then(|file| Elf::open(file.ok()?).ok());
    elf.is_some_and(|elf| Some(elf.machine()) == Machine::NATIVE)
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
            let exact =
                Some(folder.join("map_files").join(addresses)).filter(|exact| exact.exists());
            let opened = exact.or_else(|| root.resolve(&name))?;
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
            let name = shown(object.as_bytes());
            return Err(Error::Other(format!(
                "there is no library or program called {name}; give its path"
            )));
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
        let mut found = distinct(
            own.into_iter().chain(targets().filter_map(|target| target.used_at(&absolute))),
        );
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

/// The name and the path of each library that the dynamic linker would load for the program at `path`.
fn needed_by(path: &Path) -> Vec<(PathBuf, PathBuf)> {
    let mut needed = Vec::new();
    let elf = File::open(path).ok().and_then(|file| Elf::open(file).ok());
    let Some(linker) = elf.and_then(|elf| elf.interpreter()) else { return needed };
    let mut list = Command::new(OsStr::from_bytes(&linker));
    list.arg("--list").arg(std::path::absolute(path).unwrap_or(path.into())).stdin(Stdio::null());
    for line in list.output().map(|it| it.stdout).unwrap_or_default().split(|&byte| byte == b'\n') {
        // Each is `NAME => PATH (ADDRESS)`, or has only a path.
        let line = String::from_utf8_lossy(line);
        let library = line.rsplit_once(" (").map_or("", |it| it.0.trim());
        let (name, path) = library.split_once(" => ").unwrap_or((library, library));
        needed.extend(path.contains('/').then(|| (name.into(), path.into())));
    }
    needed
}

/// Where an open file is, for those who use it.
pub(crate) struct Whereabouts {
    /// Its path, without any link.
    pub name: PathBuf,
    /// The roots in which that may hold, the likeliest first.
    pub roots: Vec<PathBuf>,
}

impl Whereabouts {
    pub fn of(file: &File, opened_as: &Path) -> Self {
        let name = shown_path(file);
        let process = opened_as.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next());
        let own_root = process.map(|process| Path::new("/proc").join(process).join("root"));
        Self {
            name: name.unwrap_or_else(|| opened_as.into()),
            roots: own_root.into_iter().chain(["/".into()]).collect(),
        }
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
