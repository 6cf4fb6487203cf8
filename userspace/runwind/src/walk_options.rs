// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The options that every command which unwinds has.

use anyhow::Result;
use clap::value_parser;
use runwind_client::Config;
use runwind_collector::Collector;
use runwind_core::walk::DEFAULT_DEPTH;
use runwind_elf::TableCache;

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
    /// Leave out the frames of Python, Ruby, PHP, JavaScript and Java, and copy nothing from their heaps
    #[arg(long)]
    no_interpreters: bool,
}

impl WalkOptions {
    pub fn open(&self, tables: Option<TableCache>) -> Result<Collector> {
        self.open_with(Config::default(), tables)
    }

    /// `rest` has what no option sets.
    pub fn open_with(&self, rest: Config, tables: Option<TableCache>) -> Result<Collector> {
        let config = Config {
            depth: self.max_stack,
            ring_size: self.ring << 20,
            stack_copy_size: self.stack_copy << 10,
            ..rest
        };
        let collector = Collector::open(config, tables)?;
        if self.no_interpreters {
            collector.ignore_interpreters();
        }
        Ok(collector)
    }
}
