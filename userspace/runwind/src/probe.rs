// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind probe`.

mod attach;
mod features;
mod hits;

use std::collections::hash_map::{Entry, HashMap};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use runwind_client::Session;
use runwind_elf::TableCache;
use runwind_probe::{Kernel, Libraries, Spec};
use runwind_profile::{is_standard_output, text, Format, Output, STANDARD_STREAM};

use crate::destination::{format_parser, Destination};
use crate::sink::Sink;
use crate::sites::open_program;
use crate::targets::{preload, TargetOptions, Targets};
use crate::terminal::{say, QuietOption};
use crate::walk_options::WalkOptions;
use attach::Planned;

const SEE_WARNING: &str = "see the warning above";

const EXAMPLES: &str = "\
SPEC is OBJECT:FUNCTION:SITE [ARG...]
  OBJECT    a path, the name of a library or a program, or kernel
  FUNCTION  a name or a glob, mangled or not
  SITE      entry, return, an offset such as +0x1c, or a glob of offsets such as +*
  ARG       [NAME=]SOURCE[:TYPE][@user]
  SOURCE    a variable (job->name, v.a[2]), $retval, $params, $vars, $arg1, %REGISTER, @SYMBOL,
            +8(SOURCE) or +u8(SOURCE)
  TYPE      u8 to u64, s8 to s64, x8 to x64, string, ustring, or bWIDTH@SHIFT/CONTAINER

Examples:
  runwind probe -e 'libc:malloc:entry size=$arg1:u64' -- ls
  runwind probe -e './server:parse_*:return $retval' -o returns.jsonl -p 1234
  runwind probe -e 'kernel:do_sys_openat2:entry path=filename:string@user' -a";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A probe; give this once for each
    #[arg(short = 'e', long = "event", value_name = "SPEC", required = true)]
    specs: Vec<String>,
    /// Write FILE: hits as .jsonl or .data; counts by stack as .folded or .svg; text as .txt, .log or
    /// without an extension. - is the standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write this format whatever the extension
    #[arg(long, value_parser = format_parser())]
    format: Option<Format>,
    /// The kernel with its DWARF, if that is not in a usual place
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// The kernel's BTF, in place of /sys/kernel/btf/vmlinux
    #[arg(long, value_name = "FILE")]
    btf: Option<PathBuf>,
    #[command(flatten)]
    walk: WalkOptions,
    #[command(flatten)]
    quiet: QuietOption,
    #[command(flatten)]
    targets: TargetOptions,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Args { specs, output, format, vmlinux, btf, walk, quiet, targets } = args;
    quiet.apply();
    let specs = specs.iter().map(|text| text.parse()).collect::<Result<Vec<Spec>, _>>()?;
    let path = output.as_deref().unwrap_or(Path::new(STANDARD_STREAM));
    let Destination { path, format } = Destination::choose(path, format, Some(Format::Text))?;
    let mut targets = Targets::find(targets)?;
    // Only the hits that are printed unasked are meant to be read among the command's own lines.
    if is_standard_output(&path) && (output.is_some() || format != Format::Text) {
        targets.reserve_standard_output();
    }
    let has_kernel = specs.iter().any(Spec::is_kernel);
    let kernel = has_kernel.then(|| Kernel::running(vmlinux, btf)).transpose()?;
    let planned = plan(&specs, &targets, kernel.as_ref())?;
    for Planned { spec, plan, .. } in &planned {
        plan.warnings.iter().for_each(|warning| warn(&specs[*spec], warning));
    }

    let collector = walk.open(Some(TableCache::for_user()))?;
    features::check(collector.session().info()?.features, &specs, &planned)?;
    let output = Output::with_format(&path, format)?;
    planned.iter().for_each(|object| preload(&collector, object.path.as_deref()));
    targets.preload(&collector);
    let output = output.described(hits::description(&specs));
    targets.start(&collector, Session::watch)?;
    let mut remarks = remarks_on_none(&specs, &planned);
    let (sites, refusals) = attach::attach(collector.session(), &specs, planned)?;
    for (spec, refusal) in refusals {
        warn(&specs[spec], &refusal);
        remarks[spec] = SEE_WARNING;
    }
    if !targets.is_command() {
        say!("runwind: probing {} site{}", sites.len(), if sites.len() == 1 { "" } else { "s" });
    }
    let sink = Sink::new(output, Some(hits::decoder(sites))).with_remarks_on_none(remarks);
    targets.run(collector, Session::watch, sink)
}

/// Each warning may name calls that are missed, so none is left out.
fn warn(spec: &Spec, warning: &str) {
    say!("runwind: warning: {}: {warning}", text::printable(spec.name.as_bytes()));
}

/// What it means for each spec to have no hits.
fn remarks_on_none(specs: &[Spec], planned: &[Planned]) -> Vec<&'static str> {
    let remark = |spec| {
        let plans = || planned.iter().filter(|own| own.spec == spec).map(|own| &own.plan);
        if plans().any(|plan| !plan.warnings.is_empty()) {
            SEE_WARNING
        } else if plans().any(|plan| plan.may_miss_inlined) {
            "never reached; calls that were inlined are not seen here"
        } else {
            "never reached"
        }
    };
    (0..specs.len()).map(remark).collect()
}

/// What each spec comes to, in each object that it names.
fn plan(specs: &[Spec], targets: &Targets, kernel: Option<&Kernel>) -> Result<Vec<Planned>> {
    let mut libraries = Libraries::default();
    let running = if specs.iter().all(Spec::is_kernel) { Vec::new() } else { targets.running() };
    running.iter().for_each(|&pid| libraries.add_process(pid));
    if specs.iter().any(|spec| !spec.is_kernel() && !spec.object.contains('/')) {
        targets.program().inspect(|program| libraries.add_program(program));
    }
    let (mut planned, mut opened) = (Vec::new(), HashMap::new());
    for (index, spec) in specs.iter().enumerate() {
        let mut add = || -> Result<()> {
            if let Some(kernel) = kernel.filter(|_| spec.is_kernel()) {
                planned.push(Planned {
                    spec: index,
                    path: None,
                    file: None,
                    plan: kernel.plan(spec)?,
                });
                return Ok(());
            }
            for path in libraries.find(&spec.object)? {
                let (program, file) = match opened.entry(path.clone()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(open_program(&path)?),
                };
                features::check_machine(program.machine())?;
                let (mut plan, file) = (program.plan(spec)?, Some(file.try_clone()?));
                if !running.is_empty() && !libraries.is_used(&path) {
                    let name = text::path(&path);
                    plan.warnings.push(format!(
                        "no target has loaded {name}, so it has no hits until one does"
                    ));
                }
                planned.push(Planned { spec: index, path: Some(path), file, plan });
            }
            Ok(())
        };
        add().with_context(|| text::printable(spec.name.as_bytes()))?;
    }
    Ok(planned)
}
