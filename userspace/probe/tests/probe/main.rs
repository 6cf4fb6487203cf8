// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes, as far as they go without the module.

mod guards;
mod sites;
mod support;
mod syntax;
