// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The questions that the walk asks about instructions, whichever set they are from.

mod link_register;
mod roots;
mod x86;

use runwind_core::address::CodeAddress;

use crate::arch::{Arch, Family};
use crate::code::Code;
use crate::rule::Rule;
use link_register::LinkAnalyser;
pub use roots::Root;
pub use x86::Memo;
use x86::X86Analyser;

/// How far the runtime has got with leaving for an exception's handler.
#[derive(Clone, Copy)]
pub enum Landing {
    /// It is writing the handler's registers and address over those of its caller.
    Overwriting,
    /// The handler's registers are loaded, and only the jump remains.
    Jumping,
}

/// Reads the instructions of one [`Family`].
pub trait Analyser {
    /// The rules that the instructions suggest for a frame at `pc`, the most trusted first.
    fn infer(&self, pc: CodeAddress) -> Vec<Rule>;

    /// Whether a call ends at `address`. There is no answer if the code cannot be read.
    fn follows_call(&self, address: u64) -> Option<bool>;

    /// Where each clone returns to that comes shortly before the instruction that holds `address`.
    fn clones_before(&self, address: u64) -> Vec<u64>;

    /// The rule at `pc`, if CFI is not to be trusted there, as in an epilogue.
    fn correction(&self, pc: u64) -> Option<Rule>;

    /// If a frame at `pc`, where CFI gives `rule`, is leaving for an exception's handler: how far.
    fn landing(&self, pc: u64, rule: &Rule) -> Option<Landing>;
}

/// A body of code, and the means to read it.
pub struct AnalysedCode<'a> {
    pub arch: &'static Arch,
    pub code: &'a dyn Code,
    pub analyser: Box<dyn Analyser + 'a>,
}

impl<'a> AnalysedCode<'a> {
    pub fn new(arch: &'static Arch, code: &'a dyn Code, memo: &'a Memo) -> Self {
        let analyser: Box<dyn Analyser> = match &arch.family {
            Family::X86(abi) => Box::new(X86Analyser { arch, abi, code, memo }),
            Family::LinkRegister(abi) => {
                let link = arch.link.expect("the family has a link register");
                Box::new(LinkAnalyser { arch, abi, link, code })
            }
        };
        Self { arch, code, analyser }
    }
}
