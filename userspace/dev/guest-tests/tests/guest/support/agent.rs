// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Starts and stops `runwind agent`.

use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use super::{Finished, Running};

const UNIT: &str = include_str!("../../../../../../packaging/runwind-agent.service");

/// It has only the capabilities that its unit leaves it.
pub fn agent(folder: &Path, options: &str) -> Running {
    let listed = UNIT.lines().find_map(|line| line.strip_prefix("CapabilityBoundingSet=")).unwrap();
    let kept = listed.to_lowercase().replace("cap_", "+").replace(' ', ",");
    let mut command = Command::new("setpriv");
    command.args([&format!("--bounding-set=-all,{kept}"), "--no-new-privs", "runwind", "agent"]);
    command.arg("--folder").arg(folder.join("state"));
    command.args((!options.contains("--interval")).then_some("--interval=1s"));
    Running::spawn(command.args(options.split_whitespace()))
}

pub fn stop_agent(mut agent: Running) -> Finished {
    agent.signal(Signal::SIGTERM);
    agent.wait().success()
}
