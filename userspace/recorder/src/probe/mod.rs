// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From specs to attached probes.

mod attach;
mod bpf_filters;
mod callers;
mod calls;
mod features;
mod heap;
mod hits;
mod objects;

use std::fmt;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{bail, ensure, Context, Result};
use runwind_client::Session;
use runwind_probe::spec::Site;
use runwind_probe::{distinct_files, Kernel, Libraries, Plan, Spec, Tracefs};
use runwind_profile::{text, Description};

use crate::{Observer, Targets};
pub use hits::Hits;
pub use objects::open_program;
use objects::Objects;

/// The probes of one spec in one object.
#[derive(Default)]
struct Planned {
    /// The index of the spec. Those of the heap have none.
    spec: Option<usize>,
    /// The object, unless it is the kernel.
    file: Option<(PathBuf, File)>,
    plan: Plan,
    /// The indices of the entries whose calls may end where no probe is.
    open_ended: Vec<usize>,
    /// If its probes are the ends of calls: the code that those run, by offsets in the file.
    followed_code: Option<Vec<Range<u64>>>,
}

/// Specs, and what each comes to in each object that it names.
pub struct Probes {
    specs: Vec<Spec>,
    planned: Vec<Planned>,
    /// The name of the argument that hits weigh.
    weight: Option<String>,
}

/// The context of an error in a spec. It displays as the spec's name.
#[derive(Debug)]
pub struct InSpec {
    name: String,
    /// Two lines that point at the mistake.
    pub pointer: Option<String>,
}

impl fmt::Display for InSpec {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)
    }
}

impl Probes {
    /// Finds the objects, and the sites in them. `kernel` is needed if a spec names its functions.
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
        let needs_libraries = |spec: &Spec| !spec.object.contains('/') || spec.usage.is_timed;
        if specs.iter().any(|spec| !spec.is_kernel() && needs_libraries(spec)) {
            if let Some(program) = targets.program() {
                libraries.add_program(&program);
            }
        }
        let (mut planned, mut objects) = (Vec::new(), Objects::new(libraries.paths()));
        let tracefs = once_cell::unsync::OnceCell::new();
        for (index, spec) in specs.iter().enumerate() {
            let mut add = || -> Result<()> {
                if spec.is_kernel() {
                    let plan = match kernel.filter(|_| spec.site != Site::Tracepoint) {
                        Some(kernel) => kernel.plan(spec)?,
                        None => tracefs.get_or_try_init(Tracefs::open)?.plan(spec)?,
                    };
                    planned.push(Planned { spec: Some(index), plan, ..Planned::default() });
                    return Ok(());
                }
                for path in libraries.find(&spec.object)? {
                    let mut plan = objects.with_debug_files(&path, observer)?.plan(spec)?;
                    if !running.is_empty() && !libraries.is_used(&path) {
                        let name = text::path(&path);
                        plan.warnings.push(format!(
                            "no target has loaded {name}, so it has no hits until one does"
                        ));
                    }
                    planned.extend(objects.with_ends(Some(index), path, plan)?);
                }
                Ok(())
            };
            add().map_err(|error| {
                let position = error
                    .downcast_ref::<runwind_probe::Error>()
                    .and_then(|error| error.position_in(spec));
                error.context(InSpec {
                    name: name_of(spec),
                    pointer: position.map(|at| text::pointing_at(&spec.text, at)),
                })
            })?;
        }
        let probes = Self { specs, planned, weight: None };
        // Each warning may name calls that are missed, so none is left out.
        for planned in &probes.planned {
            for warning in &planned.plan.warnings {
                observer.warn(&format!("{}: {warning}", probes.name_of(planned)));
            }
        }
        Ok(probes)
    }

    /// Finds the allocators that the targets have, or are likely to get.
    pub(crate) fn plan_heap(
        period: u64,
        targets: &Targets,
        observer: &mut dyn Observer,
    ) -> Result<Self> {
        let mut libraries = Libraries::default();
        targets.all_running().into_iter().for_each(|pid| libraries.add_process(pid));
        targets.program().inspect(|program| libraries.add_program(program));
        let is_attached = !targets.processes.is_empty();
        // A command may start programs that use these, though it does not itself.
        let usual =
            ["libc", "libstdc++", "libjemalloc", &format!("ld-musl-{}", std::env::consts::ARCH)];
        let usual =
            usual.iter().filter(|_| !is_attached).flat_map(|name| Libraries::default().find(name));
        let (own, mut planned) = (libraries.paths(), Vec::new());
        let mut objects = Objects::new(distinct_files(own.iter().cloned().chain(usual.flatten())));
        for path in objects.allocators() {
            let plan = objects
                .without_debug_files(&path)
                .and_then(|program| Ok(program.plan_heap(period)?));
            planned.extend(objects.with_ends(
                None,
                path.clone(),
                plan.with_context(|| text::path(&path))?,
            )?);
        }
        let is_own =
            |planned: &Planned| planned.file.as_ref().is_some_and(|(path, _)| own.contains(path));
        if !own.is_empty()
            && !planned.iter().any(|planned| is_own(planned) && !planned.plan.probes.is_empty())
        {
            let problem = "the target has no symbol of malloc, operator new or mmap: it is stripped, or has an allocator of its own";
            ensure!(!is_attached, problem);
            observer.warn(problem);
        }
        Ok(Self { specs: Vec::new(), planned, weight: None })
    }

    /// Has each hit weigh its argument `name`, which every spec has.
    pub fn weigh_by(&mut self, name: &str) -> Result<()> {
        for planned in &self.planned {
            let mut arguments = planned.plan.probes.iter().flat_map(|probe| &probe.arguments);
            if arguments.any(|argument| argument.name == name && argument.is_never_integer()) {
                bail!(
                    "{}: --weight takes an integer, and {} is none",
                    self.name_of(planned),
                    text::printable(name.as_bytes())
                );
            }
        }
        self.weight = Some(name.to_owned());
        Ok(())
    }

    /// Fails unless the module can do all that they ask.
    pub fn check(&self, session: &Session) -> Result<()> {
        features::check(session.info()?.features, &self.specs, &self.planned)
    }

    /// The path of each object that a spec names. The kernel has none.
    pub fn programs(&self) -> Vec<Option<PathBuf>> {
        let named = self.planned.iter().filter(|planned| planned.followed_code.is_none());
        named.map(|planned| Some(planned.file.as_ref()?.0.clone())).collect()
    }

    /// Describes a run that begins now, in which each spec is an event.
    pub fn description(&self) -> Description {
        let names = self.specs.iter().map(|spec| spec.name.clone()).collect();
        match &self.weight {
            Some(name) => Description::of_argument(names, name),
            None if self.specs.iter().any(|spec| spec.usage.is_timed) => {
                Description::of_latency(names)
            }
            None => Description::of_probes(names),
        }
    }

    fn name_of(&self, planned: &Planned) -> String {
        planned.spec.map_or("heap".to_owned(), |spec| name_of(&self.specs[spec]))
    }
}

fn name_of(spec: &Spec) -> String {
    text::printable(spec.name.as_bytes())
}
