// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The weight in each function itself, and with all that it calls.

use std::io;

use crate::call_paths::CallPaths;
use crate::labels::Label;

/// The samples of a function, or of a node of the tree.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sum {
    /// The weight of those that end in it. In inverted paths: in a function that it called.
    pub(crate) own: u64,
    /// The weight of those that pass through it, however often.
    pub(crate) total: u64,
    /// Some stack passes through it more than once.
    pub(crate) repeats: bool,
    /// It is the function whose callers inverted paths have.
    is_callee: bool,
    last_path: Option<usize>,
}

impl Sum {
    /// The path with this index passes through it.
    pub(crate) fn visit(&mut self, path: usize, weight: u64) {
        if self.last_path.replace(path) == Some(path) {
            self.repeats = true;
        } else {
            self.total += weight;
        }
    }

    /// Whether a table of functions lists it. A function is among its callers only if it recurses.
    pub(crate) fn is_row(&self, label: &Label) -> bool {
        label.object.is_some() && self.last_path.is_some() && (!self.is_callee || self.repeats)
    }
}

pub(crate) fn sum_by_label(paths: &CallPaths) -> io::Result<Vec<Sum>> {
    let mut sums = vec![Sum::default(); paths.labels.len()];
    for (index, path) in paths.iter().enumerate() {
        let (path, weight) = path?;
        path.iter().for_each(|&label| sums[label].visit(index, weight));
        match path[..] {
            [callee, caller, ..] if paths.is_inverted => {
                sums[callee].is_callee = true;
                sums[caller].own += weight;
            }
            _ => sums[path[path.len() - 1]].own += weight,
        }
    }
    Ok(sums)
}
