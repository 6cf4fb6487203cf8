// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A cgroup for one test.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{run, wait_until};

const ROOT: &str = "/sys/fs/cgroup";

/// It is removed when dropped, so its processes must be dropped first.
pub struct Cgroup(pub PathBuf);

impl Cgroup {
    pub fn new(name: &str) -> Self {
        if !Path::new(ROOT).join("cgroup.procs").exists() {
            run(Command::new("mount").args(["-t", "cgroup2", "cgroup2", ROOT])).success();
        }
        let folder = Path::new(ROOT).join(name);
        fs::create_dir(&folder).unwrap();
        Self(folder)
    }

    pub fn add(&self, pid: u32) {
        fs::write(self.0.join("cgroup.procs"), pid.to_string()).unwrap();
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        wait_until("the cgroup is empty", || fs::remove_dir(&self.0).is_ok());
    }
}
