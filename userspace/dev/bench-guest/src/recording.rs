// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind record`, and what it wrote.

use std::fs::{self, File};
use std::io::ErrorKind;

use anyhow::{ensure, Result};
use runwind_profile::recording::{Reader, DEFAULT_PATH};
use runwind_profile::{NameId, Sample, Summary, Tables};

use crate::command::{line, Line};

/// The folder of converted tables.
pub const TABLE_CACHE: &str = "tables";
/// A new thread of Go has no caller that can be found, until it has set up its stack.
const GAPS_AT_START: u64 = 4;

pub fn empty_table_cache() -> Result<()> {
    match fs::remove_dir_all(TABLE_CACHE) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => Ok(outcome?),
    }
}

pub fn runwind_record(frequency: u64, target: &[String]) -> Line {
    line(&format!("runwind record -F {frequency} --"), target)
}

pub struct Recording {
    reader: Reader<File>,
    pub samples: Vec<Sample>,
    pub summary: Summary,
    pub bytes: u64,
}

impl Recording {
    /// The latest. One that saved work by losing samples or frames is refused.
    pub fn read() -> Result<Self> {
        let mut reader = Reader::new(File::open(DEFAULT_PATH)?)?;
        let (mut samples, mut summary) = (Vec::new(), Summary::default());
        while let Some(sample) = reader.next_sample()? {
            summary.add(reader.tables(), &sample);
            samples.push(sample);
        }
        summary.losses = reader.metadata().losses;
        let incomplete = summary.samples - summary.without_user_stack - summary.complete;
        ensure!(
            summary.complete > 0
                && summary.losses.samples == 0
                && incomplete <= GAPS_AT_START + summary.complete / 1000,
            "runwind's recording has gaps: {summary}"
        );
        Ok(Self { reader, samples, summary, bytes: fs::metadata(DEFAULT_PATH)?.len() })
    }

    pub fn tables(&self) -> &Tables {
        self.reader.tables()
    }

    /// The functions of a sample's user stack, innermost first.
    pub fn names(&self, sample: &Sample) -> Vec<String> {
        self.tables().stack(sample.user).map(|frame| self.text(frame.function).to_owned()).collect()
    }

    /// Empty if there is no name.
    pub fn text(&self, name: Option<NameId>) -> &str {
        name.and_then(|name| std::str::from_utf8(self.tables().name(name)).ok()).unwrap_or_default()
    }
}
