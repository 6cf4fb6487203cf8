// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the truth needs to know of Go's scheduler, from the program's ELF symbols.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use runwind_elf::Elf;

/// The code of some of the runtime's functions, in a program that is not position-independent.
#[derive(Debug)]
pub struct GoRuntime {
    gogo: Range<u64>,
    mcall: Range<u64>,
    morestack: Range<u64>,
    preemptions: [Range<u64>; 2],
}

impl GoRuntime {
    pub fn of(program: &Path) -> Result<Self> {
        let symbols = Elf::open(File::open(program)?)?.symbols()?;
        let code = |name: &str| {
            let names = [name.to_owned(), format!("{name}.abi0")];
            let symbol = symbols
                .iter()
                .find(|symbol| names.iter().any(|name| name.as_bytes() == symbol.name));
            symbol
                .map(|symbol| symbol.address..symbol.address + symbol.size)
                .with_context(|| format!("no symbol {name}"))
        };
        Ok(Self {
            gogo: code("gogo")?,
            mcall: code("runtime.mcall")?,
            morestack: code("runtime.morestack")?,
            preemptions: [code("runtime.goschedImpl")?, code("runtime.preemptPark")?],
        })
    }

    /// Whether a jump from `pc` resumes the goroutine.
    pub fn resumes(&self, pc: u64) -> bool {
        self.gogo.contains(&pc)
    }

    /// Whether these frames, innermost first, end where the thread has let go of its goroutine.
    pub fn leaves_goroutine(&self, frames: &[u64]) -> bool {
        let preempts = |pc| self.preemptions.iter().any(|code| code.contains(pc));
        frames.last().is_some_and(|last| {
            self.mcall.contains(last)
                || (self.morestack.contains(last) && frames.iter().any(preempts))
        })
    }
}
