// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A live stack of 64 distinct C functions, which an unwinder walks from the top.

use std::arch::naked_asm;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{ensure, Result};
use tempfile::TempDir;

use crate::library::Library;
use crate::object::Object;
use crate::race::{Timing, Workload};
use crate::sample::{Sample, Stack};
use crate::tools;
use crate::unwinders::Unwinder;

pub const LENGTH: usize = 64;
/// The frames of a walk: the chain, [`walk_repeatedly`] and [`Unwinder::unwind_self`].
pub const DEPTH: usize = LENGTH + 2;

type Function = unsafe extern "C" fn(*mut Link) -> i64;

/// `struct link` of chain.c.
#[derive(Clone, Copy)]
#[repr(C)]
struct Link {
    function: Function,
    return_address: u64,
}

/// The last link, and the work to do there.
#[repr(C)]
struct Top<'a> {
    link: Link,
    unwinder: &'a mut dyn Unwinder,
    stack: Stack,
    walks: usize,
    depth: usize,
    elapsed: Duration,
}

#[repr(C)]
struct Links<'a> {
    chain: [Link; LENGTH],
    top: Top<'a>,
}

/// Passes on the caller's registers before a prologue can change them.
#[unsafe(naked)]
unsafe extern "C" fn enter_top(_: *mut Link) -> i64 {
    naked_asm!("mov rsi, [rsp]", "lea rdx, [rsp + 8]", "mov rcx, rbp", "jmp {}", sym walk_repeatedly)
}

extern "C" fn walk_repeatedly(top: &mut Top, pc: u64, sp: u64, fp: u64) -> i64 {
    let caller = Sample { pc, sp, fp, stack: top.stack };
    top.link.return_address = pc;
    let start = Instant::now();
    for _ in 0..top.walks {
        top.depth = top.unwinder.unwind_self(&caller);
    }
    top.elapsed = start.elapsed();
    0
}

/// chain.c, compiled.
pub struct Build(Vec<u8>);

impl Build {
    pub fn new(flags: &[&str]) -> Result<Self> {
        let folder = TempDir::new()?;
        fs::write(folder.path().join("chain.c"), include_str!("../programs/chain.c"))?;
        let mut gcc = Command::new("gcc");
        gcc.args(["-O2", "-shared", "-fPIC", "chain.c", "-o", "chain.so"]).args(flags);
        tools::run(gcc.current_dir(&folder))?;
        Ok(Self(fs::read(folder.path().join("chain.so"))?))
    }

    /// Loads `copies` of the library, and takes a function from each in turn.
    pub fn load(&self, copies: usize) -> Result<Chain> {
        let folder = TempDir::new()?;
        let (mut libraries, mut tables) = (Vec::new(), Vec::new());
        for copy in 0..copies {
            let path = folder.path().join(format!("chain-{copy}.so"));
            fs::write(&path, &self.0)?;
            let library = Library::open(&path)?;
            // SAFETY: chain.c defines it so, and the chain keeps the library.
            tables.push(unsafe { *library.symbol::<*const [Function; LENGTH]>(c"functions")? });
            libraries.push(library);
        }
        let functions = std::array::from_fn(|index| tables[index % copies][index]);
        Ok(Chain { functions, _libraries: libraries, folder })
    }
}

pub struct Chain {
    functions: [Function; LENGTH],
    _libraries: Vec<Library>,
    folder: TempDir,
}

impl Chain {
    /// The objects that a walk goes through.
    pub fn objects(&self) -> Result<Vec<Object>> {
        let places: [PathBuf; 2] = [env::current_exe()?, self.folder.path().canonicalize()?];
        let mut objects = Object::all_in("self")?;
        objects.retain(|object| places.iter().any(|place| object.path.starts_with(place)));
        Ok(objects)
    }

    /// One batch of `count` walks.
    pub fn walks(&self, count: usize) -> Walks<'_> {
        Walks { chain: self, count }
    }
}

pub struct Walks<'a> {
    chain: &'a Chain,
    count: usize,
}

impl Workload for Walks<'_> {
    fn batch_count(&self) -> usize {
        1
    }

    /// Fails unless the last walk found the return addresses that the functions wrote down.
    fn run(&self, _: usize, unwinder: &mut dyn Unwinder) -> Result<Timing> {
        let link = |function| Link { function, return_address: 0 };
        // SAFETY: It is used only during this call, and benchmarks have threads of their own.
        let stack = unsafe { Stack::of_this_thread() }?;
        let (walks, elapsed) = (self.count, Duration::ZERO);
        let top = Top { link: link(enter_top), unwinder, stack, walks, depth: 0, elapsed };
        let mut links = Links { chain: self.chain.functions.map(link), top };
        // SAFETY: Each function uses its link and the next, and the last link begins a `Top`.
        unsafe { (links.chain[0].function)((&raw mut links).cast()) };

        let Links { chain, top } = links;
        let callees = chain[1..].iter().chain([&top.link]).rev();
        let truth: Vec<_> = callees.map(|link| link.return_address).collect();
        let (name, found) = (top.unwinder.name(), top.unwinder.addresses(top.depth));
        ensure!(found.ends_with(&truth), "{name} found {found:x?}, but the stack is {truth:x?}");
        Ok(Timing { elapsed: top.elapsed, frames: top.depth * walks })
    }
}
