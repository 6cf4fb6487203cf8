// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where each version has the fields that lead to its frames, on every 64-bit architecture.

use runwind_elf::Elf;

use super::context::Context;
use super::method_names::MethodNames;
use crate::symbols::Symbols;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Version {
    V3_1,
    V3_2,
    V3_3,
    V3_4,
    V4_0,
}

/// `rb_execution_context_t`, which each fiber has.
pub(super) mod fiber {
    pub const STACK: u64 = 0;
    pub const STACK_WORDS: u64 = 8;
    pub const FRAME: u64 = 16;
}

/// `rb_control_frame_t`. These are an array that grows down from the end of the fiber's stack.
pub(super) mod frame {
    pub const PC: u64 = 0;
    pub const SP: u64 = 8;
    pub const ISEQ: u64 = 16;
    pub const ENVIRONMENT: u64 = 32;
}

/// A frame's variables end in these words, and its pointer is to the last.
pub(super) mod environment {
    pub const METHOD_ENTRY: u64 = -16i64 as u64;
    pub const OUTER: u64 = -8i64 as u64;
    pub const FLAGS: u64 = 0;

    /// It has no outer one.
    pub const IS_LOCAL: u64 = 0x2;
    /// The evaluator returns when this frame does.
    pub const FINISHES: u64 = 0x20;
    pub const KIND: u64 = 0x7fff_0001;
    pub const C_FUNCTION: u64 = 0x5555_0001;
    pub const RESCUE: u64 = 0x7888_0001;
}

/// `rb_callable_method_entry_t`, and the `rb_method_definition_t` that it points to.
pub(super) mod method {
    pub const DEFINITION: u64 = 16;
    pub const OWNER: u64 = 32;
    /// The holder of `$~` and `$_` takes an entry's place in an environment, and has it here.
    pub const DISPLACED_ENTRY: u64 = 8;

    pub const ISEQ: u64 = 8;
    pub const ID: u64 = 32;
    pub const SERIAL: u64 = 40;
}

/// `rb_iseq_constant_body`, which an instruction sequence points to.
pub(super) mod body {
    pub const IN_ISEQ: u64 = 16;

    pub const KIND: u64 = 0;
    pub const WORDS: u64 = 4;
    pub const INSTRUCTIONS: u64 = 8;
    pub const PATH: u64 = 64;
    pub const LABEL: u64 = 80;
    pub const FIRST_LINE: u64 = 88;
    /// Only 3.4 needs it.
    pub const BUILTIN_ATTRIBUTES: u64 = 260;

    pub const METHOD: u64 = 1;
    /// The kinds for `rescue`, `ensure` and `eval`.
    pub const PARTS_OF_PARENT: std::ops::Range<u64> = 4..7;
}

/// The fields of a body that have moved.
pub(super) struct Body {
    pub(super) rows: u64,
    pub(super) row_count: u64,
    pub(super) row_index: u64,
    pub(super) parent: u64,
    /// The method, class body or file that it is part of.
    pub(super) local: u64,
}

/// From 3.4 on.
pub(super) mod class {
    pub const IS_SINGLETON: u64 = 0x2000;
    pub const PATH: u64 = 152;
    /// Its first bit field says that the path is a constant's.
    pub const BIT_FIELDS: u64 = 149;
    pub const IS_PERMANENT: u64 = if cfg!(target_endian = "big") { 0x80 } else { 1 };
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        Some(match text.rsplit_once('.')?.0 {
            "3.1" => Self::V3_1,
            "3.2" => Self::V3_2,
            "3.3" => Self::V3_3,
            "3.4" => Self::V3_4,
            "4.0" => Self::V4_0,
            _ => return None,
        })
    }

    /// Its labels name the class, and a `rescue` stands for the frame that it is part of.
    pub(super) fn has_qualified_labels(self) -> bool {
        self >= Self::V3_4
    }

    pub(super) fn frame_size(self) -> u64 {
        if self < Self::V3_3 {
            64
        } else {
            56
        }
    }

    /// A frame's last word is not 0 once compiled code has run in it.
    pub(super) fn jit_return(self) -> u64 {
        self.frame_size() - 8
    }

    /// Where a singleton class has its object.
    pub(super) fn attached_object(self) -> u64 {
        if self < Self::V4_0 {
            128
        } else {
            136
        }
    }

    pub(super) fn body(self) -> Body {
        let rows = if self == Self::V3_1 { 120 } else { 112 };
        let parent = if matches!(self, Self::V3_1 | Self::V4_0) { 168 } else { 160 };
        Body { rows, row_count: rows + 16, row_index: rows + 24, parent, local: parent + 8 }
    }
}

pub(super) struct Ruby {
    pub(super) version: Version,
    pub(super) context: Context,
    pub(super) method_names: MethodNames,
}

impl Ruby {
    /// The error names the version.
    pub(super) fn of(
        elf: &Elf,
        symbols: &Symbols<'_>,
        has_evaluator: bool,
    ) -> Result<Self, String> {
        let value = |name| {
            let symbol = symbols.find(name)?;
            elf.read(symbol.address, symbol.size.min(16) as usize).ok()
        };
        let text = value("ruby_version").ok_or("a Ruby that does not export its version")?;
        let text = text.strip_suffix(b"\0").unwrap_or(&text).escape_ascii().to_string();
        if value("ruby_engine").is_none_or(|engine| engine != b"ruby\0") {
            return Err(format!("another implementation of Ruby {text}"));
        }
        // The structures of previews still change.
        if value("ruby_patchlevel").is_some_and(|level| level == (-1i32).to_ne_bytes()) {
            return Err(format!("Ruby {text} before its release"));
        }
        let version = Version::parse(&text).ok_or_else(|| format!("Ruby {text}"))?;
        let lacking = |part| format!("this build of Ruby {text}, whose {part} was not found");
        if !has_evaluator {
            return Err(lacking("evaluator"));
        }
        Ok(Self {
            version,
            context: Context::of(elf).ok_or_else(|| lacking("thread-local context"))?,
            method_names: MethodNames::of(elf, symbols)
                .ok_or_else(|| lacking("table of symbols"))?,
        })
    }
}
