// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Turns the records of a session into whole stacks.
//!
//! Three threads keep the target from ever waiting. One empties the module's ring. One gives the
//! module a table for each object that a walk stopped in. The caller's finishes the hand-offs
//! and joins each sample to its trace.

mod answers;
mod archives;
mod commands;
mod file_mapping;
mod finish;
mod generated;
mod goroutines;
mod interpreters;
mod join;
mod loader;
mod naming;
mod objects;
mod opening;
mod perf_maps;
mod process_memory;
mod reader;
mod release;

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::Arc;
use std::time::{Duration, Instant};

use runwind_client::{uapi, Config, Record, Records, Result, Session, SharedFrames};
use runwind_client::{Values, Wait};
use runwind_elf::TableCache;
use runwind_profile::{RawSample, StackEnd};
use runwind_symbols::clock;

pub use file_mapping::FileMapping;
use finish::Finish;
use join::{Deliver, Join};
use loader::Loader;
pub use naming::Namer;
pub use objects::{Object, Objects};
pub use process_memory::ProcessMemory;
use reader::RingReader;
use release::Release;
pub use runwind_symbols::Warnings;

/// How long the end of a run waits for walks that have not happened yet.
const SETTLE_TIME: Duration = Duration::from_secs(2);
const SETTLE_STEP: Duration = Duration::from_millis(10);
/// The module samples only a few waiting threads at each call.
const SWEEP_STEP: Duration = Duration::from_millis(1);
/// A thread that has stayed in the kernel for this long is asked for its stack.
const STAND_IN_DELAY: Duration = Duration::from_millis(200);

/// A sample with its whole stack.
pub struct Stack<'a> {
    /// What [`Session::unwind_thread`] returned, if this is its answer.
    pub cookie: u64,
    /// The sample.
    pub sample: RawSample<'a>,
    /// What took it.
    pub cause: Cause<'a>,
    /// What its frames refer to.
    pub objects: &'a Objects,
}

/// What took a sample.
#[derive(Clone, Debug)]
pub enum Cause<'a> {
    /// The event with this id. A request, a plain clock and an older module's wait have 0.
    Event(u32),
    /// The probe with this id, which fetched these values.
    Hit(u32, Values<'a>),
    /// The end of a wait, or a sweep.
    Wait(Wait),
    /// The sample's thread, or an interrupt on top of it, woke another.
    Waking {
        /// That other thread.
        woken_tid: u32,
        /// The sample's thread had no part in it.
        is_interrupt: bool,
    },
}

impl Default for Cause<'_> {
    fn default() -> Self {
        Self::Event(0)
    }
}

/// A session, and all that it takes to get stacks out of it.
pub struct Collector {
    session: Arc<Session>,
    objects: Arc<Objects>,
    reader: RingReader,
    loader: Option<Loader>,
    shared_frames: SharedFrames,
    finish: Finish,
    join: Join,
    sweeps: Option<Sweeps>,
    release: Release,
}

/// When the threads that are still waiting are sampled.
struct Sweeps {
    interval: Duration,
    next: Instant,
    is_under_way: bool,
}

impl Collector {
    /// Opens a session. Without `tables`, nothing is converted and every stack is handed off,
    /// which is quicker for a few stacks.
    pub fn open(config: Config, tables: Option<TableCache>) -> Result<Self> {
        Self::new(Session::open()?, config, tables)
    }

    /// Like [`open`](Self::open), with a session that has not been used yet.
    pub fn new(session: Session, config: Config, tables: Option<TableCache>) -> Result<Self> {
        let session = Arc::new(session);
        let share_frames = session.has_feature(uapi::RUST_UNWIND_FEATURE_SHARED_FRAMES)?;
        let cgroup_paths =
            config.cgroup_paths && session.has_feature(uapi::RUST_UNWIND_FEATURE_CGROUP_PATHS)?;
        let config = session.configure(Config { share_frames, cgroup_paths, ..config })?;
        // A lack of privilege shows here, rather than in another thread.
        session.read(&mut Vec::new(), Duration::ZERO)?;
        let objects = Arc::new(Objects::new(session.clone())?);
        if tables.is_some() {
            objects.perf_maps.watch_new_maps(perf_maps::timed_poll(&session)?);
        }
        let loader = tables.map(|cache| Loader::spawn(objects.clone(), cache));
        let reader = RingReader::spawn(&objects, loader.clone(), config.ring_size);
        let (finish, join) = (Finish::new(config), Join::default());
        let (shared_frames, release) = (SharedFrames::default(), Release::new());
        Ok(Self {
            session,
            objects,
            reader,
            loader,
            shared_frames,
            finish,
            join,
            sweeps: None,
            release,
        })
    }

