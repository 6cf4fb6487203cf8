// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From specs to attached probes.

mod attach;
mod features;
mod hits;

use std::collections::hash_map::{Entry, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use runwind_client::Session;
use runwind_probe::{Kernel, Libraries, Plan, Program, Spec};
use runwind_profile::{text, Description};

use crate::{Observer, Targets};
pub use hits::Hits;

const SEE_WARNING: &str = "see the warning above";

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
                    features::check_architecture(&program.elf)?;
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
        self.planned
            .iter()
            .map(|planned| planned.file.as_ref().map(|(path, _)| path.clone()))
            .collect()
    }

    /// Describes a run that begins now, in which each spec is an event.
    pub fn description(&self) -> Description {
        Description::of_probes(self.specs.iter().map(|spec| spec.name.clone()).collect())
    }

    /// Attaches them, and warns of each that the kernel refuses.
    pub fn attach(self, session: &Session, observer: &mut dyn Observer) -> Result<Hits> {
        let mut remarks =
            Vec::from_iter((0..self.specs.len()).map(|spec| self.remark_on_none(spec)));
        let (sites, refusals) = attach::attach(session, &self.specs, self.planned)?;
        for (spec, refusal) in refusals {
            observer.warn(&format!("{}: {refusal}", name_of(&self.specs[spec])));
            remarks[spec] = SEE_WARNING;
        }
        Ok(Hits::new(sites, remarks))
    }

    /// What it means for a spec to have no hits.
    fn remark_on_none(&self, spec: usize) -> &'static str {
        let plans = || self.planned.iter().filter(|own| own.spec == spec).map(|own| &own.plan);
        if plans().any(|plan| !plan.warnings.is_empty()) {
            SEE_WARNING
        } else if plans().any(|plan| plan.may_miss_inlined) {
            "never reached; calls that were inlined are not seen here"
        } else {
            "never reached"
        }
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
