// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The core, against sections written out from the specification and a mock process.

mod caching;
mod compiling;
mod decoding;
mod fetching;
mod generated_code;
mod goroutines;
mod machine;
mod malformed;
mod ring;
mod s390x;
mod sections;
mod stepping;
mod store;
mod walking;
