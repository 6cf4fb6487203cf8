// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Which guest is wanted, and what it is made of.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::checkout::{output_of, script};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Arch {
    #[value(name = "x86_64")]
    X86_64,
    Arm64,
    S390x,
}

/// Documentation/development/testing.md describes these kernels.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Flavour {
    Test,
    Debug,
    Rt,
    Stock,
}

fn name_of(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is skipped").get_name().to_owned()
}

impl fmt::Display for Arch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&name_of(self))
    }
}

#[derive(clap::Args)]
pub struct Guest {
    #[arg(long, default_value = "x86_64")]
    pub arch: Arch,
    #[arg(long = "kernel", value_name = "KERNEL", default_value = "test")]
    pub flavour: Flavour,
    /// The series of Linux; by default the newest that is supported
    #[arg(long, value_name = "X.Y")]
    pub series: Option<String>,
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..))]
    pub cpus: u16,
}

/// What `scripts/build-guest` has built.
pub struct Parts {
    /// The kernel's build tree.
    pub kernel: PathBuf,
    pub image: PathBuf,
    pub module: PathBuf,
    pub runwind: PathBuf,
    /// The programs of a foreign architecture, which stand in for the host's.
    pub foreign_root: Option<PathBuf>,
    /// The architecture's name to QEMU and the compilers.
    pub cpu: String,
    /// The architecture's name to Debian and Go.
    pub debian_arch: String,
    /// Where other builds for this guest go.
    pub programs: PathBuf,
}

impl Guest {
    pub fn is_foreign(&self) -> bool {
        self.arch != Arch::X86_64
    }

    pub fn build(&self) -> Result<Parts> {
        let mut build = script("build-guest");
        build.args([name_of(&self.arch), name_of(&self.flavour)]).args(&self.series);
        let listing = output_of(&mut build)?;
        let values: HashMap<_, _> =
            listing.lines().filter_map(|line| line.split_once('=')).collect();
        let value = |name| values.get(name).with_context(|| format!("build-guest gives no {name}"));
        Ok(Parts {
            kernel: value("kernel")?.into(),
            image: value("image")?.into(),
            module: value("module")?.into(),
            runwind: value("runwind")?.into(),
            foreign_root: values.get("foreign_root").map(PathBuf::from),
            cpu: value("cpu")?.to_string(),
            debian_arch: value("debian_arch")?.to_string(),
            programs: value("programs")?.into(),
        })
    }
}
