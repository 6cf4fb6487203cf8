// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Collections that go on in a temporary file, for whatever grows with the stacks or the samples.

mod record;
mod replay;
mod scratch;
mod sorter;
mod spool;

pub(crate) use record::Record;
pub use replay::Replay;
pub use scratch::Scratch;
pub(crate) use sorter::Sorter;
pub(crate) use spool::Spool;
