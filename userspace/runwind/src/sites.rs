// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind sites`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, Context, Result};
use object::elf::{FileHeader32, FileHeader64};
use object::read::elf::FileHeader;
use object::{Endianness, ReadCache};
use runwind_probe::{offset_text, Error, Exit, ExitKind, Function, Libraries, Program};
use runwind_profile::{json, text};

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

/// The program, and the file that it was read from.
pub fn open_program(path: &Path) -> Result<(Program, File)> {
    let open = || -> Result<_> {
        let file = File::open(path)?;
        Ok((Program::open_with_debug_files(file.try_clone()?, path)?, file))
    };
    let name = text::path(path);
    let (program, file) = open().with_context(|| format!("cannot read {name}"))?;
    program.warnings().iter().for_each(|warning| say!("runwind: warning: {name}: {warning}"));
    Ok((program, file))
}

/// Whether the section table, which linkers put last, lies beyond the end of the file.
fn is_truncated<Header: FileHeader<Endian = Endianness>>(file: &File) -> bool {
    let data = &ReadCache::new(file);
    let Ok(header) = Header::parse(data) else { return false };
    header.endian().is_ok_and(|endian| header.section_headers(endian, data).is_err())
}

struct Row {
    address: u64,
    kind: &'static str,
    is_conditional: bool,
    is_indirect: bool,
    /// Of a direct tail call, or an inlined call.
    target: Option<String>,
}

impl Row {
    fn of_entry(address: u64, inlined: Option<String>) -> Self {
        let kind = if inlined.is_some() { "inlined call" } else { "entry" };
        Self { address, kind, is_conditional: false, is_indirect: false, target: inlined }
    }

    fn of_exit(program: &Program, Exit { kind, instruction }: &Exit) -> Self {
        let name = |address| match program.function_at(address) {
            Some(function) if function.code.start == address => function.name,
            Some(function) => function.name + &offset_text((address - function.code.start) as i64),
            None => format!("{address:#x}"),
        };
        let is_call = *kind == ExitKind::TailCall;
        Self {
            address: instruction.address,
            kind: match kind {
                ExitKind::Return => "return",
                ExitKind::TailCall => "tail call",
                ExitKind::FallThrough => "fall through",
            },
            is_conditional: instruction.condition.is_some(),
            is_indirect: is_call && instruction.is_indirect(),
            target: instruction.direct_target().filter(|_| is_call).map(name),
        }
    }

    fn write(&self, function: &Function, as_json: bool, out: &mut impl Write) -> io::Result<()> {
        let Self { address, kind, is_conditional, is_indirect, target } = self;
        let offset = offset_text(address.wrapping_sub(function.code.start) as i64);
        if as_json {
            let name = json::string(function.name.as_bytes());
            let target = target.as_ref().map_or("null".into(), |it| json::string(it.as_bytes()));
            return writeln!(
                out,
                r#"{{"function":{name},"site":"{kind}","offset":"{offset}","address":"{address:#x}","conditional":{is_conditional},"indirect":{is_indirect},"target":{target}}}"#
            );
        }
        let target = target.as_ref().map_or(String::new(), |target| format!(" to {target}"));
        let indirect = if *is_indirect { ", indirect" } else { "" };
        let conditional = if *is_conditional { ", conditional" } else { "" };
        writeln!(
            out,
            "{address:#x}  {:<24}  {kind}{target}{indirect}{conditional}",
            function.name.clone() + &offset
        )
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let installed = args.file.to_str().filter(|_| !args.file.exists());
    let installed = installed.and_then(|name| Libraries::default().find(name).ok()?.pop());
    let (program, file) = open_program(installed.as_ref().unwrap_or(&args.file))?;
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
        let sites =
            program.sites(function).with_context(|| format!("cannot read {}", function.name))?;
        let entry = Row::of_entry(sites.entry, None);
        for row in
            [entry].into_iter().chain(sites.exits.iter().map(|exit| Row::of_exit(&program, exit)))
        {
            row.write(function, args.json, &mut out)?;
        }
        for address in sites.unread() {
            say!(
                "runwind: warning: {}: the bytes at {address:#x} are not instructions",
                function.name
            );
        }
    }
    for call in &selection.inlined {
        Row::of_entry(call.address(), Some(call.name.clone()))
            .write(&call.host, args.json, &mut out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
