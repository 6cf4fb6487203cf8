// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where V8 keeps things. Its `v8dbg_` constants give the numbers of types and some offsets. The rest
//! is fixed for each of Node's major versions, whose V8 does not change.

use std::ops::{Range, RangeInclusive};

use runwind_elf::{Architecture, Elf};

use super::innermost::{arm64, x86_64, Machine};
use crate::symbols::Symbols;
use crate::thread_block::ThreadLocalBlock;

const THREAD_DATA: &[u8] = b"_ZN2v88internal34g_current_per_isolate_thread_data_E";
const BYTECODE_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
const OPERAND_COUNTS: &str =
    "_ZZN2v88internal29TranslationOpcodeOperandCountENS0_17TranslationOpcodeEE6counts";

/// Slots of a frame, from its frame pointer.
pub(super) mod frame {
    const fn below(bytes: u64) -> u64 {
        bytes.wrapping_neg()
    }

    pub(in super::super) const CALLER: u64 = 0;
    pub(in super::super) const RETURN_ADDRESS: u64 = 8;
    /// The context of a function, or else twice the frame's type.
    pub(in super::super) const MARKER: u64 = below(8);
    pub(in super::super) const FUNCTION: u64 = below(16);
    pub(in super::super) const BYTECODE: u64 = below(32);
    /// Baseline code has a pointer here.
    pub(in super::super) const BYTECODE_OFFSET: u64 = below(40);
    /// Where JavaScript has called a builtin that is written in C++: its function.
    pub(in super::super) const EXIT_FUNCTION: u64 = 24;
    /// Where C++ has called JavaScript: the isolate's fields of that time.
    pub(in super::super) const SAVED_FAST_CALLER: [u64; 2] = [below(72), below(80)];
}

/// Fields of an isolate.
pub(super) struct Isolate {
    /// The address of its first builtin, which may be in a copy near its compiled code.
    pub(super) builtins: u64,
    /// It is 0 unless the thread has called JavaScript.
    pub(super) entry_sp: u64,
    /// The frame through which JavaScript has called C++, while that runs.
    pub(super) exit_frame: u64,
    /// The FP and the PC of code that has called C without such a frame.
    pub(super) fast_caller: [u64; 2],
    /// Such C may call JavaScript.
    pub(super) saves_fast_caller: bool,
}

/// Fields of a `SharedFunctionInfo`.
pub(super) struct Shared {
    /// A string, or a `ScopeInfo` that holds it.
    pub(super) name: u64,
    pub(super) script: u64,
    /// The lowest bits are its kind.
    pub(super) flags: u64,
    /// It numbers the functions of a script, from 0 for its body.
    pub(super) literal_id: u64,
}

/// Fields of a `Code`.
pub(super) struct Code {
    /// Bytecode for baseline code, or else the data for deoptimising it.
    pub(super) data: u64,
    pub(super) positions: u64,
    pub(super) start: u64,
    pub(super) flags: u64,
    pub(super) size: u64,
    /// The bytes between the map of its instructions and the first of them.
    pub(super) header: u64,
    /// Maglev's and TurboFan's are the next two.
    pub(super) baseline_kind: u64,
}

/// Indices in the data for deoptimising.
pub(super) struct Deoptimisation {
    pub(super) literals: u64,
    /// It numbers an isolate's optimised code. The function, its inlined calls and the offset of its
    /// exits come next, then two counts, and then three words for each exit.
    pub(super) id: u64,
}

impl Deoptimisation {
    pub(super) fn first_exit(&self) -> u64 {
        self.id + 6
    }
}

pub(super) struct Types {
    pub(super) functions: RangeInclusive<u64>,
    pub(super) script: u64,
    pub(super) scope: u64,
    pub(super) bytecode: u64,
    /// From Node 24 on, optimised code may refer to a function through this.
    pub(super) wrapper: Option<u64>,
    /// In Node 20, a function under a debugger has this in the place of its script.
    pub(super) debug_info: Option<u64>,
    pub(super) entry_frames: [u64; 2],
    pub(super) builtin_exit_frame: u64,
}

pub(super) struct V8 {
    pub(super) machine: &'static Machine,
    pub(super) builtins: Range<u64>,
    /// How far into those the handlers of bytecodes start.
    pub(super) handlers: u64,
    pub(super) thread_block: ThreadLocalBlock,
    /// Where that points to the thread's isolate and number.
    pub(super) thread_data: u64,
    pub(super) isolate: Isolate,
    pub(super) types: Types,
    pub(super) function_shared: u64,
    pub(super) shared: Shared,
    pub(super) code: Code,
    pub(super) deoptimisation: Deoptimisation,
    pub(super) bytecode_positions: u64,
    pub(super) bytecode_start: u64,
    /// The size of each bytecode, for each of the three widths of operands.
    pub(super) bytecode_sizes: Vec<u8>,
    /// A `ScopeInfo` has the function's place in the source before its variables, and raw flags.
    pub(super) has_fixed_scopes: bool,
    /// Each offset in a table of positions ends in two flags, and has no sign.
    pub(super) has_flagged_offsets: bool,
    /// Where Maglev is on by default: the number of operands for each opcode of a translation.
    pub(super) operand_counts: Option<Vec<u32>>,
    /// The kinds of function that initialise an instance's fields. As many for static ones follow.
    pub(super) initialiser_kinds: Range<u64>,
}

