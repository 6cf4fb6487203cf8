// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The classifier, against objdump, libipt and the manuals.

mod disassembly;
mod following;
mod invalid;
mod libipt;
mod listing;
mod objdump;
mod symbolic;
