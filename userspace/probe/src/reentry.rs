// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Tells a call from another way to the same instruction, such as a loop that starts there.
//!
//! The registers at that instruction do not show how it was reached. So each other way to it has a
//! probe too, which announces the hit that comes next. Both fetch SP as their last value, which
//! keeps threads and signal handlers apart.

use std::collections::HashSet;

use runwind_client::Value;

use crate::probe::{Probe, Reentry};
use crate::value::word;

/// A thread that dies between two hits leaves its announcement behind.
const MOST_ANNOUNCED: usize = 1 << 16;

/// The announcements whose entry has not fired yet.
#[derive(Default)]
pub struct Reentries(HashSet<(usize, usize, u32, Option<u64>)>);

impl Reentries {
    /// Whether the user is to see this hit in the process `pid`. Hits must come in their order.
    /// `spec` is any number that tells the probe's spec from the others.
    pub fn is_hit(&mut self, spec: usize, probe: &Probe, pid: u32, last: Option<Value>) -> bool {
        let sp = word(last);
        match probe.reentry {
            Some(Reentry::Announces(entry)) => {
                if self.0.len() == MOST_ANNOUNCED {
                    self.0.clear();
                }
                self.0.insert((spec, entry, pid, sp));
                false
            }
            Some(Reentry::MayFollow(entry)) => !self.0.remove(&(spec, entry, pid, sp)),
            None => true,
        }
    }
}
