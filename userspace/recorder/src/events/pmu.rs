// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The PMUs in sysfs, their named events, and the terms that make up a config.

use std::fs;
use std::path::{Path, PathBuf};

pub(super) const DEVICES: &str = "/sys/bus/event_source/devices";
const CONFIGS: [&str; 4] = ["config", "config1", "config2", "config3"];

pub(super) struct Pmu {
    pub name: String,
    pub kind: u32,
    folder: PathBuf,
}

/// The names in `folder`, in order. One with a dot says more about another.
fn entries(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names = Vec::from_iter(names.filter_map(|entry| entry.file_name().into_string().ok()));
    names.retain(|name| !name.contains('.'));
    names.sort();
    names
}

impl Pmu {
    pub fn all(devices: &Path) -> Vec<Self> {
        let open = |name: String| {
            let folder = devices.join(&name);
            Some(Self {
                kind: fs::read_to_string(folder.join("type")).ok()?.trim().parse().ok()?,
                name,
                folder,
            })
        };
        entries(devices).into_iter().filter_map(open).collect()
    }

    pub fn events(&self) -> Vec<String> {
        entries(&self.folder.join("events"))
    }

    /// All that may stand between its slashes.
    pub fn terms(&self) -> Vec<String> {
        [entries(&self.folder.join("format")), self.events(), CONFIGS.map(String::from).into()]
            .concat()
    }

    /// The terms that its event `name` stands for.
    pub fn definition(&self, name: &str) -> Option<String> {
        let name = self.events().into_iter().find(|known| known.eq_ignore_ascii_case(name))?;
        Some(fs::read_to_string(self.folder.join("events").join(name)).ok()?.trim().to_owned())
    }

    /// Puts `value` in the bits of the field `term`. Returns whether it fits, if there is such a field.
    pub fn set(&self, configs: &mut [u64; 4], term: &str, mut value: u64) -> Option<bool> {
        let format = if CONFIGS.contains(&term) {
            format!("{term}:0-63")
        } else {
            fs::read_to_string(self.folder.join("format").join(term)).ok()?
        };
        let (config, ranges) = format.trim().split_once(':')?;
        let config = &mut configs[CONFIGS.iter().position(|&known| known == config)?];
        for range in ranges.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            for bit in first.parse().ok()?..=last.parse::<u32>().ok()?.min(63) {
                (*config, value) = (*config & !(1 << bit) | (value & 1) << bit, value >> 1);
            }
        }
        Some(value == 0)
    }
}
