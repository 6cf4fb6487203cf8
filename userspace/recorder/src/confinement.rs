// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The CPUs and the cgroup that a run keeps to.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure, Context, Result};
use runwind_client::{uapi, Errno, Session};
use runwind_profile::text;

use crate::require_feature;

/// A list such as `0,2-3`.
#[derive(Clone, Debug, Default)]
pub struct CpuList(BTreeSet<u32>);

impl CpuList {
    /// The error says what was expected.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let number = |text: &str| text.parse::<u16>().ok().map(u32::from);
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(number(first)?..=number(last)?).filter(|range| !range.is_empty())
        };
        let ranges: Option<Vec<_>> = text.split(',').map(range).collect();
        let ranges = ranges.ok_or("expected CPU numbers and ranges, such as 0,2-3")?;
        Ok(Self(ranges.into_iter().flatten().collect()))
    }

    fn check_online(&self) -> Result<()> {
        // Without sysfs, the module still refuses a CPU that cannot exist.
        let listed = fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
        let Ok(online) = Self::parse(listed.trim()) else { return Ok(()) };
        if let Some(cpu) = self.0.difference(&online.0).next() {
            bail!("CPU {cpu} is not online; -C takes those among {}", listed.trim());
        }
        Ok(())
    }
}

/// Some CPUs, a cgroup, or both.
pub struct Confinement {
    cpus: Vec<u32>,
    cgroup: Option<(PathBuf, File)>,
}

impl Confinement {
    /// There is none if neither is given.
    pub fn find(cpus: Option<CpuList>, cgroup: Option<PathBuf>) -> Result<Option<Self>> {
        if cpus.is_none() && cgroup.is_none() {
            return Ok(None);
        }
        let cpus = cpus.unwrap_or_default();
        cpus.check_online()?;
        let cgroup = cgroup.as_deref().map(open_cgroup).transpose()?;
        Ok(Some(Self { cpus: Vec::from_iter(cpus.0), cgroup }))
    }

    /// `cgroup nginx.service` and `CPU 0,2`, as far as it has them.
    pub(crate) fn texts(&self) -> impl Iterator<Item = String> {
        let name = self.cgroup.as_ref().map(|(path, _)| path.file_name().unwrap_or_default());
        let cgroup = name.map(|name| format!("cgroup {}", name.to_string_lossy()));
        let list = Vec::from_iter(self.cpus.iter().map(u32::to_string)).join(",");
        cgroup.into_iter().chain((!list.is_empty()).then(|| format!("CPU {list}")))
    }

    /// The processes of its cgroup, and of those beneath it.
    pub(crate) fn processes(&self) -> Vec<u32> {
        let mut folders = Vec::from_iter(self.cgroup.as_ref().map(|(path, _)| path.clone()));
        let mut processes = Vec::new();
        while let Some(folder) = folders.pop() {
            let listed = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
            processes.extend(listed.lines().filter_map(|pid| pid.parse::<u32>().ok()));
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            folders.extend(entries.map(|entry| entry.path()).filter(|path| path.is_dir()));
        }
        processes.retain(|&pid| pid != std::process::id());
        processes
    }

    pub(crate) fn apply(&self, session: &Session) -> Result<()> {
        let Some((path, folder)) = &self.cgroup else {
            let feature = uapi::RUST_UNWIND_FEATURE_EVENTS;
            require_feature(session, feature, "keep to some CPUs", "PERF_EVENTS")?;
            return Ok(session.filter(&self.cpus, None)?);
        };
        let feature = uapi::RUST_UNWIND_FEATURE_CGROUP_FILTER;
        require_feature(session, feature, "keep to a cgroup", "CGROUPS")?;
        let filtered = session.filter(&self.cpus, Some(folder.as_fd()));
        let is_other = filtered.as_ref().is_err_and(|error| error.errno() == Some(Errno::EBADF));
        ensure!(!is_other, "{} is not the folder of a cgroup", text::path(path));
        Ok(filtered?)
    }
}

/// `name` is as in /proc/PID/cgroup, with or without its first slash, or the folder's whole path.
fn open_cgroup(name: &Path) -> Result<(PathBuf, File)> {
    let mounts = fs::read("/proc/self/mounts").context("cannot read /proc/self/mounts")?;
    let root = String::from_utf8_lossy(&mounts).lines().find_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let (folder, file_system) = (fields.next()?, fields.next()?);
        (file_system == "cgroup2").then(|| PathBuf::from(folder))
    });
    let root = root.context("-G needs cgroups of version 2; mount a cgroup2 file system")?;
    let path = root.join(name.strip_prefix(&root).or(name.strip_prefix("/")).unwrap_or(name));
    match File::open(&path) {
        Ok(folder) => Ok((path, folder)),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!(
                "there is no cgroup {}; /proc/PID/cgroup names that of a process",
                text::path(&path)
            )
        }
        Err(error) => Err(error).with_context(|| format!("cannot open {}", text::path(&path))),
    }
}
