// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel's code that comes and goes, and when each piece of it was there.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::bpf::BpfPrograms;
use super::kallsyms::{kernel_build_id, Kallsyms, KernelFunction};
use super::modules::{self, Module};
use super::POLL_INTERVAL;
use crate::clock;

/// Code is allocated in whole pages, of this size at least.
const PAGE_SIZE: u64 = 4096;
/// The most regions that are kept after they went, for the samples that wait to be named.
const MOST_REMEMBERED: usize = 1024;

/// A function of a module, a BPF program or a trampoline.
#[derive(Debug, PartialEq, Eq)]
pub struct LoadedFunction {
    /// Its symbol.
    pub name: Vec<u8>,
    /// `[MODULE]` or `[bpf]`.
    pub object: Vec<u8>,
    /// The build ID that the module had at the time.
    pub build_id: Option<Vec<u8>>,
    /// Its addresses.
    pub code: Range<u64>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    Module(Module),
    Bpf(u32),
    /// What only kallsyms lists, such as trampolines, at one reading.
    Other,
}

struct Region {
    owner: Owner,
    /// From the last poll before it came to the first after it went.
    possible: RangeInclusive<u64>,
    /// From the first poll that saw it to the last.
    certain: RangeInclusive<u64>,
    /// The code of each function, for a BPF program.
    extents: Vec<Range<u64>>,
    /// By address. `None` until kallsyms has been read while the region was there.
    functions: Option<Vec<Arc<LoadedFunction>>>,
}

impl Region {
    fn function_at(&self, address: u64) -> Option<&Arc<LoadedFunction>> {
        let functions = self.functions.as_ref()?;
        let begun = functions.partition_point(|function| function.code.start <= address);
        functions[..begun].last().filter(|function| address < function.code.end)
    }

    fn may_hold_unread(&self, address: u64) -> bool {
        let is_elsewhere = matches!(self.owner, Owner::Bpf(_))
            && !self.extents.iter().any(|code| code.contains(&address));
        self.functions.is_none() && !is_elsewhere
    }
}

#[derive(Default)]
pub(super) struct Timeline {
    root: PathBuf,
    bpf: Option<Box<dyn BpfPrograms>>,
    /// The modules at the last poll.
    modules: FxHashSet<Module>,
    present: Vec<Region>,
    gone: Vec<Region>,
    polled_at: u64,
    read_at: u64,
    /// For how long a poll counts as current.
    pub(super) tolerance: Duration,
}

impl Timeline {
    pub(super) fn new(root: PathBuf, bpf: Option<Box<dyn BpfPrograms>>) -> Self {
        Self { root, bpf, ..Self::default() }
    }

    /// Notes what has come and gone. That is quick, unlike reading kallsyms.
    pub(super) fn poll(&mut self) {
        let started = clock::now();
        self.modules = modules::list(&self.root);
        let modules = self.modules.iter().cloned().map(Owner::Module);
        let programs = self.bpf.iter().flat_map(|bpf| bpf.ids()).map(Owner::Bpf);
        let mut listed: FxHashSet<_> = modules.chain(programs).collect();
        let (ended, known) = (clock::now(), self.gone.len());
        for mut region in std::mem::take(&mut self.present) {
            if region.owner == Owner::Other {
                self.present.push(region);
            } else if listed.remove(&region.owner) {
                region.certain = *region.certain.start()..=started;
                self.present.push(region);
            } else {
                self.retire(region, ended);
            }
        }
        for owner in listed {
            let is_same_load = |earlier: &&Region| match (&owner, &earlier.owner) {
                (Owner::Module(now), Owner::Module(then)) => now.completes(then),
                _ => false,
            };
            let earlier = self.gone[known..].iter().find(is_same_load);
            let since = earlier.map_or(self.polled_at, |earlier| *earlier.possible.start());
            let extents = match (&owner, &self.bpf) {
                (Owner::Bpf(id), Some(bpf)) => bpf.code(*id),
                _ => Vec::new(),
            };
            let (possible, certain) = (since..=u64::MAX, ended..=started);
            self.present.push(Region { owner, possible, certain, extents, functions: None });
        }
        self.gone.retain(|region| region.functions.is_some());
        self.gone.drain(..self.gone.len().saturating_sub(MOST_REMEMBERED));
        self.polled_at = started;
    }

    fn retire(&mut self, region: Region, by: u64) {
        self.gone.push(Region { possible: *region.possible.start()..=by, ..region });
    }

    /// Whether something has come since the first poll, and its symbols are yet to be read.
    pub(super) fn has_unread_symbols(&self) -> bool {
        self.present.iter().any(|region| region.functions.is_none() && *region.possible.start() > 0)
    }

    /// Reads kallsyms, takes the functions of all that has none yet, and returns the lines of the
    /// kernel's image. Those come first, and take nearly all of the time.
    pub(super) fn read(&mut self) -> Vec<u8> {
        let Ok(file) = File::open(self.root.join("proc/kallsyms")) else { return Vec::new() };
        self.poll();
        let (earlier, mut file, mut image) =
            (self.modules.clone(), BufReader::new(file), Vec::new());
        // Only the lines of what is loaded have a tab.
        while let Ok(chunk @ [_, ..]) = file.fill_buf() {
            let tab = memchr::memchr(b'\t', chunk);
            let length = tab.unwrap_or(chunk.len());
            image.extend_from_slice(&chunk[..length]);
            file.consume(length);
            if tab.is_some() {
                break;
            }
            if clock::now() - self.polled_at > POLL_INTERVAL.as_nanos() as u64 {
                self.poll();
            }
        }
        let whole_lines = memchr::memrchr(b'\n', &image).map_or(0, |last| last + 1);
        let mut loaded = image.split_off(whole_lines);
        self.poll();
        let (modules, started) = (self.modules.clone(), self.polled_at);
        let is_whole = file.read_to_end(&mut loaded).is_ok();
        self.poll();
        // The kernel lists symbols by their number, so it skips some if a module goes meanwhile.
        if is_whole && self.modules == modules {
            self.take_functions(&Kallsyms::parse(loaded), &earlier, started);
        }
        image
    }

