// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Names for sampled stacks, and the formats that they are written in.
//!
//! A [`Symbolizer`] turns each [`RawSample`] into a [`Sample`], whose stacks and names live in
//! [`Tables`]. An [`Output`] and a [`Summary`] take it from there. A [`recording::Reader`] gives
//! the same samples back. An output is an [`Encoder`] and a file; a [`Rotation`] changes the file.
//!
//! Each sample has a weight, which outputs add up. A [`Description`] says what it measures,
//! and names the events that samples come from.
//!
//! ```
//! use runwind_core::trace::{Frame, Method};
//! use runwind_profile::{pack_frame, Format, ObjectId, Output, RawSample, Summary, Symbolizer};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("out.folded");
//! let mut output = Output::with_format(&path, Format::Folded)?;
//! let mut summary = Summary::default();
//! let mut symbolizer = Symbolizer::default();
//! symbolizer.add_object(ObjectId::new(1).unwrap(), b"/usr/bin/prog".to_vec(), None);
//!
//! let frame = Frame { object: 1, offset: 0x40, method: Method::Registers, interrupted: true };
//! let sample = symbolizer.symbolize(&RawSample {
//!     process: b"prog",
//!     user: &[pack_frame(frame)],
//!     ..RawSample::BLANK
//! });
//! summary.add(symbolizer.tables(), &sample);
//! output.write(symbolizer.tables(), &sample)?;
//!
//! output.finish(symbolizer.tables())?;
//! assert_eq!(std::fs::read_to_string(&path)?, "prog;[prog+0x40] 1\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![deny(unsafe_code)]

mod annotation;
mod arrangement;
mod call_paths;
mod description;
mod detached;
mod detail;
pub mod diff;
mod encode;
mod extract;
mod format;
mod frame;
mod grouper;
mod ids;
mod interpreted;
mod interpreted_counts;
pub mod json;
mod labels;
mod latency;
mod layout;
mod losses;
mod object_file;
mod output;
mod overview;
pub mod recording;
mod sample;
pub mod selection;
mod short_paths;
mod spill;
mod stack_end;
mod stacks;
mod state;
mod summary;
mod sums;
mod symbols;
mod tables;
mod tally;
pub mod text;
mod wait;

pub use annotation::{Annotation, AnnotationError, AnnotationRequest};
pub use arrangement::{Arrangement, Grouping, Order};
pub use call_paths::StackCounts;
pub use description::{Description, Quantity, Timestamp};
pub use detached::detach;
pub use detail::Detail;
pub use encode::otlp::OtlpRequests;
pub use encode::split::{Batch, Splitter};
pub use encode::{Context, Encoder, Metadata};
pub use extract::Extract;
pub use format::{Extension, Format};
pub use frame::{lookup_offset, pack_frame, unpack_frame, Frame, FrameKind, ObjectKey, Place};
pub use grouper::Grouper;
pub use ids::{EventId, FrameId, NameId, ObjectId, PlaceId, StackId};
pub use interpreted::{mark_as_interpreter, pack_interpreted};
pub use layout::Layout;
pub use losses::{Flaws, Losses};
pub use output::{
    is_standard_output, partial_path, write_file, write_profile, Output, OutputError, Rotation,
    STANDARD_STREAM,
};
pub use overview::{Interval, Overview, Subject, Totals, Weights};
pub use runwind_client::{PackedFrame, Rate};
pub use runwind_core::address::CodeAddress;
pub use runwind_core::trace::{End, Method};
pub use runwind_symbols::{
    InterpretedFrame, Language, Omission, SiteKind, SourceFunction, SourceFunctions, Value,
};
pub use sample::{Attribute, RawSample, Sample, Site};
pub use spill::{Replay, Scratch};
pub use stack_end::StackEnd;
pub use state::State;
pub use summary::Summary;
pub use symbols::{Prepare, Symbolizer};
pub use tables::Tables;
pub use wait::{Wait, Waker};
