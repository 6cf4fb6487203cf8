// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind probe`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use runwind_client::Session;
use runwind_elf::TableCache;
use runwind_probe::{Kernel, Spec};
use runwind_profile::{is_standard_output, text, Format, Output, STANDARD_STREAM};
use runwind_recorder::{Probes, Sink};

use crate::console::Console;
use crate::destination::{format_parser, Destination};
use crate::output_options::NativeOption;
use crate::progress::Progress;
use crate::target_options::TargetOptions;
use crate::terminal::{say, QuietOption};
use crate::walk_options::WalkOptions;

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
    native: NativeOption,
    #[command(flatten)]
    walk: WalkOptions,
    #[command(flatten)]
    quiet: QuietOption,
    #[command(flatten)]
    targets: TargetOptions,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Args { specs, output, format, vmlinux, btf, native, walk, quiet, targets } = args;
    quiet.apply();
    let specs = specs.iter().map(|text| text.parse()).collect::<Result<Vec<Spec>, _>>()?;
    let path = output.as_deref().unwrap_or(Path::new(STANDARD_STREAM));
    let Destination { path, format } = Destination::choose(path, format, Some(Format::Text))?;
    let mut targets = targets.find()?;
    // Only the hits that are printed unasked are meant to be read among the command's own lines.
    if is_standard_output(&path) && (output.is_some() || format != Format::Text) {
        targets.reserve_standard_output();
    }
    let has_kernel = specs.iter().any(Spec::is_kernel);
    let kernel = has_kernel.then(|| Kernel::running(vmlinux, btf)).transpose()?;
    let mut console = Console::default();
    let probes = Probes::plan(specs, &targets, kernel.as_ref(), &mut console)?;

    let collector = walk.open(Some(TableCache::for_user()))?;
    probes.check(collector.session())?;
    let output = Output::with_format(&path, format)?.with_detail(native.detail());
    Progress::preload(&collector, probes.programs());
    Progress::preload(&collector, targets.programs());
    targets.preload_libraries(&collector);
    let output = output.described(probes.description().with_target(&targets.text()));
    targets.start(collector.session(), Session::watch, &mut console)?;
    let hits = probes.attach(collector.session(), &mut console)?;
    if !targets.is_command() {
        say!("runwind: probing {}", text::counted(hits.site_count() as u64, "site"));
    }
    console.run(&targets, collector, Session::watch, Sink::new(output, None, Some(hits)))
}
