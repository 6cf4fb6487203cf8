// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Gives the module the unwind data of objects, in a thread of its own.

use std::fs::File;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{channel, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::libc;
use runwind_client::{Segment, Session};
use runwind_elf::{Elf, Table, TableCache};
use runwind_handoff::Architecture;
use runwind_profile::{detach, ObjectId};
use runwind_runtimes::Interpreter;
use runwind_symbols::lock;
use rustc_hash::FxHashSet;

use crate::opening::is_retired;
use crate::{FileMapping, Objects};

/// A program's file system may hang, and its table can just as well come later.
const PRELOAD_TIMEOUT: Duration = Duration::from_secs(1);
/// An interpreter takes a while to describe on a busy machine. No whole search is waited for longer.
const DESCRIPTION_TIMEOUT: Duration = Duration::from_secs(10);
/// The most segments that the module takes for a section.
const SEGMENT_LIMIT: usize = 256;

struct Shared {
    objects: Arc<Objects>,
    cache: TableCache,
    asked: Mutex<FxHashSet<ObjectId>>,
    /// The archives that have the table of a member.
    archives: Mutex<FxHashSet<ObjectId>>,
}

/// The thread ends when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Loader {
    shared: Arc<Shared>,
    queue: Sender<ObjectId>,
}

impl Loader {
    pub(crate) fn spawn(objects: Arc<Objects>, cache: TableCache) -> Self {
        let (asked, archives) = Default::default();
        let shared = Arc::new(Shared { objects, cache, asked, archives });
        let (queue, requests) = channel();
        // A backlog of conversions must not keep the session open after its collector has gone.
        let worker = Arc::downgrade(&shared);
        std::thread::spawn(move || {
            for id in requests {
                let Some(shared) = worker.upgrade() else { break };
                shared.load(id, &mut |_, _| {});
            }
        });
        Self { shared, queue }
    }

    /// Queues the object to be loaded, unless that was asked before.
    pub(crate) fn request(&self, id: ObjectId) {
        if self.shared.is_new(id) {
            // Without the thread, stacks are still finished through hand-offs.
            let _ = self.queue.send(id);
        }
    }

    /// Requests for these objects that are still queued come to nothing.
    pub(crate) fn forget(&self, ids: &[ObjectId]) {
        let (mut asked, mut archives) = (lock(&self.shared.asked), lock(&self.shared.archives));
        for id in ids {
            asked.remove(id);
            archives.remove(id);
        }
    }

    pub(crate) fn preload(&self, program: Option<&Path>, progress: runwind_elf::Progress) {
        let session = self.shared.objects.session();
        // SAFETY: It has no preconditions.
        let dynamic_linker = unsafe { libc::getauxval(libc::AT_BASE) };
        let c_library = libc::getpid as *const () as u64;
        let ours = [dynamic_linker, c_library].map(|address| object_at(session, address));
        let theirs = program.and_then(|path| {
            let (session, path) = (session.clone(), path.to_owned());
            let search = detach(move |found| {
                let _ = found.send(object_of(&session, &path, |_| true));
            });
            search.ok()?.recv_timeout(PRELOAD_TIMEOUT).ok()?
        });
        for id in ours.into_iter().chain([theirs]).flatten().filter(|&id| self.shared.is_new(id)) {
            self.shared.load(id, progress);
        }
    }

    pub(crate) fn preload_cached(&self, files: impl FnOnce() -> Vec<PathBuf> + Send + 'static) {
        // SAFETY: It has no preconditions.
        let vdso = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
        if let Some(id) = object_at(self.shared.objects.session(), vdso) {
            self.request(id);
        }
        visit_briefly(&self.shared, files, |shared, path, _| {
            let id = object_of(shared.objects.session(), path, |elf| shared.cache.has(elf));
            if let Some(id) = id.filter(|&id| shared.is_new(id)) {
                shared.load(id, &mut |_, _| {});
            }
        });
    }
}

pub(crate) fn preload_interpreters(
    objects: &Arc<Objects>,
    files: impl FnOnce() -> Vec<PathBuf> + Send + 'static,
    are_expected: bool,
) {
    visit_briefly(objects, files, move |objects, path, wait_for| {
        // Those that run already are sampled at once, so the wait goes on while files answer.
        let extend = |time| (!are_expected).then(|| wait_for(time));
        extend(PRELOAD_TIMEOUT);
        if let Some((id, mapping)) = map_object(objects.session(), path, Interpreter::may_be_in) {
            extend(DESCRIPTION_TIMEOUT);
            objects.get(id);
            lock(&objects.expected).extend(are_expected.then_some(mapping));
        }
    });
}

