// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind sites`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{bail, Context, Result};
use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::FileHeader;
use object::{Endianness, ReadCache};
use runwind_probe::{offset_text, Error, Exit, ExitKind, Function, Libraries, Program};
use runwind_profile::json;
use runwind_recorder::open_program;
use serde::Serialize;

use crate::console::Console;
use crate::terminal::say;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  runwind sites libc malloc\n  runwind sites ./firmware.elf 'irq_*' --json"
)]
pub struct Args {
    /// A program or a library for x86, arm64, s390x or 32-bit ARM; or the name of an installed one
    file: PathBuf,
    /// A name or a glob, mangled or not
    function: String,
    /// Print one JSON object for each site
    #[arg(long)]
    json: bool,
}

/// Whether the section table, which linkers put last, lies beyond the end of the file.
fn is_truncated<Header: FileHeader<Endian = Endianness>>(file: &File) -> bool {
    let data = &ReadCache::new(file);
    let Ok(header) = Header::parse(data) else { return false };
    header.endian().is_ok_and(|endian| header.section_headers(endian, data).is_err())
}

#[derive(Serialize)]
struct Row<'a> {
    function: &'a str,
    site: &'static str,
    offset: String,
    address: String,
    conditional: bool,
    indirect: bool,
    /// Where a direct tail call goes, or the function of an inlined call.
    target: Option<String>,
}

impl<'a> Row<'a> {
    fn new(function: &'a Function, site: &'static str, address: u64) -> Self {
        let offset = offset_text(address.wrapping_sub(function.code.start) as i64);
        let (function, address) = (&function.name, format!("{address:#x}"));
        Self { function, site, offset, address, conditional: false, indirect: false, target: None }
    }

    fn of_exit(program: &Program, function: &'a Function, exit: &Exit) -> Self {
        let Exit { kind, instruction } = exit;
        let name = |address| match program.function_at(address) {
            Some(function) if function.code.start == address => function.name,
            Some(function) => function.name + &offset_text((address - function.code.start) as i64),
            None => format!("{address:#x}"),
        };
        let (site, is_call) = match kind {
            ExitKind::Return => ("return", false),
            ExitKind::TailCall => ("tail call", true),
            ExitKind::FallThrough => ("fall through", false),
        };
        Self {
            conditional: instruction.condition.is_some(),
            indirect: is_call && instruction.is_indirect(),
            target: instruction.direct_target().filter(|_| is_call).map(name),
            ..Self::new(function, site, instruction.address)
        }
    }

    fn write(&self, as_json: bool, out: &mut impl Write) -> io::Result<()> {
        if as_json {
            return json::write_line(self, out);
        }
        let Self { function, site, offset, address, .. } = self;
        let place = format!("{function}{offset}");
        let target = self.target.as_ref().map_or(String::new(), |target| format!(" to {target}"));
        let indirect = if self.indirect { ", indirect" } else { "" };
        let conditional = if self.conditional { ", conditional" } else { "" };
        writeln!(out, "{address}  {place:<24}  {site}{target}{indirect}{conditional}")
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let installed = args.file.to_str().filter(|_| !args.file.exists());
    let installed = installed.and_then(|name| Libraries::default().find(name).ok()?.pop());
    let (program, file) =
        open_program(installed.as_ref().unwrap_or(&args.file), &mut Console::default())?;
    let mut out = BufWriter::new(io::stdout().lock());
    let selection = match program.select(&args.function) {
        Err(Error::NoFunction { name, .. })
            if is_truncated::<FileHeader64<_>>(&file) || is_truncated::<FileHeader32<_>>(&file) =>
        {
            bail!("no function matches {name}; the file is truncated, so rebuild or reinstall it")
        }
        other => other?,
    };
    for warning in selection.vdso_problem().iter().chain(&selection.warnings) {
        say!("runwind: warning: {warning}");
    }
    for function in &selection.functions {
        let name = &function.name;
        let sites = program.sites(function).with_context(|| format!("cannot read {name}"))?;
        Row::new(function, "entry", sites.entry).write(args.json, &mut out)?;
        for exit in &sites.exits {
            Row::of_exit(&program, function, exit).write(args.json, &mut out)?;
        }
        for address in sites.unread() {
            say!("runwind: warning: {name}: the bytes at {address:#x} are not instructions");
        }
    }
    for call in &selection.inlined {
        let row = Row::new(&call.host, "inlined call", call.address());
        Row { target: Some(call.name.clone()), ..row }.write(args.json, &mut out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
