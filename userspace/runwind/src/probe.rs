// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind probe`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use runwind_client::Session;
use runwind_elf::TableCache;
use runwind_probe::spec::{Site, Usage};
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
SPEC is OBJECT:FUNCTION:SITE [ARG...] [if CONDITION]
     or tracepoint:GROUP:NAME [ARG...] [if CONDITION]
     or usdt:OBJECT:PROVIDER:NAME [ARG...] [if CONDITION]
  OBJECT    a path, the name of a library or a program, or kernel
  FUNCTION  a name or a glob, mangled or not
  SITE      entry, return, an offset such as +0x1c, or a glob of offsets such as +*
  ARG       [NAME=]SOURCE[:TYPE][@user]
  SOURCE    a variable (job->name, v.a[2]), $retval, $params, $vars, $arg1, %REGISTER, @SYMBOL,
            +8(SOURCE) or +u8(SOURCE)
  TYPE      u8 to u64, s8 to s64, x8 to x64, string, ustring, or bWIDTH@SHIFT/CONTAINER
  CONDITION ARGs, numbers and \"strings\", with == != < <= > >= ^= & ! && || and brackets

Examples:
  runwind probe -e 'libc:malloc:entry size=$arg1:u64' -- ls
  runwind probe -e './server:parse_*:return $retval' -o returns.jsonl -p 1234
  runwind probe -e 'kernel:do_sys_openat2:entry path=filename:string@user' -a
  runwind probe -e 'tracepoint:syscalls:sys_enter_openat path=filename:ustring' -- make
  runwind probe -e 'libc:malloc:entry size=$arg1:u64 if size > 4096' --weight size -o big.svg -p 1234
  runwind probe --latency -e './server:handle:entry request->path' -p 1234";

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
    /// Have each hit weigh this argument, so that a profile is of its sum. It is the NAME of one, or an ARG
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    weight: Option<String>,
    /// Time each call from its entry to its return, and show a histogram and the slowest calls
    #[arg(long, conflicts_with = "weight")]
    latency: bool,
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
    let Args { specs, output, format, weight, latency, vmlinux, btf, native, walk, quiet, targets } =
        args;
    quiet.apply();
    let mut specs = specs.iter().map(|text| text.parse()).collect::<Result<Vec<Spec>, _>>()?;
    let mut weight_name = None;
    for (spec, number) in specs.iter_mut().zip(0..) {
        spec.usage = Usage { number, is_timed: latency, period: None };
        weight_name = weight.as_deref().map(|weight| spec.ensure_argument(weight)).transpose()?;
    }
    let path = output.as_deref().unwrap_or(Path::new(STANDARD_STREAM));
    let Destination { path, format } = Destination::choose(path, format, Some(Format::Text))?;
    let mut targets = targets.find()?;
    // Only the hits that are printed unasked are meant to be read among the command's own lines.
    if is_standard_output(&path) && (output.is_some() || format != Format::Text) {
        targets.reserve_standard_output();
    }
    let has_kernel = specs.iter().any(|spec| spec.is_kernel() && spec.site != Site::Tracepoint);
    let kernel = has_kernel.then(|| Kernel::running(vmlinux, btf)).transpose()?;
    let mut console = Console::default();
    let mut probes = Probes::plan(specs, &targets, kernel.as_ref(), &mut console)?;
    weight_name.iter().try_for_each(|name| probes.weigh_by(name))?;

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
