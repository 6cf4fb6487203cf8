// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From specs to attached probes.

mod attach;
mod features;
mod hits;

use std::collections::hash_map::{Entry, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{ensure, Context, Result};
use runwind_client::Session;
use runwind_core::arch::Architecture;
use runwind_probe::{Kernel, Libraries, Plan, Program, Spec};
use runwind_profile::{text, Description};

use crate::{Observer, Targets};
pub use hits::Hits;

/// The probes of one spec in one object.
struct Planned {
    /// The index of the spec.
    spec: usize,
    /// The object, unless it is the kernel.
    file: Option<(PathBuf, File)>,
    plan: Plan,
}

/// Specs, and what each comes to in each object that it names.
pub struct Probes {
    specs: Vec<Spec>,
    planned: Vec<Planned>,
}

impl Probes {
    /// Finds the objects, and the sites in them. `kernel` is needed if a spec names it.
    pub fn plan(
        specs: Vec<Spec>,
        targets: &Targets,
        kernel: Option<&Kernel>,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let mut libraries = Libraries::default();
        let running =
            if specs.iter().all(Spec::is_kernel) { Vec::new() } else { targets.running() };
        for &pid in &running {
            libraries.add_process(pid);
        }
        if specs.iter().any(|spec| !spec.is_kernel() && !spec.object.contains('/')) {
            if let Some(program) = targets.program() {
                libraries.add_program(&program);
            }
        }
        let (mut planned, mut opened) = (Vec::new(), HashMap::new());
        for (index, spec) in specs.iter().enumerate() {
            let mut add = || -> Result<()> {
                if let Some(kernel) = kernel.filter(|_| spec.is_kernel()) {
                    planned.push(Planned { spec: index, file: None, plan: kernel.plan(spec)? });
                    return Ok(());
                }
                for path in libraries.find(&spec.object)? {
                    let (program, file) = match opened.entry(path.clone()) {
                        Entry::Occupied(known) => known.into_mut(),
                        Entry::Vacant(new) => new.insert(open_program(&path, observer)?),
                    };
                    ensure!(
                        program.elf.architecture() == Architecture::NATIVE,
                        "its code is for {}, which cannot be probed here; `runwind sites` lists its sites",
                        program.elf.machine_name()
                    );
                    let (mut plan, file) = (program.plan(spec)?, file.try_clone()?);
                    if !running.is_empty() && !libraries.is_used(&path) {
                        let name = text::path(&path);
                        plan.warnings.push(format!(
                            "no target has loaded {name}, so it has no hits until one does"
                        ));
                    }
                    planned.push(Planned { spec: index, file: Some((path, file)), plan });
                }
                Ok(())
            };
            add().with_context(|| name_of(spec))?;
        }
        // Each warning may name calls that are missed, so none is left out.
        for Planned { spec, plan, .. } in &planned {
            for warning in &plan.warnings {
                observer.warn(&format!("{}: {warning}", name_of(&specs[*spec])));
            }
        }
        Ok(Self { specs, planned })
    }

    /// Fails unless the module can do all that they ask.
    pub fn check(&self, session: &Session) -> Result<()> {
        features::check(session.info()?.features, &self.specs, &self.planned)
    }

    /// The path of each object. The kernel has none.
    pub fn programs(&self) -> Vec<Option<PathBuf>> {
        self.planned.iter().map(|planned| Some(planned.file.as_ref()?.0.clone())).collect()
    }

    /// Describes a run that begins now, in which each spec is an event.
    pub fn description(&self) -> Description {
        Description::of_probes(self.specs.iter().map(|spec| spec.name.clone()).collect())
    }
}

fn name_of(spec: &Spec) -> String {
    text::printable(spec.name.as_bytes())
}

/// The program, and the file that it was read from.
pub fn open_program(path: &Path, observer: &mut dyn Observer) -> Result<(Program, File)> {
    let open = || -> Result<_> {
        let file = File::open(path)?;
        Ok((Program::open_with_debug_files(file.try_clone()?, path)?, file))
    };
    let name = text::path(path);
    let (program, file) = open().with_context(|| format!("cannot read {name}"))?;
    for warning in program.warnings() {
        observer.warn(&format!("{name}: {warning}"));
    }
    Ok((program, file))
}
