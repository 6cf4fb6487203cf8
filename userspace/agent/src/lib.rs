// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `runwind agent` does with its samples, without its arguments and printing.
//!
//! Both [`Recordings`] and [`Export`] are an [`Exporter`](runwind_recorder::Exporter). The first
//! keeps a recording of each interval in a [`Folder`]. The second turns each interval into requests,
//! which wait in that folder until another thread has sent them to a [`Server`].

#![deny(unsafe_code)]

mod cgroup;
mod encode;
mod export;
mod folder;
mod metrics;
mod owners;
mod pods;
mod recordings;
mod resource;
mod retention;
mod upload;

use std::sync::Arc;
use std::time::Duration;

use runwind_profile::Description;

pub use encode::Protocol;
pub use export::Export;
pub use folder::Folder;
pub use metrics::Metrics;
pub use recordings::Recordings;
pub use resource::Host;
pub use retention::Bounds;
pub use upload::{Credentials, Server};

/// Takes a line that is safe to print, and has no secret.
pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

/// Looks up a variable of the environment. One that is empty counts as not set.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What both kinds of exporter are given.
pub struct Settings {
    /// What is sampled, and from when.
    pub description: Description,
    /// How long each profile or recording lasts.
    pub interval: Duration,
    /// Where recordings are kept, or requests wait.
    pub folder: Folder,
    /// How much of them stays there.
    pub bounds: Bounds,
    /// Counts what becomes of samples.
    pub metrics: Arc<Metrics>,
    /// Hears of trouble that does not end the run.
    pub log: Log,
}
