// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A list of warnings that stays small in a run of any length.

/// The first [`MOST`](Self::MOST) different warnings, in the order in which they came.
#[derive(Default)]
pub struct Warnings(Vec<String>);

impl Warnings {
    /// Any more are dropped.
    pub const MOST: usize = 256;

    /// A program that is run again and again is warned of once.
    pub fn add(&mut self, warning: String) {
        if self.0.len() < Self::MOST && !self.0.contains(&warning) {
            self.0.push(warning);
        }
    }

    /// One for each warning.
    pub fn lines(&self) -> &[String] {
        &self.0
    }
}