    /// The session, to start and stop sampling with.
    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    /// Makes samples weigh their events or nanoseconds, in multiples of `unit`. Otherwise each weighs 1.
    pub fn weigh_in(&mut self, unit: NonZeroU64) {
        self.join.unit = Some(unit);
    }

    /// For a session that [times waits](Session::start_waits): samples those that go on this
    /// often, and at the [`stop`](Self::stop).
    pub fn sweep_every(&mut self, interval: Duration) {
        self.sweeps =
            Some(Sweeps { interval, next: Instant::now() + interval, is_under_way: false });
    }

    /// For a low rate: lets samples gather for this long, since each wake-up costs as much as a sample.
    /// Hand-offs, a full ring and writes to perf maps are still seen at once.
    pub fn wake_every(&self, interval: Duration) -> Result<()> {
        self.objects.perf_maps.poll_every(interval);
        if self.session.has_feature(uapi::RUST_UNWIND_FEATURE_UNHURRIED_READS)? {
            self.reader.set_patience(interval);
        }
        Ok(())
    }

    /// Loads the table of a program that is about to be sampled, and that of our own C library,
    /// which it probably shares. This only saves hand-offs, so a failure does not matter.
    pub fn preload(&self, program: Option<&Path>, progress: runwind_elf::Progress) {
        if let Some(loader) = &self.loader {
            loader.preload(program, progress);
        }
    }

    /// Has stacks consist of native frames alone. Call it before any object is opened.
    pub fn ignore_interpreters(&self) {
        self.objects.finds_interpreters.store(false, Relaxed);
    }

    /// Tells the module of the interpreters among `files`, so that their first samples have all
    /// their frames. Like [`preload_cached`](Self::preload_cached), it waits only a short time.
    /// Those that `are_expected` to run later stay known while nothing else maps them.
    pub fn preload_interpreters(
        &self,
        files: impl FnOnce() -> Vec<PathBuf> + Send + 'static,
        are_expected: bool,
    ) {
        if self.objects.finds_interpreters.load(Relaxed) {
            loader::preload_interpreters(&self.objects, files, are_expected);
        }
    }

    /// Loads the vDSO's table, and those that the cache has for any of `files`. That is called in
    /// another thread, since the files of a running process may hang, and so may its list of them.
    pub fn preload_cached(&self, files: impl FnOnce() -> Vec<PathBuf> + Send + 'static) {
        if let Some(loader) = &self.loader {
            loader.preload_cached(files);
        }
    }

    /// Why objects went without a table or symbols, one line each.
    pub fn warnings(&self) -> Vec<String> {
        self.objects.warnings()
    }

    /// Waits up to `timeout` for a batch, and delivers the samples that it completes. Returns
    /// whether there was one.
    pub fn poll(&mut self, mut timeout: Duration, deliver: &mut impl FnMut(Stack)) -> Result<bool> {
        if let Some(sweeps) = self.sweeps.as_mut().filter(|sweeps| sweeps.next <= Instant::now()) {
            sweeps.is_under_way = self.session.sweep_waits(false)? > 0;
            if sweeps.is_under_way {
                timeout = timeout.min(SWEEP_STEP);
            } else {
                sweeps.next = Instant::now() + sweeps.interval;
            }
        }
        self.ask_for_stand_ins(STAND_IN_DELAY);
        let Some(batch) = self.reader.next(timeout)? else { return Ok(false) };
        self.digest(batch, deliver)?;
        Ok(true)
    }

