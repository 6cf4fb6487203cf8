// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes, as far as they go without the module.

mod conditions;
mod counts;
mod debug_files;
mod debugger;
mod go;
mod guards;
mod libraries;
mod sites;
mod support;
mod syntax;
mod values;