/// Visits `files` in another thread, for as long as `owner` lives, and waits only for the start of that.
/// `visit` may say how long to wait from then on.
fn visit_briefly<T: Send + Sync + 'static>(
    owner: &Arc<T>,
    files: impl FnOnce() -> Vec<PathBuf> + Send + 'static,
    visit: impl Fn(&T, &Path, &dyn Fn(Duration)) + Send + 'static,
) {
    let owner = Arc::downgrade(owner);
    let search = detach(move |timeouts| {
        for path in files() {
            let Some(owner) = owner.upgrade() else { break };
            visit(&owner, &path, &|timeout| timeouts.send(timeout).unwrap_or_default());
        }
    });
    let Ok(search) = search else { return };
    let (mut timeout, start) = (PRELOAD_TIMEOUT, Instant::now());
    while let Ok(next) = search.recv_timeout(timeout) {
        timeout = next.min(DESCRIPTION_TIMEOUT.saturating_sub(start.elapsed()));
    }
}

fn object_of(session: &Session, path: &Path, is_wanted: impl Fn(&Elf) -> bool) -> Option<ObjectId> {
    Some(map_object(session, path, is_wanted)?.0)
}

/// A script is not worth a number.
fn map_object(
    session: &Session,
    path: &Path,
    is_wanted: impl Fn(&Elf) -> bool,
) -> Option<(ObjectId, FileMapping)> {
    if !path.is_file() {
        return None;
    }
    let file = File::open(path).ok()?;
    Elf::open(file.try_clone().ok()?).ok().filter(is_wanted)?;
    map_file(session, file)
}

/// The module knows `file` by that number for as long as it is mapped.
pub(crate) fn map_file(session: &Session, file: File) -> Option<(ObjectId, FileMapping)> {
    let mapping = FileMapping::new(file, NonZeroUsize::MIN).ok()?;
    Some((object_at(session, mapping.address())?, mapping))
}

fn object_at(session: &Session, address: u64) -> Option<ObjectId> {
    ObjectId::new(session.find_object(address).ok()?.0)
}

impl Shared {
    fn is_new(&self, id: ObjectId) -> bool {
        lock(&self.asked).insert(id)
    }

    fn load(&self, id: ObjectId, progress: runwind_elf::Progress) {
        if !lock(&self.asked).contains(&id) {
            return;
        }
        let object = self.objects.get(id);
        let Some(elf) =
            object.elf.as_deref().filter(|elf| elf.architecture() == Architecture::NATIVE)
        else {
            return;
        };
        let (id, start) = object.container.unwrap_or((id, 0));
        // The module has one table for an archive, so other members are left to the hand-off.
        if object.container.is_some() && !lock(&self.archives).insert(id) {
            return;
        }
        // A program may end before its table is ready, and then needs none.
        let report = |outcome: Result<()>| match outcome {
            Err(problem) if !is_retired(&problem) => self.objects.warn(&object.path, problem),
            _ => {}
        };
        let table = self.cache.table(elf, progress);
        report(self.register_section(id, start, elf, table.as_ref().ok()));
        report(table.map_err(Into::into).and_then(|table| {
            let segments = code_segments(elf, start, table.address, &[]);
            Ok(self.objects.session().upload_table(id.number(), &segments, &table.bytes)?)
        }));
    }

    fn register_section(
        &self,
        id: ObjectId,
        start: u64,
        elf: &Elf,
        table: Option<&Table>,
    ) -> Result<()> {
        let section = match elf.sframe()? {
            Some(section) if section.address != 0 && !section.bytes.is_empty() => section,
            _ => return Ok(()),
        };
        let mut loaded = elf.segments().iter();
        let Some(home) = loaded.find(|segment| segment.addresses().contains(&section.address))
        else {
            return Ok(());
        };
        // Some linkers get `.sframe` wrong for their own stubs, and an assembler copies wrong CFI.
        let compared = table.map(|table| runwind_elf::compare(elf, &section, table, None));
        let disputes = compared.transpose()?.unwrap_or_default().disputed(elf);
        let mut segments = code_segments(elf, start, section.address, &disputes);
        // The table serves the rest.
        segments.truncate(SEGMENT_LIMIT);
        let file_offset = start.saturating_add(section.address - home.address + home.file_offset);
        Ok(self.objects.session().register_section(
            id.number(),
            &segments,
            &section.bytes,
            file_offset,
        )?)
    }
}

/// The code of `elf` that is not in dispute, as seen from a section at the address `section`.
/// `elf` begins at `file_start` of the module's object.
pub(crate) fn code_segments(
    elf: &Elf,
    file_start: u64,
    section: u64,
    disputes: &[Range<u64>],
) -> Vec<Segment> {
    let mut segments = Vec::new();
    for segment in elf.segments().iter().filter(|segment| segment.executable) {
        let Range { mut start, end } = segment.addresses();
        let inside = disputes.iter().filter(|code| segment.addresses().contains(&code.start));
        for gap in inside.cloned().chain(std::iter::once(end..end)) {
            segments.push(Segment {
                file_offset: file_start
                    .saturating_add(start - segment.address + segment.file_offset),
                size: gap.start.saturating_sub(start),
                section_offset: start.wrapping_sub(section) as i64,
            });
            start = gap.end.min(end);
        }
    }
    segments
}
