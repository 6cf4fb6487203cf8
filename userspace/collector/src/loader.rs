// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Gives the module the unwind data of objects, in a thread of its own.

use std::collections::HashSet;
use std::error::Error;
use std::fs::File;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{channel, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::libc;
use nix::sys::mman::{mmap, munmap, MapFlags, ProtFlags};
use runwind_client::{Errno, Segment, Session};
use runwind_elf::{Elf, Machine, Table, TableCache};

use crate::objects::{lock, Objects};

/// A program's file system may hang, and its table can just as well come later.
const PRELOAD_PATIENCE: Duration = Duration::from_secs(1);
/// The most segments that the module takes for a section.
const SEGMENT_LIMIT: usize = 256;

type Outcome = Result<(), Box<dyn Error>>;

struct Shared {
    session: Arc<Session>,
    objects: Arc<Objects>,
    cache: TableCache,
    asked: Mutex<HashSet<u32>>,
    /// Those that have the table of a member.
    archives: Mutex<HashSet<u32>>,
}

/// The thread ends when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Loader {
    shared: Arc<Shared>,
    queue: Sender<u32>,
}

impl Loader {
    pub(crate) fn spawn(session: Arc<Session>, objects: Arc<Objects>, cache: TableCache) -> Self {
        let shared = Arc::new(Shared {
            session,
            objects,
            cache,
            asked: Mutex::default(),
            archives: Mutex::default(),
        });
        let (queue, requests) = channel();
        // A backlog of conversions must not keep the session open after its collector has gone.
        let worker = Arc::downgrade(&shared);
        std::thread::spawn(move || {
            requests
                .iter()
                .try_for_each(|id| worker.upgrade().map(|shared| shared.load(id, &mut |_, _| {})))
        });
        Self { shared, queue }
    }

    /// Has the object loaded soon, unless that was asked before.
    pub(crate) fn request(&self, id: u32) {
        if self.shared.is_new(id) {
            // Without the thread, stacks are still finished through hand-offs.
            let _ = self.queue.send(id);
        }
    }

    /// Requests for these that are still queued come to nothing.
    pub(crate) fn forget(&self, ids: &[u32]) {
        let (mut asked, mut archives) = (lock(&self.shared.asked), lock(&self.shared.archives));
        for id in ids {
            asked.remove(id);
            archives.remove(id);
        }
    }

    pub(crate) fn preload(&self, program: Option<&Path>, progress: runwind_elf::Progress) {
        let session = &self.shared.session;
        // SAFETY: It has no preconditions.
        let dynamic_linker = unsafe { libc::getauxval(libc::AT_BASE) };
        let c_library = libc::getpid as *const () as u64;
        let ours =
            [dynamic_linker, c_library].map(|at| session.find_object(at).ok().map(|it| it.0));
        let theirs = program.and_then(|path| {
            let ((sender, found), session, path) = (channel(), session.clone(), path.to_owned());
            std::thread::spawn(move || sender.send(object_of(&session, &path)));
            found.recv_timeout(PRELOAD_PATIENCE).ok()?
        });
        for id in ours.into_iter().chain([theirs]).flatten().filter(|&id| self.shared.is_new(id)) {
            self.shared.load(id, progress);
        }
    }
}

/// A program may end before its table is ready, and then needs none.
fn is_retired(problem: &(dyn Error + 'static)) -> bool {
    problem.downcast_ref().and_then(runwind_client::Error::errno) == Some(Errno::ENOENT)
}

/// The module knows a file by its mapping. A script is not worth knowing.
fn object_of(session: &Session, path: &Path) -> Option<u32> {
    let file = path.metadata().ok()?.is_file().then(|| File::open(path))?.ok()?;
    Elf::open(file.try_clone().ok()?).ok()?;
    let size = NonZeroUsize::MIN;
    // SAFETY: The mapping is new, is never touched, and is ours to remove.
    unsafe {
        let address =
            mmap(None, size, ProtFlags::PROT_READ, MapFlags::MAP_PRIVATE, file, 0).ok()?;
        let found = session.find_object(address.as_ptr() as u64);
        munmap(address, size.get()).ok()?;
        Some(found.ok()?.0)
    }
}

impl Shared {
    fn is_new(&self, id: u32) -> bool {
        id != 0 && lock(&self.asked).insert(id)
    }

    fn load(&self, id: u32, progress: runwind_elf::Progress) {
        if !lock(&self.asked).contains(&id) {
            return;
        }
        let object = self.objects.get(id);
        let Some(elf) = object.elf.as_deref().filter(|it| Some(it.machine()) == Machine::NATIVE)
        else {
            return;
        };
        let (id, start) = object.container.unwrap_or((id, 0));
        // The module has one table for an archive, so other members are left to the hand-off.
        if object.container.is_some() && !lock(&self.archives).insert(id) {
            return;
        }
        let report = |outcome: Outcome| match outcome {
            Err(problem) if !is_retired(&*problem) => self.objects.warn(&object.path, problem),
            _ => {}
        };
        let table = self.cache.table_with_progress(elf, progress);
        report(self.register_section(id, start, elf, table.as_ref().ok()));
        report(table.map_err(Into::into).and_then(|table| {
            let segments = code_segments(elf, start, table.address, &[]);
            Ok(self.session.upload_table(id, &segments, &table.bytes)?)
        }));
    }

    fn register_section(&self, id: u32, start: u64, elf: &Elf, table: Option<&Table>) -> Outcome {
        let Some(section) = elf.sframe()?.filter(|it| it.address != 0 && !it.bytes.is_empty())
        else {
            return Ok(());
        };
        let Some(home) = elf.segments().iter().find(|it| it.addresses().contains(&section.address))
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
        Ok(self.session.register_section(id, &segments, &section.bytes, file_offset)?)
    }
}

/// The code of `elf` that is not in dispute, as seen from a section at the address `section`.
/// `elf` begins at `file_start` of the module's object.
fn code_segments(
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