impl V8 {
    pub(super) fn of(elf: &Elf, builtins: Range<u64>) -> Result<Self, String> {
        let symbols = Symbols::read(elf);
        let bytes = |name: &str| {
            let symbol = symbols.find(name)?;
            // A constant that is 0 may be in no file.
            let zeros = |_| vec![0; 4];
            Some(elf.read(symbol.address, symbol.size.min(4096) as usize).unwrap_or_else(zeros))
        };
        let number = |name: &str| Some(u64::from(u32::from_le_bytes(*bytes(name)?.first_chunk()?)));
        let version = |part| number(&format!("_ZN2v88internal7Version6{part}_E"));
        let version = version("major").zip(version("minor")).ok_or("V8 without a version")?;
        let name = format!("V8 {}.{}", version.0, version.1);
        if machine(elf, version).is_none() {
            return Err(format!("{name} for {}", elf.machine_name()));
        }
        let constant = |name: &str| number(&format!("v8dbg_{name}"));
        if constant("TaggedSize") != Some(8) {
            return Err(format!("{name} with compressed pointers"));
        }
        let (Some(thread_data), Some(sizes)) =
            (elf.thread_local_offset(THREAD_DATA), bytes(BYTECODE_SIZES))
        else {
            return Err(format!("{name} without symbols"));
        };
        let words = |bytes: Vec<u8>| {
            bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
        };
        let counts = bytes(OPERAND_COUNTS).map(words);
        Self::of_version(elf, version, &constant, (builtins, thread_data, sizes, counts))
            .ok_or(name)
    }

    fn of_version(
        elf: &Elf,
        version: (u64, u64),
        constant: &dyn Fn(&str) -> Option<u64>,
        (builtins, thread_data, bytecode_sizes, operand_counts): (
            Range<u64>,
            u64,
            Vec<u8>,
            Option<Vec<u32>>,
        ),
    ) -> Option<Self> {
        let (node, first_builtin, entry_sp, exit_frame, fast_caller) = match version {
            (11, 3) => (20, 72, 416, 384, [232, 240]),
            (12, 4) => (22, 80, 424, 272, [240, 248]),
            (13, 6) => (24, 88, 472, 320, [296, 288]),
            (14, 1) => (25, 88, 480, 328, [304, 296]),
            (14, 6) => (26, 88, 480, 328, [304, 296]),
            _ => return None,
        };
        let type_of = |class: &str, name: &str| constant(&format!("type_{class}__{name}_TYPE"));
        let first_function = type_of("JSFunction", "JS_FUNCTION")?;
        let marker = |name: &str| Some(constant(&format!("frametype_{name}Frame"))? << 1);
        let (data, positions, flags, size) = match node {
            20 => (16, 24, 48, 56),
            22 => (8, 16, 48, 52),
            _ => (8, 16, 52, 56),
        };
        let (name, script) = if node < 24 { (16, 32) } else { (24, 40) };
        let machine = machine(elf, version)?;
        let shared_flags = constant("class_SharedFunctionInfo__flags__int")?;
        Some(Self {
            machine,
            handlers: first_handler(elf, machine, &builtins)?,
            builtins,
            thread_block: ThreadLocalBlock::of(elf)?,
            thread_data,
            isolate: Isolate {
                builtins: first_builtin,
                entry_sp,
                exit_frame,
                fast_caller,
                saves_fast_caller: node >= 24,
            },
            types: Types {
                functions: first_function
                    ..=constant("LastJSFunctionType").unwrap_or(first_function + 15),
                script: type_of("Script", "SCRIPT")?,
                scope: type_of("ScopeInfo", "SCOPE_INFO")?,
                bytecode: type_of("BytecodeArray", "BYTECODE_ARRAY")?,
                wrapper: type_of("SharedFunctionInfoWrapper", "SHARED_FUNCTION_INFO_WRAPPER"),
                debug_info: type_of("DebugInfo", "DEBUG_INFO").filter(|_| node == 20),
                entry_frames: [marker("Entry")?, marker("ConstructEntry")?],
                builtin_exit_frame: marker("BuiltinExit")?,
            },
            function_shared: constant("class_JSFunction__shared__SharedFunctionInfo")?,
            shared: Shared { name, script, flags: shared_flags, literal_id: shared_flags + 4 },
            code: Code {
                data,
                positions,
                start: 40,
                flags,
                size,
                header: constant("class_InstructionStream__instruction_start__uintptr_t")?,
                baseline_kind: constant("CodeKindBaseline")?,
            },
            deoptimisation: Deoptimisation {
                literals: constant("DeoptimizationDataLiteralArrayIndex")?,
                id: constant("DeoptimizationDataOptimizationIdIndex")?,
            },
            bytecode_positions: if node == 20 { 32 } else { 24 },
            bytecode_start: constant("class_BytecodeArray__data__uintptr_t")?,
            bytecode_sizes,
            has_fixed_scopes: node >= 24,
            has_flagged_offsets: node >= 25,
            operand_counts: if node >= 24 { Some(operand_counts?) } else { None },
            initialiser_kinds: if node >= 26 { 24..26 } else { 24..25 },
        })
    }
}

/// Only Node 20's fields are known for arm64.
fn machine(elf: &Elf, version: (u64, u64)) -> Option<&'static Machine> {
    match (elf.architecture()?, version) {
        (Architecture::X86_64, _) => Some(&x86_64::MACHINE),
        (Architecture::Arm64, (11, 3)) => Some(&arm64::MACHINE),
        _ => None,
    }
}

fn first_handler(elf: &Elf, machine: &Machine, builtins: &Range<u64>) -> Option<u64> {
    let code = elf.read(builtins.start, (builtins.end - builtins.start) as usize).ok()?;
    let is_first =
        |block: &[u8]| machine.first_handler.iter().any(|start| block.starts_with(start));
    Some(
        code.chunks(machine.code_alignment as usize).position(is_first)? as u64
            * machine.code_alignment,
    )
}
