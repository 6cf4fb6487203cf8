// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What this crate knows of each architecture that has SFrame, beyond its [`Convention`].

use gimli::Vendor;
use object::elf::{self, RelocationType};
use runwind_core::arch::{Architecture, Convention};
use runwind_core::rule::{Base, Recovery, Register, Rule};
use runwind_core::sframe::Abi;

pub(crate) struct Arch {
    pub architecture: Architecture,
    pub convention: &'static Convention,
    /// SFrame's ABIs for its little-endian and its big-endian files.
    pub abis: [Option<Abi>; 2],
    /// Whose extensions its CFI has.
    pub vendor: Vendor,
    /// Rules may read the registers below this number.
    pub register_count: u16,
    /// The relocation that adds the load address to a pointer.
    pub relative: RelocationType,
    /// The PC-relative relocations, each with the size of its field.
    pub pc_relative: [(RelocationType, usize); 2],
    /// The relocations for a module's number, a TLS descriptor, and an offset from the thread pointer.
    pub thread_local: [Option<RelocationType>; 3],
    /// A program's thread-local variables follow this many bytes at the thread pointer, or else end there.
    pub thread_header: Option<u64>,
    /// Which 32-bit word of `DT_HASH` has the number of symbols.
    pub symbol_count_word: usize,
    /// Go code saves FP in the word below the return address, and points FP there.
    pub go_keeps_fp: bool,
}

static ALL: [Arch; 3] = [
    Arch {
        architecture: Architecture::X86_64,
        convention: Architecture::X86_64.convention(),
        abis: [Some(Abi::Amd64), None],
        vendor: Vendor::Default,
        register_count: 16,
        relative: elf::R_X86_64_RELATIVE,
        pc_relative: [(elf::R_X86_64_PC32, 4), (elf::R_X86_64_PC64, 8)],
        thread_local: [
            Some(elf::R_X86_64_DTPMOD64),
            Some(elf::R_X86_64_TLSDESC),
            Some(elf::R_X86_64_TPOFF64),
        ],
        thread_header: None,
        symbol_count_word: 1,
        go_keeps_fp: true,
    },
    Arch {
        architecture: Architecture::Arm64,
        convention: Architecture::Arm64.convention(),
        abis: [Some(Abi::Aarch64Little), Some(Abi::Aarch64Big)],
        vendor: Vendor::AArch64,
        register_count: 32,
        relative: elf::R_AARCH64_RELATIVE,
        pc_relative: [(elf::R_AARCH64_PREL32, 4), (elf::R_AARCH64_PREL64, 8)],
        thread_local: [
            Some(elf::R_AARCH64_TLS_DTPMOD),
            Some(elf::R_AARCH64_TLSDESC),
            Some(elf::R_AARCH64_TLS_TPREL),
        ],
        thread_header: Some(16),
        symbol_count_word: 1,
        go_keeps_fp: true,
    },
    Arch {
        architecture: Architecture::S390x,
        convention: Architecture::S390x.convention(),
        abis: [None, Some(Abi::S390x)],
        vendor: Vendor::Default,
        register_count: 32,
        relative: elf::R_390_RELATIVE,
        pc_relative: [(elf::R_390_PC32, 4), (elf::R_390_PC64, 8)],
        thread_local: [Some(elf::R_390_TLS_DTPMOD), None, Some(elf::R_390_TLS_TPOFF)],
        thread_header: None,
        // Its hash table has entries of 64 bits.
        symbol_count_word: 3,
        go_keeps_fp: false,
    },
];

impl Arch {
    pub(crate) fn of(architecture: Architecture) -> Option<&'static Self> {
        ALL.iter().find(|arch| arch.architecture == architecture)
    }

    /// The rule at a function's first instruction.
    pub(crate) fn entry_rule(&self) -> Rule {
        let Convention { sp, link, .. } = *self.convention;
        let cfa = Recovery::Value(Base::Register(Register(sp)), self.convention.entry_cfa());
        let ra = if link.is_some() { Recovery::Retained } else { Recovery::Saved(Base::Cfa, -8) };
        Rule { cfa, ra, fp: Recovery::Retained, ..Rule::OUTERMOST }
    }
}
