// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of Go's runtime whose frame sizes alone do not lead to their callers.

use runwind_core::arch::Architecture;

use super::{GoFunction, WRITES_SP};
use crate::Elf;

/// No function that switches stacks is longer.
const SWITCH_CODE_LIMIT: usize = 1024;

/// How the frame of a Go function is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoFrameKind {
    /// By its size.
    Ordinary,
    /// It has no caller.
    Outermost,
    /// A signal handler has made it look as if the interrupted instruction had called it.
    Injected,
    /// C code calls it, so it saves registers as C does, where the table does not say.
    CalledFromC,
    /// It goes between a goroutine's stack and its thread's.
    Switch(GoSwitch),
    /// It starts a thread, which goes on in it on another stack and has no caller.
    Clone,
    /// It sets SP in some other way, as to align it or to call the vDSO.
    WritesSp,
}

/// The runtime's functions that switch stacks, by their names there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoSwitch {
    /// Calls a function on the system stack, and comes back.
    Systemstack,
    /// Grows the goroutine's stack, or gives way to another goroutine.
    Morestack,
    /// Leaves the goroutine for the scheduler.
    Mcall,
    /// Resumes a goroutine.
    Gogo,
    /// Calls C on the system stack.
    Asmcgocall,
    /// Calls Go on the goroutine's stack, on behalf of C.
    Cgocallback,
}

/// The frame that `asmcgocall` makes on the system stack.
pub struct CgoCall {
    /// Its bytes.
    pub size: u64,
    /// What SP is then rounded down to a multiple of.
    pub alignment: u64,
    /// The assembler has added it to the function's own frame sizes.
    pub is_counted: bool,
    /// Where it has the `g`.
    pub goroutine_slot: u64,
    /// Where it has how far SP was below the top of the goroutine's stack.
    pub depth_slot: u64,
}

impl GoFunction<'_> {
    /// The instructions of a function that switches stacks. `elf` is the file of its table.
    pub(crate) fn switch_code(&self, elf: &Elf) -> Vec<u8> {
        let size = self.code.clone().count().min(SWITCH_CODE_LIMIT);
        elf.read(self.code.start, size).unwrap_or_default()
    }

    /// The frame that it makes on the system stack, if it is the `asmcgocall` of `elf`.
    pub fn cgo_call(&self, elf: &Elf) -> Option<CgoCall> {
        if self.frame_kind() != GoFrameKind::Switch(GoSwitch::Asmcgocall) {
            return None;
        }
        // Older versions of Go leave room for Windows's arguments too, by `sub $64, %rsp`.
        let is_older =
            || self.switch_code(elf).windows(4).any(|code| code == [0x48, 0x83, 0xec, 64]);
        let (size, alignment, is_counted, goroutine_slot, depth_slot) = match elf.architecture()? {
            Architecture::X86_64 if is_older() => (64, 16, false, 48, 40),
            Architecture::X86_64 => (16, 16, false, 8, 0),
            Architecture::Arm64 => (16, 1, false, 0, 8),
            Architecture::S390x => (176, 8, true, 168, 160),
            Architecture::I386 => return None,
        };
        Some(CgoCall { size, alignment, is_counted, goroutine_slot, depth_slot })
    }

    /// Whether it takes a preempted goroutine off its thread, and goes on to the scheduler.
    pub fn preempts(&self) -> bool {
        matches!(self.name, b"runtime.goschedImpl" | b"runtime.preemptPark")
    }

    /// The frame that its prologue makes. Assembly may lower SP further, and the return address
    /// stays where it was.
    pub fn prologue_size(&self) -> u32 {
        self.frame_sizes().map(|(_, size)| size).find(|&size| size != 0).unwrap_or(0)
    }

    /// How its frame is left.
    pub fn frame_kind(&self) -> GoFrameKind {
        // A wrapper for the other calling convention has the same name, and is not in assembly.
        if !self.is_assembly() {
            let is_injected = self.name == b"runtime.sigpanic";
            return if is_injected { GoFrameKind::Injected } else { GoFrameKind::Ordinary };
        }
        match self.name {
            b"runtime.goexit" | b"runtime.mstart" | b"runtime.rt0_go" => GoFrameKind::Outermost,
            b"runtime.asyncPreempt" | b"runtime.sigpanic0" => GoFrameKind::Injected,
            b"crosscall2" | b"_cgo_topofstack" | b"setg_gcc" => GoFrameKind::CalledFromC,
            name if name.starts_with(b"_rt0_") && name.ends_with(b"_lib") => {
                GoFrameKind::CalledFromC
            }
            b"runtime.clone" => GoFrameKind::Clone,
            b"runtime.systemstack" => GoFrameKind::Switch(GoSwitch::Systemstack),
            b"runtime.morestack" => GoFrameKind::Switch(GoSwitch::Morestack),
            b"runtime.mcall" => GoFrameKind::Switch(GoSwitch::Mcall),
            b"gogo" => GoFrameKind::Switch(GoSwitch::Gogo),
            b"runtime.asmcgocall" => GoFrameKind::Switch(GoSwitch::Asmcgocall),
            b"runtime.cgocallback" => GoFrameKind::Switch(GoSwitch::Cgocallback),
            _ if self.flags & WRITES_SP != 0 => GoFrameKind::WritesSp,
            _ => GoFrameKind::Ordinary,
        }
    }
}
