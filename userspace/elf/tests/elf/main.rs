// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reading, encoding, converting and caching, judged by gimli, simple-frame-rs and binutils.

mod archives;
mod caching;
mod damage;
mod derived;
mod disputes;
mod encoding;
mod file_kinds;
mod flat_rules;
mod go_table;
mod hard_frames;
mod oracle;
mod packed;
mod real_files;
mod support;
