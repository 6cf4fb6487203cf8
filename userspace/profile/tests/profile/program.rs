// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A folder to build programs in, which stands for the machine's root.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use runwind_elf::Elf;
use runwind_profile::{RawSample, Sample, Symbolizer};

use crate::support::{interrupted, object_id, BLANK};

pub struct Root(tempfile::TempDir);

pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).expect(text)
}

/// The output of a shell script that must succeed.
pub fn shell(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Root {
    /// With these files in it.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let root = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| fs::write(root.path(name), text).unwrap());
        root
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn run(&self, script: &str) -> String {
        shell(self.0.path(), script)
    }

    pub fn elf(&self, name: &str) -> Elf {
        Elf::open(File::open(self.path(name)).unwrap()).unwrap()
    }

    /// A sample at each link-time address of the file `name`, which process 42 knows as `/bin/prog`.
    pub fn sample(&self, name: &str, addresses: &[u64]) -> (Symbolizer, Vec<Sample>) {
        let elf = Arc::new(self.elf(name));
        let mut symbolizer = Symbolizer::with_root(self.0.path().to_owned());
        symbolizer.add_object(object_id(1), b"/bin/prog".to_vec(), Some(elf.clone()));
        let sample = |&address| {
            let user = &[interrupted(1, elf.file_offset_of(address).unwrap())];
            symbolizer.symbolize(&RawSample { user, ..BLANK })
        };
        let samples = addresses.iter().map(sample).collect();
        assert!(symbolizer.read_debug_info(Duration::MAX));
        (symbolizer, samples)
    }
}
