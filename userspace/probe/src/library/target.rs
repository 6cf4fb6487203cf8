// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The objects of one target, and paths as it sees them.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use runwind_elf::Elf;
use runwind_symbols::rooted;

/// A path that leads to the root of a process: `/`, or `/proc/TID/root`.
pub(super) struct Root(pub PathBuf);

impl Root {
    pub fn own() -> Self {
        Self("/".into())
    }

    /// Whether every path means the same there as it does to us.
    pub fn is_own(&self) -> bool {
        let mounts = |process: &Path| fs::read_link(process.join("ns/mnt")).ok();
        self.0.parent().is_none_or(|process| {
            mounts(process) == mounts(Path::new("/proc/self"))
                && fs::read_link(&self.0).is_ok_and(|root| root == Path::new("/"))
        })
    }

    /// A variable of the environment that its process started with.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let Some(process) = self.0.parent() else { return std::env::var_os(name) };
        let environment = fs::read(process.join("environ")).ok()?;
        let mut entries = environment.split(|&byte| byte == 0);
        let value =
            entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        value.map(|value| OsStr::from_bytes(value).into())
    }

    /// The path that leads us to what is at the absolute `path` there. It has no links, as an
    /// absolute one would lead into our own root.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let (root, file) = (self.shown_path(Path::new("/"))?, self.shown_path(path)?);
        Some(self.0.join(file.strip_prefix(root).ok()?))
    }

    /// What `/proc` calls the file at the absolute `path` there.
    fn shown_path(&self, path: &Path) -> Option<PathBuf> {
        let shown = rooted::path_of(&rooted::resolve(&self.0, path)?)?;
        Some(without_deleted(shown.as_os_str().as_bytes()))
    }
}

/// A process, or a program that is about to run.
pub(super) struct Target {
    pub root: Root,
    /// The name of each of its objects, and a path that opens it.
    pub used: Vec<(PathBuf, PathBuf)>,
}

/// What tells a file from all others.
pub(super) fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl Target {
    pub fn uses(&self, path: &Path) -> bool {
        let file = identity(path);
        file.is_some() && self.used.iter().any(|(_, used)| identity(used) == file)
    }

    /// The object that it uses and knows by the absolute `path`, or that was there when it started.
    pub fn used_at(&self, path: &Path) -> Option<PathBuf> {
        let present = self.root.resolve(path);
        if present.as_deref().is_some_and(|present| self.uses(present)) {
            return present;
        }
        // An upgrade has removed it, and may have pointed its link to a later version.
        let (folder, name) = (self.root.shown_path(path.parent()?)?, path.file_name()?.to_str()?);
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
        let mut earlier = self.used.iter().filter(|(used, _)| was_there(used));
        Some(earlier.find(|(used, opened)| is_exact(used) || is_removed(opened))?.1.clone())
    }
}

/// A path from `/proc`, without the mark of an unlinked file.
fn without_deleted(path: &[u8]) -> PathBuf {
    OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into()
}

/// The paths that a process has mapped as code, each with the addresses of one such mapping.
pub(super) fn mapped(process: &str) -> Vec<(PathBuf, String)> {
    let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    let code = maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        let text = String::from_utf8_lossy(line);
        let (addresses, _) =
            text.split_once(' ').filter(|(_, rest)| rest.get(2..3) == Some("x"))?;
        let (start, end) = addresses.split_once('-')?;
        let addresses =
            format!("{}-{}", start.trim_start_matches('0'), end.trim_start_matches('0'));
        Some((without_deleted(path), addresses))
    });
    code.collect()
}

/// Whether a file is called `name`, give or take `.so` and a version.
pub(super) fn is_called(path: &Path, name: &str) -> bool {
    let rest = path.file_name().and_then(|file| file.as_bytes().strip_prefix(name.as_bytes()));
    rest.is_some_and(|rest| match rest {
        [] => true,
        [b'-' | b'.', b'0'..=b'9', ..] => {
            name.contains(".so") || rest.windows(3).any(|part| part == b".so")
        }
        _ => rest == b".so" || rest.starts_with(b".so."),
    })
}

/// The name and the path of each library that the dynamic linker would load for the program at `path`.
pub(super) fn needed_by(path: &Path) -> Vec<(PathBuf, PathBuf)> {
    let mut needed = Vec::new();
    let elf = File::open(path).ok().and_then(|file| Elf::open(file).ok());
    let Some(linker) = elf.and_then(|elf| elf.interpreter()) else { return needed };
    let mut list = Command::new(OsStr::from_bytes(&linker));
    list.arg("--list").arg(std::path::absolute(path).unwrap_or(path.into())).stdin(Stdio::null());
    let Ok(output) = list.output() else { return needed };
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        // Each line is `NAME => PATH (ADDRESS)`, or has only a path.
        let library = line.rsplit_once(" (").map_or("", |(library, _)| library.trim());
        let (name, path) = library.split_once(" => ").unwrap_or((library, library));
        if path.contains('/') {
            needed.push((name.into(), path.into()));
        }
    }
    needed
}
