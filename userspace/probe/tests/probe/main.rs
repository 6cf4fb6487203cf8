// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes, as far as they go without the module.

mod debug_files;
mod guards;
mod sites;
mod support;
mod syntax;
