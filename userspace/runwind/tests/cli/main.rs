// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The command, as far as it works without the module.

mod annotate;
mod diff;
mod folders;
mod help;
mod hostile_names;
mod measures;
mod module_build;
mod other_architectures;
mod outputs;
mod perf_data;
mod planted;
mod probe;
mod queries;
mod record;
mod recordings;
mod report;
mod sframe;
mod sframe_vectors;
mod sites;
mod terminals;
