// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Finishes the stacks that the kernel module hands off.
//!
//! A [`Finisher`] takes a [`Snapshot`] of a thread and goes on from the module's last frame, by
//! DWARF CFI, SFrame, Go's tables or the instructions themselves. Documentation/development/design.md
//! has the order, and the checks that keep a guess out of a complete stack.

#![forbid(unsafe_code)]

mod address_space;
mod arch;
mod code;
mod dwarf;
mod evaluate;
mod finisher;
mod go;
mod infer;
mod learnt;
mod object;
mod object_cache;
mod registered;
mod registers;
mod rule;
mod sframe;
mod snapshot;
mod strategy;
mod walk;

pub use finisher::{Finisher, SeenGoThread};
pub use go::{
    GoRuntime, GoRuntimeError, GoroutineCopy, GoroutineHeader, GoroutineState, LiveGoroutine,
    LiveMemory,
};
pub use learnt::{Learnt, LearntRule};
pub use object_cache::Objects;
pub use registered::{RegisteredCfi, Registry};
pub use runwind_core::trace::{End, Frame, Method};
pub use snapshot::{Architecture, Chunk, Hijack, Mapping, Snapshot, SpecialRegisters, Walked};
pub use walk::Finished;
