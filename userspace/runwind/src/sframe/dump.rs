// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A section as text, in the layout of binutils 2.46.

use std::io::Write;

use anyhow::Result;
use runwind_core::address::Address;
use runwind_core::arch::Architecture;
use runwind_core::rule::{Base, Indirect, Recovery};
use runwind_core::sframe::{Abi, Function, Header, Row, Section};
use runwind_elf::Elf;

const FLAG_NAMES: [(u8, &str); 4] = [
    (Header::SORTED, "SFRAME_F_FDE_SORTED"),
    (Header::FRAME_POINTER, "SFRAME_F_FRAME_POINTER"),
    (Header::PC_RELATIVE, "SFRAME_F_FDE_FUNC_START_PCREL"),
    (Header::EXTENDED, "RUNWIND_F_EXTENDED"),
];

/// What objdump calls the file's format.
pub fn format_name(elf: &Elf) -> &'static str {
    match (elf.architecture(), elf.is_64_bit(), elf.is_little_endian()) {
        (Some(Architecture::X86_64), ..) => "elf64-x86-64",
        (Some(Architecture::I386), ..) => "elf32-i386",
        (Some(Architecture::S390x), ..) => "elf64-s390",
        (Some(Architecture::Arm64), _, true) => "elf64-littleaarch64",
        (Some(Architecture::Arm64), _, false) => "elf64-bigaarch64",
        (None, true, true) => "elf64-little",
        (None, true, false) => "elf64-big",
        (None, false, true) => "elf32-little",
        (None, false, false) => "elf32-big",
    }
}

pub fn write_section(section: &Section<&[u8]>, address: u64, out: &mut impl Write) -> Result<()> {
    let header = section.header();
    write_header(header, out)?;
    for (index, function) in section.functions().enumerate() {
        let function = function?;
        let start = function.start.address(Address(address)).0;
        write!(out, "\n    func idx [{index}]: pc = {start:#x}, size = {} bytes", function.size)?;
        let marks = [(function.signal, "S"), (function.flexible, "F")];
        let marks: String = marks.iter().filter(|(set, _)| *set).map(|&(_, mark)| mark).collect();
        if !marks.is_empty() {
            write!(out, ", attr = \"{marks}\"")?;
        }
        if function.key_b && matches!(header.abi, Abi::Aarch64Big | Abi::Aarch64Little) {
            write!(out, ", pauth = B key")?;
        }
        let (title, origin) = function.block_size.map_or(("STARTPC", start), |_| ("STARTPC[m]", 0));
        writeln!(out, "\n    {title:16}{:10}{:10}{:13}", "CFA", "FP", "RA")?;
        for row in section.rows(&function) {
            let row = row?;
            let address = origin.wrapping_add(row.start.0.into());
            writeln!(out, "    {address:016x}  {}", rule_text(header, &function, &row))?;
        }
    }
    Ok(())
}

fn write_header(header: &Header, out: &mut impl Write) -> std::io::Result<()> {
    let flags = FLAG_NAMES.iter().filter(|(flag, _)| header.has(*flag)).map(|&(_, name)| name);
    let flags = flags.collect::<Vec<_>>().join(",\n           ");
    writeln!(out, "Contents of the SFrame section .sframe:\n  Header :\n")?;
    writeln!(out, "    Version: SFRAME_VERSION_{}", header.version as u8)?;
    writeln!(out, "    Flags: {}", if flags.is_empty() { "NONE" } else { &flags })?;
    for (name, offset) in [("FP", header.fixed_fp_offset), ("RA", header.fixed_ra_offset)] {
        if let Some(offset) = offset {
            writeln!(out, "    CFA fixed {name} offset: {offset}")?;
        }
    }
    writeln!(out, "    Num FDEs: {}", header.function_count)?;
    writeln!(out, "    Num FREs: {}\n\n  Function Index :", header.row_count)
}

fn rule_text(header: &Header, function: &Function, row: &Row) -> String {
    let rule = &row.rule;
    if rule.is_outermost() {
        return "RA undefined".into();
    }
    let place = |recovery| match recovery {
        // Only version 2 for s390x has a register in a default row, and it has no offset.
        Recovery::Value(Base::Register(register), _) if !function.flexible => {
            format!("r{}", register.0)
        }
        _ => notation(recovery, header.abi),
    };
    let fp = place(rule.fp);
    let cfa_word_count = match rule.cfa {
        Recovery::Indirect(_) => 4,
        _ if function.flexible => 2,
        _ => 1,
    };
    let has_ra_word = function.flexible || header.fixed_ra_offset.is_none();
    let mut ra = match header.fixed_ra_offset {
        _ if row.states_ra => place(rule.ra),
        _ if has_ra_word && row.word_count > cfa_word_count + 1 => "U".into(),
        Some(_) => "f".into(),
        None => "u".into(),
    };
    ra.push_str(if rule.ra_signed { "[s]" } else { "   " });
    let mut cfa = notation(rule.cfa, header.abi);
    if !function.flexible {
        // objdump puts a plus before a negative offset too.
        cfa = cfa.replace('-', "+-");
    }
    if matches!(rule.cfa, Recovery::Indirect(_)) {
        // It may be wider than its column.
        cfa.push(' ');
    }
    format!("{cfa:10}{fp:10}{ra:13}")
}

/// `sp+8` is a sum, `(fp-8)` is loaded from there, `c-16` from the CFA, and `u` is unchanged.
pub fn notation(recovery: Recovery, abi: Abi) -> String {
    let name = |base| match base {
        Base::Cfa => "c".into(),
        Base::Register(register) if register == abi.sp() => "sp".into(),
        Base::Register(register) if register == abi.fp() => "fp".into(),
        Base::Register(register) => format!("r{}", register.0),
    };
    match recovery {
        Recovery::Undefined | Recovery::Retained => "u".into(),
        Recovery::Value(base, offset) | Recovery::Saved(base @ Base::Cfa, offset) => {
            format!("{}{offset:+}", name(base))
        }
        Recovery::Saved(base, offset) => format!("({}{offset:+})", name(base)),
        Recovery::Indirect(Indirect { base, index, offset, addend }) => {
            let index =
                index.map(|index| format!("+{}*{}", name(Base::Register(index)), Indirect::SCALE));
            let (base, index) = (name(Base::Register(base)), index.unwrap_or_default());
            format!("({base}{index}{offset:+}){addend:+}")
        }
    }
}
