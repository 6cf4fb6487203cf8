// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The options that every command which unwinds has.

use anyhow::Result;
use clap::value_parser;
use nix::sys::resource::{getrlimit, setrlimit, Resource};
use runwind_client::Config;
use runwind_collector::{Collector, Warnings};
use runwind_core::walk::DEFAULT_DEPTH;
use runwind_elf::TableCache;

use crate::terminal::say;

/// More would hide the summary.
const WARNINGS_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct WalkOptions {
    /// The most user frames in a stack
    #[arg(long, visible_alias = "depth", value_name = "FRAMES", default_value_t = DEFAULT_DEPTH)]
    #[arg(value_parser = value_parser!(u32).range(1..=65_536))]
    max_stack: u32,
    /// The most of a stack to copy when the module hands a walk off
    #[arg(long, value_name = "KIB", default_value_t = 1024)]
    #[arg(value_parser = value_parser!(u32).range(1..=65_536))]
    stack_copy: u32,
    /// The size of the module's buffer; raise it if samples are lost
    #[arg(long, value_name = "MIB", default_value_t = 32)]
    #[arg(value_parser = value_parser!(u32).range(1..=1024))]
    ring: u32,
}

impl WalkOptions {
    pub fn open(&self, tables: Option<TableCache>) -> Result<Collector> {
        let config = Config {
            depth: self.max_stack,
            ring_size: self.ring << 20,
            stack_copy_size: self.stack_copy << 10,
            no_handoff: false,
        };
        Ok(Collector::open(config, tables)?)
    }
}

/// Spares opening files again and again. Call this after starting any command, which would inherit it.
pub fn allow_many_objects() {
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // With the old limit, fewer of them are open at a time.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
}

pub fn print_warnings(warnings: &[String]) {
    for warning in warnings.iter().take(WARNINGS_SHOWN) {
        say!("runwind: warning: {warning}");
    }
    if warnings.len() > WARNINGS_SHOWN {
        let bound = if warnings.len() >= Warnings::MOST { "at least " } else { "" };
        say!("runwind: warning: and {bound}{} more objects", warnings.len() - WARNINGS_SHOWN);
    }
}
