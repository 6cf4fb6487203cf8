// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What Documentation/limits.md promises, but for races: those are in `stress`.

mod access;
mod isolation;
mod limits;
mod memory;
mod padding;
mod unreadable;
