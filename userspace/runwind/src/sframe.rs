// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind sframe`.

mod check;
mod dump;

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{anyhow, bail, Context, Result};
use runwind_core::sframe::{Dialect, Header, Section};
use runwind_elf::{Blob, Coverage, Elf, Error, Table};
use runwind_profile::{is_standard_output, text, write_file};

use crate::progress::Progress;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  runwind sframe check /usr/bin/python3
  runwind sframe convert /usr/bin/python3 -o python.sframe
  runwind sframe dump python.sframe")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the rows of .sframe, as objdump --sframe does
    #[command(after_help = "Examples:\n  runwind sframe dump ./program")]
    Dump {
        /// An ELF file, or a bare section such as the output of convert
        file: PathBuf,
        /// The address of a bare section, in hexadecimal
        #[arg(long, default_value = "0", value_parser = parse_address)]
        address: u64,
    },
    /// Make an SFrame version 3 section from .eh_frame and .debug_frame
    #[command(after_help = "Examples:\n  runwind sframe convert ./program -o program.sframe")]
    Convert {
        /// A program or shared library
        file: PathBuf,
        /// Where to write the section. - is the standard output
        #[arg(short, long, value_name = "OUT")]
        output: PathBuf,
        /// Write the table as record uploads it, with rules that other SFrame readers refuse
        #[arg(long)]
        extended: bool,
    },
    /// Show what the converted table covers, and fail if .sframe disagrees with it
    #[command(after_help = "Examples:\n  runwind sframe check ./program")]
    Check {
        /// A program or shared library
        file: PathBuf,
    },
}

fn parse_address(text: &str) -> Result<u64, std::num::ParseIntError> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16)
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (Action::Dump { file, .. } | Action::Convert { file, .. } | Action::Check { file }) =
        &args.action;
    let mut out = BufWriter::new(std::io::stdout().lock());
    let result = match &args.action {
        Action::Dump { address, .. } => dump(file, *address, &mut out),
        Action::Convert { output, extended, .. } => {
            let dialect = if *extended { Dialect::Extended } else { Dialect::Standard };
            convert(file, dialect, output, &mut out)
        }
        Action::Check { .. } => open_elf(file).and_then(|elf| check::check(&elf, &mut out)),
    };
    out.flush()?;
    result.with_context(|| text::path(file))
}

fn open(path: &Path) -> Result<File> {
    // Asked first, because opening a FIFO would wait for a writer.
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => {}
        Ok(_) => bail!("not a regular file; name a program or shared library"),
        Err(error) => bail!("{error}; check the path"),
    }
    File::open(path).map_err(|error| anyhow!("{error}; run as a user who may read it"))
}

fn open_elf(path: &Path) -> Result<Elf> {
    Elf::open(open(path)?).map_err(|error| match error {
        Error::NotElf => anyhow!("{error}; name a compiled program or shared library"),
        _ => anyhow!("{error}; rebuild or reinstall it"),
    })
}

fn dump(path: &Path, address: u64, out: &mut impl Write) -> Result<ExitCode> {
    let mut file = open(path)?;
    let mut bytes = Vec::new();
    (&file).take(2).read_to_end(&mut bytes)?;
    let is_bare = bytes == Header::MAGIC.to_le_bytes() || bytes == Header::MAGIC.to_be_bytes();
    let (format, dialect, blob) = if is_bare {
        file.read_to_end(&mut bytes)?;
        ("sframe", Dialect::Extended, Blob { address, bytes })
    } else {
        let elf = open_elf(path)?;
        let advice = "build with -Wa,--gsframe, or make a table with `runwind sframe convert`";
        let blob = elf.sframe()?.with_context(|| format!("no .sframe section; {advice}"))?;
        (dump::format_name(&elf), Dialect::Standard, blob)
    };
    let section = valid_section(&blob, dialect)?;
    writeln!(out, "\n{}:     file format {format}\n", text::path(path))?;
    dump::write_section(&section, blob.address, out)?;
    Ok(ExitCode::SUCCESS)
}

fn valid_section(blob: &Blob, dialect: Dialect) -> Result<Section<&[u8]>, Error> {
    let section = Section::parse_as(&blob.bytes, dialect)?;
    section.validate()?;
    Ok(section)
}

fn table_of(elf: &Elf, dialect: Dialect) -> Result<(Table, Coverage), Error> {
    Progress::of_conversion(|progress| runwind_elf::convert_with_progress(elf, dialect, progress))
}

fn convert(path: &Path, dialect: Dialect, output: &Path, out: &mut impl Write) -> Result<ExitCode> {
    let (table, coverage) = table_of(&open_elf(path)?, dialect)?;
    if coverage.described_bytes == 0 {
        bail!("no .eh_frame or .debug_frame to convert; build with -fasynchronous-unwind-tables");
    }
    if matches!((output.canonicalize(), path.canonicalize()), (Ok(to), Ok(from)) if to == from) {
        bail!("the table would overwrite this file; give -o another name");
    }
    write_file(output, &table.bytes)?;
    if output.is_file() && !is_standard_output(output) {
        let Header { function_count, row_count, .. } = *table.section()?.header();
        let (holes, bytes) = (coverage.holes.len(), table.bytes.len());
        write!(out, "{}: {function_count} functions, {row_count} rows, ", text::path(output))?;
        writeln!(out, "{holes} holes, {bytes} bytes")?;
    }
    Ok(ExitCode::SUCCESS)
}
