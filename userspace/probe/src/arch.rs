// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What probes need to know of each architecture, beyond the core's convention.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use runwind_elf::{Architecture, Elf};
use runwind_instructions::{Effect, Instruction, Mode, Register};
use runwind_steps::Expression;

/// Code that guards against speculation returns by a jump to one of these.
pub(crate) const RETURN_THUNKS: [&str; 2] = ["__x86_return_thunk", "__s390_indirect_jump_r14"];

/// An architecture whose code can be probed. Its `Convention` gives the registers' roles.
pub(crate) struct Arch {
    pub architecture: Architecture,
    /// Where Go passes integers, if it uses registers; and how many it has for floats.
    pub go_registers: (&'static [Register], usize),
    /// Where Go keeps the running goroutine.
    pub goroutine: Register,
    /// Compilers describe each epilogue in the CFI.
    pub describes_epilogues: bool,
    /// Every aligned offset is the start of an instruction.
    pub has_fixed_length: bool,
    /// kprobes refuse the middle of an instruction as they refuse the few that they cannot probe.
    pub has_one_refusal: bool,
    /// The prefix and the numbers of the registers that are called by their number.
    numbered: (&'static str, RangeInclusive<Register>),
    /// A register, and the names of it and of those that follow it.
    named: (Register, &'static [&'static str]),
    /// The names of the program counter and of the flags.
    special: [&'static str; 2],
    /// The assembler puts this before a name, and perf does not.
    optional_prefix: &'static str,
}

static ALL: [Arch; 3] = [
    Arch {
        architecture: Architecture::X86_64,
        go_registers: (&[0, 3, 2, 5, 4, 8, 9, 10, 11], 15),
        goroutine: 14,
        describes_epilogues: true,
        has_fixed_length: false,
        has_one_refusal: false,
        numbered: ("r", 8..=15),
        named: (0, &["ax", "dx", "cx", "bx", "si", "di", "bp", "sp"]),
        special: ["ip", "flags"],
        optional_prefix: "r",
    },
    Arch {
        architecture: Architecture::Arm64,
        go_registers: (&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15], 16),
        goroutine: 28,
        describes_epilogues: false,
        has_fixed_length: true,
        has_one_refusal: false,
        numbered: ("x", 0..=30),
        named: (29, &["fp", "lr", "sp"]),
        special: ["pc", "pstate"],
        optional_prefix: "",
    },
    Arch {
        architecture: Architecture::S390x,
        go_registers: (&[2, 3, 4, 5, 6, 7, 8, 9], 16),
        goroutine: 13,
        describes_epilogues: false,
        has_fixed_length: false,
        has_one_refusal: true,
        numbered: ("r", 0..=15),
        named: (15, &["sp"]),
        special: ["pswa", "pswm"],
        optional_prefix: "",
    },
];

impl std::ops::Deref for Arch {
    type Target = runwind_core::arch::Convention;

    fn deref(&self) -> &Self::Target {
        self.architecture.convention()
    }
}

impl Arch {
    /// The CFA of a function whose frame is not there. Arguments on the stack start at it.
    pub fn bare_cfa(&self) -> Expression {
        Expression::register(self.sp).plus(self.entry_cfa().into())
    }

    /// The CFA of the function that has just returned.
    pub fn cfa_after_return(&self) -> Expression {
        let popped = if self.link.is_none() { 8 } else { 0 };
        Expression::register(self.sp).plus(i64::from(self.entry_cfa()) - popped)
    }

    /// The return address of a program's function whose frame is not there.
    pub fn bare_return_address(&self) -> Expression {
        let on_stack = Expression::register(self.sp).word(0);
        self.link.map_or(on_stack, Expression::register)
    }

    pub fn of(architecture: Option<Architecture>) -> Option<&'static Self> {
        ALL.iter().find(|arch| Some(arch.architecture) == architecture)
    }

    /// The register that perf, or the assembler, calls `name`.
    pub fn register(&self, name: &str) -> Option<Expression> {
        let Self { numbered: (prefix, numbers), named: (first, names), .. } = self;
        let number = name.strip_prefix(prefix).and_then(|number| number.parse().ok());
        let number =
            number.filter(|number| (*numbers.start()..self.general_registers).contains(number));
        let name = name.strip_prefix(self.optional_prefix).unwrap_or(name);
        let named = names.iter().position(|known| *known == name);
        match (named.map(|index| first + index as Register).or(number), self.special) {
            (Some(number), _) => Some(Expression::register(number)),
            (None, [pc, _]) if name == pc => Some(Expression::here()),
            (None, [_, flags]) => (name == flags).then(Expression::flags),
        }
    }

    /// The names that [`Arch::register`] knows, for an error.
    pub fn register_names(&self) -> String {
        let Self { numbered: (prefix, numbers), special: [pc, flags], .. } = self;
        let (first, last, names) = (numbers.start(), numbers.end(), self.named.1.join(", "));
        format!("{prefix}{first} to {prefix}{last}, {names}, {pc} and {flags}")
    }
}

/// The instruction set of a file. The sites of 32-bit x86 and ARM can be listed, but not probed.
pub(crate) fn mode_of(elf: &Elf) -> Option<Mode> {
    const EM_ARM: u16 = 40;
    elf.architecture().map(Mode::of).or((elf.e_machine() == EM_ARM).then_some(Mode::Arm))
}

/// The address and the mode of a function whose symbol has `value`. That is odd for Thumb code.
pub(crate) fn function_start(mode: Mode, value: u64) -> (u64, Mode) {
    match mode {
        Mode::Arm if value & 1 == 1 => (value - 1, Mode::Thumb),
        _ => (value, mode),
    }
}

/// What begins at a mapping symbol of ARM or arm64: code of some mode, or else data.
pub(crate) fn mapping_symbol(name: &[u8]) -> Option<Option<Mode>> {
    match name.get(..2)? {
        b"$a" => Some(Some(Mode::Arm)),
        b"$t" => Some(Some(Mode::Thumb)),
        b"$x" => Some(Some(Mode::Arm64)),
        b"$d" => Some(None),
        _ => None,
    }
}

/// The address that ARM code takes of data among its instructions. What goes into the link
/// register is a return address, and an odd address is Thumb code.
pub(crate) fn data_taken(mode: Mode, instruction: &Instruction) -> Option<u64> {
    match (mode, &instruction.effects[..]) {
        (Mode::Arm | Mode::Thumb, &[Effect::OwnAddress(0..14, data)]) if data % 4 == 0 => {
            Some(data)
        }
        _ => None,
    }
}

/// The addresses that `effects` compute from the program counter. arm64 takes two steps for one.
pub(crate) fn addresses_taken(mode: Mode, effects: impl Iterator<Item = Effect>) -> Vec<u64> {
    let (mut pages, mut taken) = (BTreeMap::new(), Vec::new());
    for effect in effects {
        match (mode, effect) {
            (Mode::Arm64, Effect::OwnAddress(register, page)) => {
                pages.insert(register, page);
            }
            (Mode::Arm64, Effect::Set(_, (base, offset))) => {
                taken.extend(pages.get(&base).map(|page| page.wrapping_add_signed(offset)));
            }
            (_, Effect::OwnAddress(_, address)) => taken.push(address),
            _ => {}
        }
    }
    taken
}
