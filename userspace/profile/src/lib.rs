// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names for sampled stacks, and the formats that they are written in.
//!
//! A [`Symbolizer`] turns each [`RawSample`] into a [`Sample`], whose stacks and names live in
//! [`Tables`]. An [`Output`] and a [`Summary`] take it from there. A [`recording::Reader`] gives
//! the same samples back.
//!
//! Each sample has a weight, which outputs add up. A [`Description`] says what it measures,
//! and names the events that samples come from.
//!
//! ```
//! use runwind_profile::{End, Method, Output, RawFrame, RawSample, Summary, Symbolizer};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("out.folded");
//! let mut output = Output::create(&path)?;
//! let mut summary = Summary::default();
//! let mut symbolizer = Symbolizer::new();
//! symbolizer.add_object(1, b"/usr/bin/prog".to_vec(), None);
//!
//! let frame = RawFrame { object: 1, offset: 0x40, method: Method::Registers, interrupted: true };
//! let sample = symbolizer.symbolize(&RawSample {
//!     time: 0,
//!     pid: 7,
//!     tid: 7,
//!     cpu: 0,
//!     process: b"prog",
//!     kernel: &[],
//!     user: &[frame],
//!     end: End::Outermost,
//!     handed_off: false,
//!     weight: 1,
//!     off_cpu: false,
//!     is_hit: false,
//! });
//! summary.add(symbolizer.tables(), &sample);
//! output.write(symbolizer.tables(), &sample)?;
//!
//! output.finish(symbolizer.tables())?;
//! assert_eq!(std::fs::read_to_string(&path)?, "prog;[prog+0x40] 1\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

mod call_tree;
mod description;
mod detail;
pub mod json;
mod layout;
mod losses;
mod output;
mod overview;
pub mod recording;
mod sample;
mod summary;
mod symbols;
mod tables;
pub mod text;

pub use description::{Description, EventId, Moment, Quantity, Rate};
pub use detail::Detail;
pub use layout::Layout;
pub use losses::Losses;
pub use output::{
    is_standard_output, partial_path, write_file, Extension, Format, Output, OutputError,
    STANDARD_STREAM,
};
pub use overview::Overview;
pub use runwind_symbols::Value;
pub use sample::{Attribute, End, Method, RawFrame, RawSample, Sample, Site, SiteKind};
pub use summary::Summary;
pub use symbols::Symbolizer;
pub use tables::{Frame, FrameId, NameId, ObjectKey, Place, PlaceId, StackId, Tables};
