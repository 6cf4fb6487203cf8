// SPDX-License-Identifier: GPL-2.0 OR MIT

//! All that probes need to know about each architecture that has them.

use runwind_elf::Machine;
use runwind_instructions::{Mode, Register};

use crate::expression::Expression;

pub(crate) struct Arch {
    pub machine: Machine,
    pub mode: Mode,
    pub is_big_endian: bool,
    /// A probe can read the registers below this DWARF number.
    pub register_count: Register,
    pub sp: Register,
    /// The CFA minus SP, when a function begins and ends. Arguments on the stack start at the CFA.
    pub entry_cfa: i64,
    pub arguments: &'static [Register],
    pub result: Register,
    /// Holds the return address at the entry. Without one, that is on top of the stack.
    pub link: Option<Register>,
    /// Where Go passes integers, if it uses registers; and how many it has for floats.
    pub go_arguments: &'static [Register],
    pub go_float_arguments: usize,
    /// Compilers describe each epilogue in the CFI.
    pub describes_epilogues: bool,
    /// What the names of the numbered registers start with.
    prefix: &'static str,
    /// The other names of registers.
    names: &'static [(&'static str, Register)],
    pc_name: &'static str,
    flags_name: &'static str,
}

static ALL: [Arch; 3] = [
    Arch {
        machine: Machine::X86_64,
        mode: Mode::X86_64,
        is_big_endian: false,
        register_count: 16,
        sp: 7,
        entry_cfa: 8,
        arguments: &[5, 4, 1, 2, 8, 9],
        result: 0,
        link: None,
        go_arguments: &[0, 3, 2, 5, 4, 8, 9, 10, 11],
        go_float_arguments: 15,
        describes_epilogues: true,
        prefix: "r",
        names: &[
            ("ax", 0),
            ("dx", 1),
            ("cx", 2),
            ("bx", 3),
            ("si", 4),
            ("di", 5),
            ("bp", 6),
            ("sp", 7),
        ],
        pc_name: "ip",
        flags_name: "flags",
    },
    Arch {
        machine: Machine::Aarch64,
        mode: Mode::Arm64,
        is_big_endian: false,
        register_count: 32,
        sp: 31,
        entry_cfa: 0,
        arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
        result: 0,
        link: Some(30),
        go_arguments: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
        go_float_arguments: 16,
        describes_epilogues: false,
        prefix: "x",
        names: &[("fp", 29), ("lr", 30), ("sp", 31)],
        pc_name: "pc",
        flags_name: "pstate",
    },
    Arch {
        machine: Machine::S390x,
        mode: Mode::S390x,
        is_big_endian: true,
        register_count: 16,
        sp: 15,
        entry_cfa: 160,
        arguments: &[2, 3, 4, 5, 6],
        result: 2,
        link: Some(14),
        go_arguments: &[2, 3, 4, 5, 6, 7, 8, 9],
        go_float_arguments: 16,
        describes_epilogues: false,
        prefix: "r",
        names: &[("sp", 15)],
        pc_name: "pswa",
        flags_name: "pswm",
    },
];

impl Arch {
    pub fn of(machine: Machine) -> Option<&'static Self> {
        ALL.iter().find(|arch| arch.machine == machine)
    }

    pub fn native() -> Option<&'static Self> {
        Self::of(Machine::NATIVE?)
    }

    /// The register that perf, or the assembler, calls `name`.
    pub fn register(&self, name: &str) -> Option<Expression> {
        let numbered = name.strip_prefix(self.prefix).and_then(|number| number.parse().ok());
        // x86 numbers only the registers that have no name, and its names may start with an r.
        let is_x86 = self.machine == Machine::X86_64;
        let name = name.strip_prefix('r').filter(|_| is_x86).unwrap_or(name);
        let named = self.names.iter().find(|it| it.0 == name).map(|it| it.1);
        let is_valid =
            |&number: &Register| number < self.register_count && (!is_x86 || number >= 8);
        match named.or(numbered.filter(is_valid)) {
            Some(number) => Some(Expression::register(number)),
            None if name == self.pc_name => Some(Expression::here()),
            None => (name == self.flags_name).then(Expression::flags),
        }
    }

    /// The names that [`Arch::register`] knows, for an error.
    pub fn register_names(&self) -> String {
        let Self { prefix, pc_name, flags_name, .. } = self;
        let (first, last) = match self.machine {
            Machine::X86_64 => (8, 15),
            _ => (0, (self.register_count - 1).min(30)),
        };
        let names: Vec<_> = self.names.iter().map(|it| it.0).collect();
        format!(
            "{prefix}{first} to {prefix}{last}, {}, {pc_name} and {flags_name}",
            names.join(", ")
        )
    }
}
