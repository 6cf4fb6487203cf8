// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the tests of Node share.

use std::path::PathBuf;

/// Each Node that is installed. There must be one.
pub fn nodes() -> Vec<PathBuf> {
    let mut nodes = super::installed::interpreters("node");
    nodes.retain(|node| node.exists());
    assert!(!nodes.is_empty(), "install nodejs, or set RUST_UNWIND_RUNTIMES");
    nodes
}
