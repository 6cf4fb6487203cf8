// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ioctls of the rust_unwind kernel module.
//!
//! A [`Session`] is one open of the device. Documentation/reference/ioctl-abi.md has each call.
//! `cargo run --example hottest_threads` samples the machine, and `--example own_stack` gives the
//! module tables and unwinds itself. Both need the module.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use runwind_client::{Record, Records, Session, Target};
//!
//! let session = Session::open()?;
//! session.start(Target::Thread { tid: 0, inherit: true, on_exec: false }, 99)?;
//! let mut buffer = Vec::new();
//! for record in Records::new(session.read(&mut buffer, Duration::from_secs(1))?) {
//!     if let Record::Trace(trace) = record? {
//!         println!("{} frames", trace.frames().len());
//!     }
//! }
//! # Ok::<(), runwind_client::Error>(())
//! ```

mod described_range;
mod device;
mod error;
mod event;
mod limit;
mod perf_event;
mod probe;
mod record;
mod session;
mod shared_frames;

/// The uapi header, as bindgen translates it.
#[allow(missing_docs, non_camel_case_types)]
#[path = "../../../rust_unwind/uapi/rust_unwind.rs"]
pub mod uapi;

pub use described_range::DescribedRange;
pub use device::Device;
pub use error::{Error, Result};
pub use event::{Event, PmuEvent, Rate};
pub use limit::Limit;
pub use nix::errno::Errno;
pub use perf_event::{bpf_filter_count, PerfAttributes};
pub use probe::{Place, ProbeOptions};
pub use record::{
    Code, Hit, Interpreted, PackedFrame, Record, Records, Sample, Trace, Value, Values, Wait,
    Waker, Weighted,
};
pub use session::{AnsweredFrame, Config, Content, Object, Segment, Session, Step, Target};
pub use shared_frames::{Lineage, SharedFrames};
