// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What `runwind record`, `top`, `probe` and `stack` do, without their arguments and printing.
//!
//! [`Targets`] say what is followed, and a [`Measure`] or [`Probes`] when it is sampled. [`run`]
//! then starts any command, and feeds a [`Sink`] until the end. [`thread_stacks`] takes one sample
//! of each thread instead. Errors are worded for the user.

mod confinement;
mod events;
mod goroutines;
mod measure;
mod mutexes;
mod outlet;
mod probe;
mod process;
mod run;
mod signals;
mod sink;
mod targets;
mod threads;
mod wakers;
mod workload;

use anyhow::{ensure, Result};
use nix::sys::resource::{getrlimit, setrlimit, Resource};
use runwind_client::{Session, Target};

pub use confinement::{Confinement, CpuList};
pub use events::{known_events, NamedEvent};
pub use goroutines::Goroutine;
pub use measure::{allowed_frequency, Measure};
pub use mutexes::{Mutexes, Owner};
pub use outlet::{Exporter, LiveView};
pub use probe::{open_program, Hits, InSpec, Probes};
pub use process::Process;
pub use run::run;
pub use signals::catch_size_limit;
pub use sink::{Sink, CGROUP_ATTRIBUTE};
pub use targets::Targets;
pub use threads::{thread_stacks, Stacks, Thread, Trace};
pub use workload::CannotRun;

/// Hears what a run has to tell while it goes on.
pub trait Observer {
    /// Something may be missing from the profile. The text is safe to print.
    fn warn(&mut self, warning: &str);
    /// Objects went without tables or names. There may be hundreds of lines.
    fn warn_of_objects(&mut self, warnings: &[String]);
    /// Sampling goes on. This comes many times a second.
    fn sampling(&mut self, session: &Session);
    /// Sampling is over, or has failed.
    fn sampling_ended(&mut self);
    /// Debug information takes long to read. A signal ends the wait.
    fn awaiting_debug_info(&mut self);
}

/// Makes the session follow a target. It runs between fork and exec too, so it must not allocate.
pub trait Start:
    Fn(&Session, Target) -> runwind_client::Result<()> + Copy + Send + Sync + 'static
{
}
impl<F: Fn(&Session, Target) -> runwind_client::Result<()> + Copy + Send + Sync + 'static> Start
    for F
{
}

/// Fails unless the module has `feature`, which takes a kernel with `CONFIG_option`.
fn require_feature(session: &Session, feature: u32, action: &str, option: &str) -> Result<()> {
    ensure!(
        session.has_feature(feature)?,
        "the loaded module cannot {action}; load a newer one, on a kernel with CONFIG_{option}"
    );
    Ok(())
}

/// Spares opening files again and again. Call this after starting any command, which would inherit it.
fn raise_open_file_limit() {
    if let Ok((_, most)) = getrlimit(Resource::RLIMIT_NOFILE) {
        // With the old limit, fewer of them are open at a time.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    }
}

/// Has large blocks grow by remapping. glibc stops doing so once it has freed one, and each doubling
/// of a table then copies it to pages that have to be faulted in.
fn grow_tables_in_place() {
    #[cfg(target_env = "gnu")]
    // SAFETY: It only sets a parameter, under the allocator's lock.
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}
