// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Paths as another process sees them.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// The kernel follows no more links in one path.
const MAX_LINKS: usize = 40;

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

    /// The path that leads us to what is at the absolute `path` there. The kernel would follow an
    /// absolute link, or a `..` too many, into our own root, so links are followed here.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let (mut resolved, mut rest, mut links) = (PathBuf::new(), path.to_owned(), 0);
        loop {
            let mut components = rest.components();
            let Some(first) = components.next() else { return Some(self.0.join(resolved)) };
            let mut after = components.as_path().to_owned();
            match first {
                Component::RootDir => resolved.clear(),
                Component::ParentDir => drop(resolved.pop()),
                Component::Normal(name) => {
                    let next = self.0.join(&resolved).join(name);
                    if !next.symlink_metadata().ok()?.is_symlink() {
                        resolved.push(name);
                    } else if links < MAX_LINKS {
                        (after, links) = (fs::read_link(next).ok()?.join(after), links + 1);
                    } else {
                        return None;
                    }
                }
                Component::CurDir | Component::Prefix(_) => {}
            }
            rest = after;
        }
    }
}
