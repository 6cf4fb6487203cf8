// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which files an OBJECT stands for.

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

/// The objects that the targets use. A name means one of those, before it means any other.
#[derive(Default)]
pub struct Libraries {
    /// The name of each, and a path that opens it.
    used: Vec<(PathBuf, PathBuf)>,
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
        for (name, addresses) in mapped(&pid.to_string()) {
            let exact = PathBuf::from(format!("/proc/{pid}/map_files/{addresses}"));
            let by_root = Path::new(&format!("/proc/{pid}/root"))
                .join(name.strip_prefix("/").unwrap_or(&name));
            self.used.push((name, if File::open(&exact).is_ok() { exact } else { by_root }));
        }
    }

    /// Adds a program that is about to run, and the libraries that its dynamic linker would load.
    pub fn add_program(&mut self, path: &Path) {
        self.used.push((path.into(), path.into()));
        let elf = File::open(path).ok().and_then(|file| Elf::open(file).ok());
        let Some(linker) = elf.and_then(|elf| elf.interpreter()) else { return };
        let mut list = Command::new(OsStr::from_bytes(&linker));
        list.arg("--list")
            .arg(std::path::absolute(path).unwrap_or(path.into()))
            .stdin(Stdio::null());
        for line in
            list.output().map(|it| it.stdout).unwrap_or_default().split(|&byte| byte == b'\n')
        {
            // Each is `NAME => PATH (ADDRESS)`, or has only a path.
            let line = String::from_utf8_lossy(line);
            let library = line.rsplit_once(" (").map_or("", |it| it.0.trim());
            let (name, path) = library.split_once(" => ").unwrap_or((library, library));
            self.used.extend(path.contains('/').then(|| (name.into(), path.into())));
        }
    }

    /// The files that `object` stands for. There are several if the targets use several of that name.
    pub fn find(&self, object: &str) -> Result<Vec<PathBuf>> {
        if object.contains('/') {
            return Ok(vec![object.into()]);
        }
        let used = self.used.iter().filter(|(name, _)| is_called(name, object));
        let mut found: Vec<_> =
            used.filter_map(|(_, path)| Some((path.metadata().ok()?, path.clone()))).collect();
        found.sort_by_key(|(metadata, _)| (metadata.dev(), metadata.ino()));
        found.dedup_by_key(|(metadata, _)| (metadata.dev(), metadata.ino()));
        if !found.is_empty() {
            return Ok(found.into_iter().map(|(_, path)| path).collect());
        }
        installed(object).map(|path| vec![path]).ok_or_else(|| {
            Error::Other(format!(
                "there is no library or program called {}; give its path",
                shown(object.as_bytes())
            ))
        })
    }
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
        let name = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let process = opened_as.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next());
        let own_root = process.map(|process| Path::new("/proc").join(process).join("root"));
        Self {
            name: name.unwrap_or_else(|_| opened_as.into()),
            roots: own_root.into_iter().chain(["/".into()]).collect(),
        }
    }
}

/// Looks in the current folder, where libraries are installed, and where programs are.
fn installed(name: &str) -> Option<PathBuf> {
    let listed = |variable| {
        Vec::from_iter(std::env::split_paths(&std::env::var_os(variable).unwrap_or_default()))
    };
    let own = mapped("self").into_iter().filter_map(|(path, _)| Some(path.parent()?.to_owned()));
    let standard = ["/usr/local/lib", "/usr/lib64", "/usr/lib"].map(PathBuf::from);
    let folders = listed("LD_LIBRARY_PATH").into_iter().chain(own).chain(standard);
    let libraries = folders.filter(|folder| !folder.as_os_str().is_empty()).flat_map(|folder| {
        let entries =
            fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut matching: Vec<_> = entries.filter(|path| is_called(path, name)).collect();
        matching.sort();
        matching
    });
    let programs = listed("PATH").into_iter().map(|folder| folder.join(name));
    std::iter::once(name.into()).chain(libraries).chain(programs).find(|path| is_native(path))
}