    /// `symbols` were read from `started` on. The modules in `earlier` had long been there by then.
    fn take_functions(&mut self, symbols: &Kallsyms, earlier: &FxHashSet<Module>, started: u64) {
        let mut by_object = loaded_functions(symbols);
        let build_ids: FxHashMap<_, _> =
            by_object.keys().map(|&object| (object, kernel_build_id(&self.root, object))).collect();
        let own = |KernelFunction { name, object, code }| {
            let build_id = build_ids.get(object).cloned().flatten();
            let (name, object) = (name.to_vec(), object.to_vec());
            Arc::new(LoadedFunction { name, object, build_id, code })
        };
        for region in &mut self.present {
            let functions = match &region.owner {
                Owner::Module(module) => match by_object.remove(&module.object[..]) {
                    Some(functions) => functions,
                    None if earlier.contains(module) => Vec::new(),
                    None => continue,
                },
                Owner::Bpf(_) if *region.possible.start() < started => {
                    sized_functions(symbols, &region.extents)
                }
                Owner::Bpf(_) | Owner::Other => continue,
            };
            region.functions.get_or_insert_with(|| functions.into_iter().map(own).collect());
        }

        let mut others: Vec<_> = by_object.into_values().flatten().collect();
        // The rest is of programs without a size, and of modules that have just gone.
        others.retain(|function| {
            (is_generated(function) || earlier.is_empty())
                && !function.name.starts_with(b"bpf_prog_")
        });
        others.sort_by_key(|function| function.code.start);
        if let Some(index) = self.present.iter().position(|region| region.owner == Owner::Other) {
            let outdated = self.present.swap_remove(index);
            self.retire(outdated, self.polled_at);
        }
        self.present.push(Region {
            owner: Owner::Other,
            possible: self.read_at..=u64::MAX,
            certain: started..=started,
            extents: Vec::new(),
            functions: Some(others.into_iter().map(own).collect()),
        });
        self.read_at = started;
    }

    /// The function that was at `address` at `time`. Around the time at which one replaced
    /// another, neither is.
    pub(super) fn function_at(&mut self, address: u64, time: u64) -> Option<Arc<LoadedFunction>> {
        if time > self.polled_at + self.tolerance.as_nanos() as u64 {
            self.poll();
        }
        let is_unread =
            |region: &Region| region.possible.contains(&time) && region.may_hold_unread(address);
        let mut found = self.known_at(address, time);
        if !matches!(found, Some((_, true))) && self.present.iter().any(is_unread) {
            self.read();
            found = self.known_at(address, time);
        }
        found.map(|(function, _)| function)
    }

    /// The function, and whether it was certainly there.
    fn known_at(&self, address: u64, time: u64) -> Option<(Arc<LoadedFunction>, bool)> {
        let regions =
            self.present.iter().chain(&self.gone).filter(|region| region.possible.contains(&time));
        let candidates: Vec<_> =
            regions.filter_map(|region| Some((region.function_at(address)?, region))).collect();
        if let Some((function, _)) =
            candidates.iter().find(|(_, region)| region.certain.contains(&time))
        {
            return Some((Arc::clone(function), true));
        }
        let (&(first, _), others) = candidates.split_first()?;
        others.iter().all(|(other, _)| *other == first).then(|| (first.clone(), false))
    }
}

/// The functions of each object. Each is listed once, in order.
fn loaded_functions(symbols: &Kallsyms) -> FxHashMap<&[u8], Vec<KernelFunction<'_>>> {
    let mut starts: Vec<_> = symbols.functions().map(|function| function.code.start).collect();
    starts.dedup();
    let mut by_object = FxHashMap::<_, Vec<_>>::default();
    for mut function in starts.into_iter().filter_map(|start| symbols.function_at(start)) {
        // Nothing says where the last function of an allocation ends. Other code can begin on
        // the next page, and be gone again before it is ever listed.
        let next = symbols.function_at(function.code.end);
        let is_followed = next.is_some_and(|next| {
            next.object == function.object && next.code.start == function.code.end
        });
        if !is_followed || is_generated(&function) {
            function.code.end =
                function.code.end.min((function.code.start | (PAGE_SIZE - 1)).saturating_add(1));
        }
        by_object.entry(function.object).or_default().push(function);
    }
    by_object
}

/// Whether the kernel generated `function`, in an allocation of its own.
fn is_generated(function: &KernelFunction) -> bool {
    function.object == b"[bpf]" || function.object.starts_with(b"[__builtin__")
}

fn sized_functions<'a>(symbols: &'a Kallsyms, extents: &[Range<u64>]) -> Vec<KernelFunction<'a>> {
    let named = |code: &Range<u64>| {
        let function =
            symbols.function_at(code.start).filter(|function| function.code.start == code.start)?;
        Some(KernelFunction { code: code.clone(), ..function })
    };
    let mut functions: Vec<_> = extents.iter().filter_map(named).collect();
    functions.sort_by_key(|function| function.code.start);
    functions
}
