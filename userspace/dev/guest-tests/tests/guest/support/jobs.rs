// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Any number of different programs, made from the builds of `programs/stress/job.c`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::program;

/// The name of the function that only the job with this number has.
pub fn job_function(number: u64) -> String {
    format!("job_{number:08}")
}

/// A program or debug file, and where its function's name and its build ID are.
pub struct JobTemplate {
    bytes: Vec<u8>,
    places: Vec<usize>,
}

impl JobTemplate {
    pub fn of(name: &str) -> Self {
        let (bytes, function) = (fs::read(program(name)).unwrap(), job_function(0));
        let places = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(function.as_bytes()));
        Self { places: places.collect(), bytes }
    }

    pub fn write(&self, number: u64, path: &Path) {
        let (mut bytes, function) = (self.bytes.clone(), job_function(number));
        for &at in &self.places {
            bytes[at..][..function.len()].copy_from_slice(function.as_bytes());
        }
        let mut options = fs::File::options();
        options.write(true).create(true).truncate(true).mode(0o755);
        options.open(path).unwrap().write_all(&bytes).unwrap();
    }
}
