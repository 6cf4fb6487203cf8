// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Why a probe cannot be made.

use runwind_core::fetch::{MAX_STEPS, MAX_VALUES};
use runwind_symbols::dwarf;

use crate::Spec;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// What is wrong with a probe, or with its object. Names in it are safe to print.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    /// The subject is a file, or an argument.
    #[error("{subject}: {problem}")]
    In { subject: String, problem: Box<Error> },
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Elf(#[from] runwind_elf::Error),
    #[error("its DWARF is malformed: {0}")]
    MalformedDwarf(gimli::Error),
    #[error("cannot read its DWARF: {0}")]
    UnreadableDwarf(dwarf::Error),
    #[error("its BTF is malformed: {0}")]
    MalformedBtf(String),
    #[error("its code is for {0}, and only x86, arm64, s390x and ARM are known")]
    UnknownMachine(String),
    #[error("32-bit programs cannot be probed")]
    NotProbeable,
    #[error("it hides the addresses; run as root, with kernel.kptr_restrict below 2")]
    KallsymsHidden,
    #[error("it is not the kernel that is running")]
    WrongKernel,
    #[error("there is no library or program called {0}; give its path")]
    NoObject(String),

    #[error("cannot read the tracepoints in /sys/kernel/tracing: {0}; run as root, after `mount -t tracefs none /sys/kernel/tracing`")]
    NoTracefs(String),
    #[error("there is no such {what}{suggestion}; `runwind list` shows what there is")]
    NoTracepoint { what: &'static str, suggestion: String },
    #[error("it has no USDT probes")]
    NoUsdtProbes,
    #[error("its format is malformed")]
    MalformedFormat,
    #[error("--latency times calls, so it takes the site entry of a function")]
    NotTimeable,
    #[error("the condition is too complex for a probe")]
    ComplexCondition,
    #[error("it is unavailable at every site ({0}), so the condition cannot be decided")]
    UndecidedCondition(&'static str),

    #[error("no function matches {name}{hint}{suggestion}")]
    NoFunction { name: String, hint: &'static str, suggestion: String },
    #[error("{0} is chosen when the program starts, and its choices were not found")]
    UnresolvedIfunc(String),
    #[error("calls of {0} go straight to the vDSO, which cannot be probed")]
    InVdso(String),
    #[error("all calls of {names} are inlined in {hosts}, and have only the site entry")]
    OnlyInlined { names: String, hosts: String },
    #[error("the function at {0:#x} has no symbol")]
    UnnamedHost(u64),
    #[error("there are too many")]
    TooManyInlinedCalls,
    #[error("its DWARF describes too many calls")]
    TooManyDwarfCalls,
    #[error("{function} has more than {limit} parts")]
    TooManyParts { function: String, limit: usize },
    #[error("+{offset:#x} is not the start of an instruction of {function}; {}", nearest_text(.nearest))]
    NotBoundary { function: String, offset: u64, nearest: Vec<u64> },
    #[error("+{offset:#x} is beyond {function}, which has {size:#x} bytes")]
    BeyondFunction { function: String, offset: u64, size: u64 },
    #[error("a probe can fetch at most {MAX_VALUES} values in {MAX_STEPS} steps")]
    TooManyValues,

    // The problems of an argument.
    #[error("the function has no debug information; {advice}, or use $arg1, %REGISTER or @SYMBOL")]
    NoDebugInfo { advice: &'static str },
    #[error("there is no such symbol")]
    NoSymbol,
    #[error("the registers are {known}")]
    NoRegister { known: String },
    #[error("there is no such variable; the function has {known}{suggestion}")]
    NoVariable { known: String, suggestion: String },
    #[error("there is no such field; the tracepoint has {known}{suggestion}")]
    NoField { known: String, suggestion: String },
    #[error("a tracepoint has no registers; name a field")]
    RegisterOfTracepoint,
    #[error("a string can only be compared with a \"string\", by ==, != or ^=")]
    StringAsNumber,
    #[error("it is a number; to compare the text that it points to, add :string or :ustring")]
    NumberAsString,
    #[error("a condition cannot have a float")]
    FloatInCondition,
    #[error("an unsigned number is never negative; give it a signed type, such as :s32 or :s64")]
    MixedSigns,
    #[error("there is no such variable, and the function has none")]
    NoVariables,
    #[error("the function returns nothing")]
    NoResult,
    #[error("{record} has no member {name}; it has {known}{suggestion}")]
    NoMember { record: String, name: String, known: String, suggestion: String },
    #[error("nothing describes the members of {0}")]
    OpaqueRecord(String),
    #[error("its type is not known, as there is no debug information for it")]
    UnknownType,
    #[error("the size of its elements is not known")]
    UnknownElementSize,
    #[error("index {index} is beyond the {length} elements of the array")]
    BeyondArray { index: u32, length: u64 },
    #[error("that is a pointer; write ->{0}")]
    DotAfterPointer(String),
    #[error("that is not a pointer; write .{0}")]
    ArrowAfterRecord(String),
    #[error("what comes before ->{0} is not a pointer")]
    NotPointer(String),
    #[error("what comes before {0} is not a struct or a union")]
    NotRecord(String),
    #[error("what comes before [{0}] has no elements")]
    NotArray(u32),
    #[error("it does not hold an address")]
    NotAddress,
    #[error("it is neither a pointer nor an array of characters")]
    NotString,
    #[error("it is an array of something other than characters")]
    NotCharacters,
    #[error("it is neither a number of up to 64 bits nor a string")]
    NotScalar,
    #[error("it stands for several values")]
    SeveralValues,
    #[error("it is an array; add an [INDEX]")]
    WholeArray,
    #[error("it is a struct; name a member")]
    WholeRecord,
}

impl Error {
    /// The part of the text of `spec` that is wrong, if one can be named.
    pub fn position_in(&self, spec: &Spec) -> Option<usize> {
        match self {
            Self::In { subject, .. } => spec.position_of(subject),
            Self::NoFunction { .. } | Self::NoTracepoint { .. } => spec.position_of(&spec.function),
            _ => None,
        }
    }
}

// `#[from]` would make the cause a source too, and it would be printed twice.
impl From<gimli::Error> for Error {
    fn from(cause: gimli::Error) -> Self {
        Self::MalformedDwarf(cause)
    }
}

impl From<dwarf::Error> for Error {
    fn from(cause: dwarf::Error) -> Self {
        match cause {
            dwarf::Error::Malformed(cause) => Self::MalformedDwarf(cause),
            _ => Self::UnreadableDwarf(cause),
        }
    }
}

fn nearest_text(nearest: &[u64]) -> String {
    match nearest {
        [before, after] => format!("the nearest are +{before:#x} and +{after:#x}"),
        [only] => format!("the nearest is +{only:#x}"),
        _ => "it has none".to_owned(),
    }
}
