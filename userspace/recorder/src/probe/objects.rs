// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The files that probes go into, and the way of a call through them by tail calls.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{ensure, Context, Result};
use runwind_core::arch::Architecture;
use runwind_elf::Elf;
use runwind_probe::{Ends, Followed, Plan, Program};
use runwind_profile::text;

use super::Planned;
use crate::Observer;

/// The most symbols of other objects that one call is followed through.
const MAX_IMPORTS: usize = 64;

pub(super) struct Objects {
    /// What the targets have loaded, or will.
    loaded: Vec<PathBuf>,
    /// Those of them that are for this machine, once they are needed.
    headers: Option<Vec<(PathBuf, Elf)>>,
    opened: HashMap<PathBuf, (Program, File)>,
}

/// The program, and the file that it was read from.
pub fn open_program(path: &Path, observer: &mut dyn Observer) -> Result<(Program, File)> {
    let (program, file) = read(path, |file| Program::open_with_debug_files(file, path))?;
    for warning in program.warnings() {
        observer.warn(&format!("{}: {warning}", text::path(path)));
    }
    Ok((program, file))
}

fn read(
    path: &Path,
    open: impl FnOnce(File) -> Result<Program, runwind_probe::Error>,
) -> Result<(Program, File)> {
    let opened = || -> Result<_> {
        let file = File::open(path)?;
        Ok((open(file.try_clone()?)?, file))
    };
    opened().with_context(|| format!("cannot read {}", text::path(path)))
}

impl Objects {
    pub fn new(loaded: Vec<PathBuf>) -> Self {
        Self { loaded, headers: None, opened: HashMap::new() }
    }

    pub fn with_debug_files(
        &mut self,
        path: &Path,
        observer: &mut dyn Observer,
    ) -> Result<&Program> {
        self.open(path, || open_program(path, observer))
    }

    pub fn without_debug_files(&mut self, path: &Path) -> Result<&Program> {
        self.open(path, || read(path, Program::open))
    }

    fn open(
        &mut self,
        path: &Path,
        read: impl FnOnce() -> Result<(Program, File)>,
    ) -> Result<&Program> {
        if !self.opened.contains_key(path) {
            self.opened.insert(path.to_owned(), read()?);
        }
        let (program, _) = &self.opened[path];
        ensure!(
            program.elf.architecture() == Architecture::NATIVE,
            "its code is for {}, which cannot be probed here; `runwind sites` lists its sites",
            program.elf.machine_name()
        );
        Ok(program)
    }

    /// The loaded objects of which `test` holds.
    fn find(&mut self, test: impl Fn(&Elf) -> bool) -> Vec<PathBuf> {
        let open = |path: &PathBuf| {
            Some((path.clone(), Elf::open(File::open(path.is_file().then_some(path)?).ok()?).ok()?))
        };
        let native = || {
            self.loaded
                .iter()
                .filter_map(open)
                .filter(|(_, elf)| elf.architecture() == Architecture::NATIVE)
                .collect()
        };
        let headers = self.headers.get_or_insert_with(native);
        headers.iter().filter(|(_, elf)| test(elf)).map(|(path, _)| path.clone()).collect()
    }

    /// The dynamic linker's own `mmap` is no part of the program.
    pub fn allocators(&mut self) -> Vec<PathBuf> {
        self.find(|elf| {
            Program::has_allocator(elf) && (!elf.is_dynamic_linker() || elf.may_export(b"malloc"))
        })
    }

    /// `plan`, which is of the opened object at `path`, after the ends of the calls that it follows.
    pub fn with_ends(
        &mut self,
        spec: Option<usize>,
        path: PathBuf,
        plan: Plan,
    ) -> Result<Vec<Planned>> {
        let (mut all, mut open_ended) = (Vec::new(), Vec::new());
        for followed in &plan.followed {
            let found = self.follow(followed, &path)?;
            if found.iter().any(|(_, ends)| ends.is_open) {
                open_ended.push(followed.start);
                let probes = self.opened[&path].0.ends_in_callers(followed)?;
                all.push((path.clone(), Ends { probes, ..Ends::default() }));
            }
            all.extend(found);
        }
        let mut by_object = HashMap::<PathBuf, (Plan, Vec<_>)>::new();
        for (path, Ends { probes, code, .. }) in all {
            let (plan, followed_code) = by_object.entry(path).or_default();
            plan.probes.extend(probes);
            followed_code.extend(code);
        }
        let ends =
            by_object.into_iter().map(|(path, (plan, code))| (path, plan, Vec::new(), Some(code)));
        let planned = ends.chain([(path, plan, open_ended, None)]).map(
            |(path, plan, open_ended, followed_code)| {
                let file = self.opened[&path].1.try_clone()?;
                Ok(Planned { spec, file: Some((path, file)), plan, open_ended, followed_code })
            },
        );
        planned.collect()
    }

    /// The dynamic linker may bind a symbol to any object that exports it, so all count.
    fn follow(&mut self, followed: &Followed, home: &Path) -> Result<Vec<(PathBuf, Ends)>> {
        let mut found = vec![(home.to_owned(), self.opened[home].0.ends(followed)?)];
        let (mut seen, mut next) = (BTreeSet::new(), 0);
        while let Some((_, ends)) = found.get_mut(next) {
            for symbol in std::mem::take(&mut ends.imports) {
                if !seen.insert(symbol.clone()) {
                    continue;
                }
                let before = found.len();
                let exporters = if seen.len() > MAX_IMPORTS {
                    Vec::new()
                } else {
                    self.find(|elf| elf.may_export(&symbol))
                };
                for path in exporters {
                    let ends =
                        self.without_debug_files(&path)?.ends_of_import(followed, &symbol)?;
                    found.extend(ends.map(|ends| (path, ends)));
                }
                found[next].1.is_open |= found.len() == before;
            }
            next += 1;
        }
        Ok(found)
    }
}
