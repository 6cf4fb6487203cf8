// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What takes samples. Each source hands them to its session's recorder.

pub(crate) mod clock;
mod off_cpu;
pub(crate) mod perf_event;
pub(crate) mod probe;
pub(crate) mod remote;
pub(crate) mod sampling;
pub(crate) mod scope;
mod thread_set;