    /// Returns how many threads are left to ask, or have yet to answer.
    fn ask_for_stand_ins(&mut self, delay: Duration) -> usize {
        self.join.ask_for_stand_ins(delay, |tid| self.session.unwind_thread(tid).ok())
    }

    /// Like [`poll`](Self::poll), for everything that is in the ring by now.
    fn catch_up(&mut self, deliver: &mut impl FnMut(Stack)) -> Result<()> {
        self.reader.request_mark();
        while let Some(batch) = self.reader.next_before_mark()? {
            self.digest(batch, deliver)?;
        }
        Ok(())
    }

    fn digest(&mut self, batch: Vec<u8>, deliver: &mut impl FnMut(Stack)) -> Result<()> {
        if self.join.awaits_stand_ins() {
            self.join.note_lost_traces(self.session.counters()?.traces_lost, clock::now());
        }
        let objects = &*self.objects;
        let mut deliver = with_objects(objects, deliver);
        for record in Records::new(&batch) {
            match record? {
                Record::Sample(sample) => self.join.add_sample(&sample, &mut deliver),
                Record::Hit(hit) => self.join.add_hit(&hit, &mut deliver),
                Record::Weighted(taken) => self.join.add_weighted(&taken, &mut deliver),
                Record::Waker(waker) => self.join.add_waker(&waker, &mut deliver),
                Record::Trace(mut trace) => {
                    let lineage = self.shared_frames.restore(&mut trace)?;
                    let user = self.finish.user_stack(
                        &trace,
                        lineage,
                        objects,
                        self.loader.as_ref(),
                        &self.join,
                    )?;
                    self.join.add_trace(&trace.fields, user, &mut deliver);
                }
                Record::Code(code) => self.finish.interpreters.define(code, objects),
                _ => {}
            }
        }
        self.join.file_latest(&mut deliver);
        self.reader.recycle(batch);
        Ok(())
    }

    /// Polls until `left` says that nothing is, or says the same for too long.
    fn settle(
        &mut self,
        step: Duration,
        deliver: &mut impl FnMut(Stack),
        mut left: impl FnMut(&mut Self) -> Result<usize>,
    ) -> Result<()> {
        let (mut least, mut progressed) = (usize::MAX, Instant::now());
        loop {
            match left(self)? {
                0 => return Ok(()),
                left if left < least => (least, progressed) = (left, Instant::now()),
                _ if progressed.elapsed() > SETTLE_TIME => return Ok(()),
                _ => {}
            }
            // The time that a backlog takes is not the module's, as long as the backlog has an end.
            let polled = Instant::now();
            if self.poll(step, deliver)? && self.sweeps.is_none() {
                progressed += polled.elapsed();
            }
        }
    }

    /// Stops sampling and probing, and delivers every sample that is left.
    pub fn stop(&mut self, deliver: &mut impl FnMut(Stack)) -> Result<()> {
        // The last sweep would miss a wait that an earlier one is just cutting.
        self.settle(SWEEP_STEP, deliver, |collector| {
            Ok(usize::from(collector.sweeps.as_ref().is_some_and(|sweeps| sweeps.is_under_way)))
        })?;
        if self.sweeps.take().is_some() {
            let last_sweep =
                |collector: &mut Self| Ok(collector.session.sweep_waits(true)? as usize);
            self.settle(SWEEP_STEP, deliver, last_sweep)?;
        }
        self.reader.set_patience(Duration::ZERO);
        self.session.stop()?;
        self.catch_up(deliver)?;
        self.settle(SETTLE_STEP, deliver, |collector| {
            Ok(collector.ask_for_stand_ins(Duration::ZERO))
        })?;
        self.catch_up(deliver)?;
        self.join.give_up(StackEnd::NotReached, &mut with_objects(&self.objects, deliver));
        Ok(())
    }
}

fn with_objects<'a>(objects: &'a Objects, deliver: &'a mut impl FnMut(Stack)) -> impl Deliver + 'a {
    move |cookie, sample: RawSample, cause: Cause| deliver(Stack { cookie, sample, cause, objects })
}
