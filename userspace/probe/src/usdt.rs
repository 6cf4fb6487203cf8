// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes that a program declares with sys/sdt.h, and the operands that hold their arguments.

use object::elf::FileHeader64;
use object::read::elf::NoteIterator;
use object::{Endian, Endianness};
use runwind_core::fetch::Space;
use runwind_elf::Architecture;
use runwind_steps::Expression;
use runwind_symbols::text::printable;

use crate::arch::Arch;
use crate::error::Result;
use crate::program::Program;
use crate::spec::number;
use crate::variables::{FieldType, Fields, Storage, FLOAT_REGISTER, TOO_COMPLEX};

const NT_STAPSDT: u32 = 3;

/// One site of a USDT probe. Addresses are those of link time.
#[derive(Clone, Debug)]
pub struct UsdtProbe {
    /// `PROVIDER:NAME`, safe to print.
    pub name: String,
    pub(crate) address: u64,
    /// The program prepares the arguments only while this counter is raised.
    pub(crate) semaphore: Option<u64>,
    /// Each is `SIZE@OPERAND`, in the assembler's syntax and safe to print.
    arguments: Vec<String>,
}

impl Program {
    /// The sites of all its USDT probes. A note that is malformed ends them.
    pub fn usdt_probes(&self) -> Result<Vec<UsdtProbe>> {
        let section = self.elf.section(".note.stapsdt")?.filter(|_| self.elf.is_64_bit());
        let Some(section) = section else { return Ok(Vec::new()) };
        let actual_base = self.elf.section(".stapsdt.base")?.map(|base| base.address);
        let endian = if self.elf.is_little_endian() { Endianness::Little } else { Endianness::Big };
        let notes = NoteIterator::<FileHeader64<_>>::new(endian, 4, &section.bytes);
        let notes = notes.into_iter().flatten().map_while(std::result::Result::ok);
        let notes =
            notes.filter(|note| note.name() == b"stapsdt" && note.n_type(endian).0 == NT_STAPSDT);
        Ok(notes.map_while(|note| parse(note.desc(), endian, actual_base)).collect())
    }
}

fn parse(note: &[u8], endian: Endianness, actual_base: Option<u64>) -> Option<UsdtProbe> {
    let (words, texts) = note.split_first_chunk::<24>()?;
    let [address, base, semaphore] =
        [0, 1, 2].map(|index| endian.read_u64(words.as_chunks().0[index]));
    // A tool that moves the sections leaves the notes as they were.
    let shift = actual_base.map_or(0, |actual| actual.wrapping_sub(base));
    let mut texts = texts.split(|&byte| byte == 0).map(printable);
    let name = format!("{}:{}", texts.next()?, texts.next()?);
    let mut arguments = Vec::<String>::new();
    // arm64 has blanks within an operand.
    for word in texts.next()?.split_whitespace() {
        match arguments.last_mut().filter(|last| last.ends_with(',')) {
            Some(last) => *last += word,
            None => arguments.push(word.to_owned()),
        }
    }
    let semaphore = (semaphore != 0).then(|| semaphore.wrapping_add(shift));
    Some(UsdtProbe { name, address: address.wrapping_add(shift), semaphore, arguments })
}

struct Size {
    bytes: u64,
    is_signed: bool,
    is_float: bool,
}

/// Reads the `-4@` of `-4@%edi`, and returns the rest too.
fn split_argument(argument: &str) -> (Size, &str) {
    let (size, operand) = argument.split_once('@').unwrap_or(("8", argument));
    let bytes = size.trim_matches(['-', 'f']).parse().unwrap_or(8).clamp(1, 8);
    (Size { bytes, is_signed: size.starts_with('-'), is_float: size.ends_with('f') }, operand)
}

impl UsdtProbe {
    /// `s32 $arg1, u64 $arg2`.
    pub fn argument_types(&self) -> String {
        let types = self.arguments.iter().zip(1..).map(|(argument, number)| {
            let (Size { bytes, is_signed, is_float }, _) = split_argument(argument);
            let letter = if is_float {
                'f'
            } else if is_signed {
                's'
            } else {
                'u'
            };
            format!("{letter}{} $arg{number}", 8 * bytes)
        });
        Vec::from_iter(types).join(", ")
    }

