// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind probe`.

mod attach;
mod features;
mod hits;

use std::collections::hash_map::{Entry, HashMap};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use runwind_client::Session;
use runwind_elf::TableCache;
use runwind_probe::{Kernel, Libraries, Spec};
use runwind_profile::text;

use crate::sink::Sink;
use crate::sites::open_program;
use crate::targets::{preload, TargetOptions, Targets};
use crate::terminal::say;
use crate::walk_options::WalkOptions;
use attach::Planned;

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
    /// Write FILE: hits as .jsonl or .data; counts by stack as .folded or .svg; or else text
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The kernel with its DWARF, if that is not in a usual place
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// The kernel's BTF, in place of /sys/kernel/btf/vmlinux
    #[arg(long, value_name = "FILE")]
    btf: Option<PathBuf>,
    #[command(flatten)]
    walk: WalkOptions,
    #[command(flatten)]
    targets: TargetOptions,
}

pub fn run(Args { specs, output, vmlinux, btf, walk, targets }: Args) -> Result<ExitCode> {
    let specs = specs.iter().map(|text| text.parse()).collect::<Result<Vec<Spec>, _>>()?;
    let targets = Targets::find(targets)?;
    let has_kernel = specs.iter().any(Spec::is_kernel);
    let kernel = has_kernel.then(|| Kernel::running(vmlinux, btf)).transpose()?;
    let planned = plan(&specs, &targets, kernel.as_ref())?;

    let collector = walk.open(Some(TableCache::for_user()))?;
    features::check(collector.session().info()?.features, &specs, &planned)?;
    let output = hits::create_output(output.as_deref(), &specs)?;
    planned.iter().for_each(|it| preload(&collector, it.path.as_deref()));
    targets.start(&collector, Session::watch)?;
    let (sites, warnings) = attach::attach(collector.session(), &specs, planned)?;
    // Each may name returns that are missed, so none is left out.
    warnings.iter().for_each(|warning| say!("runwind: warning: {warning}"));
    if !targets.is_command() {
        say!("runwind: probing {} site{}", sites.len(), if sites.len() == 1 { "" } else { "s" });
    }
    targets.run(collector, Session::watch, Sink::new(output, Some(hits::decoder(sites))))
}

/// What each spec comes to, in each object that it names.
fn plan(specs: &[Spec], targets: &Targets, kernel: Option<&Kernel>) -> Result<Vec<Planned>> {
    let mut libraries = Libraries::default();
    if specs.iter().any(|spec| !spec.is_kernel() && !spec.object.contains('/')) {
        targets.processes.iter().for_each(|process| libraries.add_process(process.pid));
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
                let (plan, file) = (program.plan(spec)?, Some(file.try_clone()?));
                planned.push(Planned { spec: index, path: Some(path), file, plan });
            }
            Ok(())
        };
        add().with_context(|| text::printable(spec.name.as_bytes()))?;
    }
    Ok(planned)
}
