// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where each version has the fields that lead to its frames, on every 64-bit architecture.

use std::ops::Range;

use runwind_elf::{Architecture, Elf};
use runwind_instructions::{Effect, Register};

use super::global::Global;
use crate::symbols::{instructions, Symbols};

/// `zend_execute_data`.
pub(super) mod frame {
    pub const OPLINE: u64 = 0;
    /// A generator's frame has its generator here.
    pub const RETURN_VALUE: u64 = 16;
    pub const FUNCTION: u64 = 24;
    pub const THIS: u64 = 32;
    pub const FLAGS: u64 = 40;
    pub const CALLER: u64 = 48;

    /// The flags of a file's or an `eval`'s frame, of one that C has called, and of a generator's.
    pub const IS_CODE: u64 = 1 << 16;
    pub const IS_TOP: u64 = 1 << 17;
    pub const IS_GENERATOR: u64 = 1 << 24;
}

/// What each `zend_function` starts with.
pub(super) mod function {
    pub const TYPE: u64 = 0;
    pub const FLAGS: u64 = 4;
    pub const NAME: u64 = 8;
    pub const CLASS: u64 = 16;
    pub const ARGUMENT_COUNT: u64 = 32;

    pub const INTERNAL: u64 = 1;
    pub const USER: u64 = 2;
    pub const EVAL: u64 = 4;
    /// The flag of what stands for a missing method until `__call` takes its frame.
    pub const IS_TRAMPOLINE: u64 = 1 << 18;
}

/// `zend_op`.
pub(super) mod opline {
    pub const HANDLER: u64 = 0;
    pub const EXTENDED_VALUE: u64 = 20;
    pub const LINE: u64 = 24;
    pub const OPCODE: u64 = 28;
    pub const SIZE: u64 = 32;

    pub const INCLUDE_OR_EVAL: u64 = 73;
    pub const HANDLE_EXCEPTION: u64 = 149;
    pub const FRAMELESS_CALLS: std::ops::Range<u64> = 204..208;
}

pub(super) struct Php {
    /// `executor_globals`, and where that has the innermost frame.
    pub(super) globals: Global,
    pub(super) current_frame: u64,
    pub(super) op_array: OpArray,
    /// Where an internal function has its C function.
    pub(super) handler: u64,
    pub(super) generator: Generator,
    /// From 8.4 on: `zend_flf_functions`.
    pub(super) frameless_functions: Option<Global>,
    pub(super) evaluator: Vec<Range<u64>>,
    /// Where the hybrid VM keeps its frame and its opline.
    pub(super) vm_registers: Option<[Register; 2]>,
    /// The code of `zend_generator_resume`, and the register in which it keeps its caller's frame.
    pub(super) resume: Option<(Range<u64>, Register)>,
}

pub(super) struct OpArray {
    pub(super) opline_count: u64,
    pub(super) oplines: u64,
    pub(super) file: u64,
    pub(super) first_line: u64,
    /// The words in which extensions keep what they know of it.
    pub(super) reserved: Range<u64>,
}

/// The fields of `zend_generator` that have moved.
pub(super) struct Generator {
    pub(super) only_child: u64,
    pub(super) placeholder: u64,
    pub(super) flags: u64,
}

impl Php {
    /// The error says what is not known.
    pub(super) fn of(
        elf: &Elf,
        symbols: &Symbols<'_>,
        evaluator: &[Range<u64>],
    ) -> Result<Self, String> {
        let version = version(elf).ok_or("a PHP without a version")?;
        let minor = released_minor(&version).ok_or_else(|| format!("PHP {version}"))?;
        let global = |name| Global::find(elf, symbols, name);
        if symbols.find("executor_globals_offset").is_some() {
            return Err(format!("thread-safe PHP {version}"));
        }
        let globals = global("executor_globals").filter(|_| !evaluator.is_empty());
        let globals = globals.ok_or_else(|| format!("PHP {version} without its symbols"))?;

        let current_frame = if minor < 5 { 488 } else { 512 };
        let (opline_count, oplines, file, size, handler) = match minor {
            0 => (68, 72, 144, 232, 56),
            1 => (68, 72, 144, 240, 56),
            2 => (80, 88, 152, 248, 72),
            3 => (76, 80, 144, 240, 72),
            _ => (96, 104, 168, 256, 88),
        };
        let reserved = size - 48..size;
        let (only_child, placeholder, flags) = match minor {
            0 => (176, 192, 272),
            1..=3 => (168, 184, 264),
            _ => (168, 184, 272),
        };
        Ok(Self {
            globals,
            current_frame,
            op_array: OpArray { opline_count, oplines, file, first_line: file + 8, reserved },
            handler,
            generator: Generator { only_child, placeholder, flags },
            frameless_functions: global("zend_flf_functions"),
            evaluator: evaluator.to_vec(),
            vm_registers: match elf.architecture() {
                Some(Architecture::X86_64) => Some([14, 15]),
                Some(Architecture::Arm64) => Some([27, 28]),
                _ => None,
            },
            resume: resume(elf, symbols, current_frame),
        })
    }
}

/// Such as "8.4.1", from the header that every build has for its responses.
fn version(elf: &Elf) -> Option<String> {
    const HEADER: &[u8] = b"X-Powered-By: PHP/";
    const LONGEST: usize = 40;
    let constants = elf.section(".rodata").ok()??.bytes;
    let start =
        constants.windows(HEADER.len()).position(|text| text[0] == b'X' && text == HEADER)?;
    let rest = constants[start + HEADER.len()..].iter().take(LONGEST);
    Some(rest.take_while(|byte| byte.is_ascii_graphic()).map(|&byte| char::from(byte)).collect())
}

/// The structures still change before the release candidates of a minor version.
fn released_minor(version: &str) -> Option<u8> {
    let (minor, patch) = version.strip_prefix("8.")?.split_once('.')?;
    let is_early = ["0-dev", "0alpha", "0beta"].iter().any(|early| patch.starts_with(early));
    minor.parse().ok().filter(|&minor| minor <= 5 && !is_early)
}

/// The register is the one that is loaded from the field at `current_frame`, and stored back.
fn resume(elf: &Elf, symbols: &Symbols<'_>, current_frame: u64) -> Option<(Range<u64>, Register)> {
    let symbol = symbols.find("zend_generator_resume")?;
    let code = symbol.address..symbol.address.saturating_add(symbol.size);
    let offset = current_frame as i64;
    let mut effects = instructions(elf, &code).flat_map(|instruction| instruction.effects);
    let saved = effects.find_map(|effect| match effect {
        Effect::Load(register, (_, from)) if from == offset => Some(register),
        _ => None,
    })?;
    let is_restored = |effect| matches!(effect, Effect::Store(register, (_, to)) if (register, to) == (saved, offset));
    let next_use =
        effects.find(|&effect| is_restored(effect) || effect.written() == Some(saved))?;
    is_restored(next_use).then_some((code, saved))
}

#[cfg(test)]
mod tests {
    use super::released_minor;

    #[test]
    fn only_released_versions_of_8_are_known() {
        let known = ["8.0.14", "8.1.2-1ubuntu2.14", "8.5.0RC1", "8.4.10-dev"];
        assert_eq!(known.map(released_minor), [0, 1, 5, 4].map(Some));
        let unknown = ["7.4.33", "8.6.0", "8.5.0beta2", "8.5.0-dev", "9.0.0", "8.", ""];
        assert_eq!(unknown.map(released_minor), [None; 7]);
    }
}