    /// Its arguments, which are called `arg1`, `arg2` and so on.
    pub(crate) fn variables(&self, arch: &Arch, program: &Program) -> Fields {
        let (reader, mut variables) =
            (Operands { arch, program, site: self.address }, Fields::default());
        for (argument, number) in self.arguments.iter().zip(1..) {
            let (Size { bytes: size, is_signed, is_float }, operand) = split_argument(argument);
            let kind = if is_float {
                FieldType::Float(size)
            } else {
                FieldType::Integer { size, is_signed }
            };
            let missing = Storage::Missing(if is_float { FLOAT_REGISTER } else { TOO_COMPLEX });
            variables.add(
                format!("arg{number}"),
                kind,
                reader.storage(operand, size).unwrap_or(missing),
                true,
            );
        }
        variables
    }
}

struct Operands<'a> {
    arch: &'a Arch,
    program: &'a Program,
    site: u64,
}

fn integer(text: &str) -> Option<u64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (u64::MAX, digits));
    Some(number(digits)?.wrapping_mul(sign))
}

impl Operands<'_> {
    fn storage(&self, operand: &str, size: u64) -> Option<Storage> {
        let is_x86 = self.arch.architecture == Architecture::X86_64;
        let constant =
            if is_x86 { operand.strip_prefix('$') } else { Some(operand.trim_start_matches('#')) };
        if let Some(word) = self.register(operand).or_else(|| self.sum(constant?)) {
            return Some(Storage::word(word, size));
        }
        let address = match operand.strip_prefix('[') {
            Some(inner) => self.bracketed(inner.strip_suffix(']')?)?,
            None => self.parenthesised(operand)?,
        };
        Some(Storage::Memory(address, Space::User))
    }

    /// The word whose low bits are that register.
    fn register(&self, name: &str) -> Option<Expression> {
        let arch = self.arch;
        if arch.architecture == Architecture::Arm64 {
            return match name.strip_prefix('w') {
                _ if matches!(name, "xzr" | "wzr") => Some(0.into()),
                Some(number) => arch.register(&format!("x{number}")),
                None => arch.register(name),
            };
        }
        let name = name.strip_prefix('%')?;
        match name.as_bytes() {
            [letter @ b'a'..=b'd', half @ (b'l' | b'h')] => Some(
                arch.register(&format!("{}x", *letter as char))?
                    >> if *half == b'h' { 8 } else { 0 },
            ),
            [b'r', b'0'..=b'9', ..] => arch.register(name.trim_end_matches(['d', 'w', 'b'])),
            _ => arch.register(name.trim_start_matches('e').trim_end_matches('l')),
        }
    }

    /// `16`, `counter`, `16+counter` or `counter-4`.
    fn sum(&self, text: &str) -> Option<Expression> {
        let text = text.replace('-', "+-");
        text.split('+').filter(|term| !term.is_empty()).try_fold(
            Expression::constant(0),
            |sum, term| {
                if let Some(number) = integer(term) {
                    return Some(sum + number);
                }
                let [(address, _)] = self.program.symbols_called(term)[..] else { return None };
                Some(sum + Expression::relocated(address, self.site))
            },
        )
    }

    /// `DISPLACEMENT(BASE,INDEX,SCALE)`, of which s390x has no scale.
    fn parenthesised(&self, operand: &str) -> Option<Expression> {
        let (displacement, inner) =
            operand.trim_end_matches(')').split_once('(').unwrap_or((operand, ""));
        let (mut address, mut parts) = (self.sum(displacement)?, inner.split(','));
        let [base, index, scale] = [(); 3].map(|()| parts.next().filter(|part| !part.is_empty()));
        // The displacement is then a symbol, which has been relocated.
        if let Some(base) = base.filter(|&base| base != "%rip") {
            address = address + self.register(base)?;
        }
        if let Some(index) = index {
            address = address + self.register(index)? * scale.map_or(Some(1), integer)?;
        }
        Some(address)
    }

    /// arm64's `BASE`, `BASE,OFFSET` or `BASE,INDEX`, without the brackets.
    fn bracketed(&self, inner: &str) -> Option<Expression> {
        let (base, offset) = inner.split_once(',').unwrap_or((inner, "0"));
        let index = self.register(offset).filter(|_| offset.starts_with('x'));
        Some(
            self.register(base)?
                + index.or_else(|| Some(integer(offset.trim_start_matches('#'))?.into()))?,
        )
    }
}
