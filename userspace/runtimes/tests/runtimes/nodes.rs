// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the tests of Node share.

use std::path::{Path, PathBuf};
use std::process::Command;

/// Each Node that is installed. There must be one.
pub fn nodes() -> Vec<PathBuf> {
    let mut nodes = super::installed::interpreters("node");
    nodes.retain(|node| node.exists());
    assert!(!nodes.is_empty(), "install nodejs, or set RUST_UNWIND_RUNTIMES");
    nodes
}

/// Builds the add-on from `source`, into `folder`.
pub fn build_addon(source: &Path, folder: &Path) -> PathBuf {
    let addon = folder.join("addon.node");
    let mut gcc = Command::new("gcc");
    gcc.args(["-O2", "-shared", "-fPIC", "-o"]).arg(&addon).arg(source);
    assert!(gcc.status().unwrap().success());
    addon
}
