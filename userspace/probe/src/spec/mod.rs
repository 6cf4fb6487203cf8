// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The text of a probe: `OBJECT:FUNCTION:SITE [ARG...] [if CONDITION]`.

mod condition;
mod parser;

use std::fmt;

use runwind_symbols::text::printable;

pub use condition::{Condition, Operator, Term};
pub use parser::number;

/// The OBJECT that stands for the kernel and its modules.
pub const KERNEL: &str = "kernel";

/// A probe, as its text has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// The text, without the blanks around it.
    pub text: String,
    /// The text without the arguments and the condition.
    pub name: String,
    /// A path, the name of a library or a program, or [`KERNEL`].
    pub object: String,
    /// A name or a glob. That of a tracepoint has its group or its provider, and a colon, before it.
    pub function: String,
    /// Where in the function.
    pub site: Site,
    /// What each hit fetches.
    pub arguments: Vec<ArgumentSpec>,
    /// What must hold for there to be a hit.
    pub condition: Option<Condition>,
    /// What the run makes of it. No text says this.
    pub usage: Usage,
}

/// What a run makes of a spec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// No other spec of the run has it.
    pub number: u32,
    /// Each call is followed to its return.
    pub is_timed: bool,
    /// Only one hit in this many is taken, at random.
    pub period: Option<u64>,
}

/// Where in a function a probe goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Site {
    /// The function's first instruction.
    Entry,
    /// Each instruction that leaves the function.
    Return,
    /// The instruction at this offset.
    Offset(u64),
    /// The instructions whose offset in hexadecimal, without `0x`, matches this glob.
    Offsets(String),
    /// No function's: it is a tracepoint of the kernel's, or a USDT probe of a program's.
    Tracepoint,
}

/// One ARG.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArgumentSpec {
    /// The NAME, or else the text of the source.
    pub name: String,
    /// What to read.
    pub source: Source,
    /// The TYPE.
    pub kind: Option<Type>,
    /// It ends in `@user`.
    pub is_user: bool,
}

/// What an argument reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A variable, and the way from it.
    Variable(String, Vec<Access>),
    /// `$retval`, and the way from it.
    Result(Vec<Access>),
    /// `@SYMBOL`, and the way from it.
    Symbol(String, Vec<Access>),
    /// `@ADDRESS`.
    Address(u64),
    /// `%REG`.
    Register(String),
    /// `$argN`, counted from 0.
    Position(usize),
    /// `+OFFSET(SOURCE)`, or with `is_user`, `+uOFFSET(SOURCE)`.
    Memory {
        /// What holds the address.
        base: Box<Source>,
        /// What is added to it.
        offset: i64,
        /// The memory is the user's.
        is_user: bool,
    },
    /// `$params`.
    Parameters,
    /// `$vars`.
    Variables,
}

/// One step into a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    /// `.NAME`
    Member(String),
    /// `->NAME`
    Pointee(String),
    /// `[N]`
    Index(u32),
}

/// How an argument is shown. Sizes are in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// `uN`
    Unsigned(u8),
    /// `sN`
    Signed(u8),
    /// `xN`
    Hexadecimal(u8),
    /// `string`
    String,
    /// `ustring`
    UserString,
    /// `bWIDTH@SHIFT/CONTAINER`
    Bits {
        /// The number of bits.
        width: u8,
        /// The number of bits below them.
        shift: u8,
        /// The size of the number that holds them.
        container: u8,
    },
}

impl Spec {
    /// Whether it probes the kernel.
    pub fn is_kernel(&self) -> bool {
        self.object == KERNEL
    }

    /// The arguments, and the operands of the condition.
    pub fn sources(&self) -> impl Iterator<Item = &ArgumentSpec> {
        self.arguments.iter().chain(self.condition.iter().flat_map(|condition| &condition.operands))
    }

    /// Where `word` is in the text, in bytes. A name among the arguments is looked for there first.
    pub fn position_of(&self, word: &str) -> Option<usize> {
        let stands_alone = |&at: &usize| {
            !self.text[..at].ends_with(parser::is_name_character)
                && !self.text[at + word.len()..].starts_with(parser::is_name_character)
        };
        let places = || self.text.match_indices(word).map(|(at, _)| at).filter(stands_alone);
        let is_place = word == self.function;
        places().find(|&at| is_place || at >= self.name.len()).or_else(|| places().next())
    }

    /// Reads `text` as an ARG, and adds that unless an argument has its name, which it returns.
    pub fn ensure_argument(&mut self, text: &str) -> Result<String, SyntaxError> {
        let argument = parser::only_argument(text, self)?;
        let name = argument.name.clone();
        if self.arguments.iter().all(|own| own.name != name) {
            self.arguments.push(argument);
        }
        Ok(name)
    }
}

/// A mistake in the text. It displays as three lines, the last of which points at the place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    text: String,
    /// The offset in `text`, in bytes.
    position: usize,
    /// What is wrong.
    pub problem: String,
}

impl SyntaxError {
    /// Where it is, in characters, from 1.
    pub fn column(&self) -> usize {
        self.text[..self.position].chars().count() + 1
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indent = " ".repeat(printable(&self.text.as_bytes()[..self.position]).chars().count());
        let (column, text) = (self.column(), printable(self.text.as_bytes()));
        write!(out, "syntax error in column {column}: {}\n  {text}\n  {indent}^", self.problem)
    }
}

impl std::error::Error for SyntaxError {}
