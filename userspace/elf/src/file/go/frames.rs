// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The functions of Go's runtime whose frame sizes alone do not lead to their callers.

use super::{GoFunction, WRITES_SP};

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

impl GoFunction<'_> {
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
