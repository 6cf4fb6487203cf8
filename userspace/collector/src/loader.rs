// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Gives the module the unwind data of objects, in a thread of its own.

use std::collections::HashSet;
use std::error::Error;
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::mpsc::{channel, Sender};
use std::sync::{Arc, Mutex, PoisonError};

use nix::libc;
use nix::sys::mman::{mmap, munmap, MapFlags, ProtFlags};
use runwind_client::{Segment, Session};
use runwind_elf::{Elf, Machine, TableCache};

use crate::Objects;

#[cfg(target_arch = "x86_64")]
const NATIVE: Machine = Machine::X86_64;

type Outcome = Result<(), Box<dyn Error>>;

struct Shared {
    session: Arc<Session>,
    objects: Arc<Objects>,
    cache: TableCache,
    asked: Mutex<HashSet<u32>>,
}

/// The thread ends when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Loader {
    shared: Arc<Shared>,
    queue: Sender<u32>,
}

impl Loader {
    pub(crate) fn spawn(session: Arc<Session>, objects: Arc<Objects>, cache: TableCache) -> Self {
        let shared = Arc::new(Shared { session, objects, cache, asked: Mutex::default() });
        let (queue, requests) = channel();
        // A backlog of conversions must not keep the session open after its collector has gone.
        let worker = Arc::downgrade(&shared);
        std::thread::spawn(move || {
            requests.iter().try_for_each(|id| worker.upgrade().map(|shared| shared.load(id)))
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

    pub(crate) fn preload(&self, program: Option<&Path>) {
        let session = &self.shared.session;
        // SAFETY: It has no preconditions.
        let dynamic_linker = unsafe { libc::getauxval(libc::AT_BASE) };
        let c_library = libc::getpid as *const () as u64;
        let ours =
            [dynamic_linker, c_library].map(|at| session.find_object(at).ok().map(|it| it.0));
        let theirs = program.and_then(|path| object_of(session, path));
        for id in ours.into_iter().chain([theirs]).flatten().filter(|&id| self.shared.is_new(id)) {
            self.shared.load(id);
        }
    }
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
        id != 0 && self.asked.lock().unwrap_or_else(PoisonError::into_inner).insert(id)
    }

    fn load(&self, id: u32) {
        let object = self.objects.get(id);
        let Some(elf) = object.elf.as_deref().filter(|it| it.machine() == NATIVE && it.is_64_bit())
        else {
            return;
        };
        for outcome in [self.register_section(id, elf), self.upload_table(id, elf)] {
            if let Err(problem) = outcome {
                self.objects.warn(&object.path, problem);
            }
        }
    }

    fn register_section(&self, id: u32, elf: &Elf) -> Outcome {
        let Some(section) = elf.sframe()?.filter(|section| !section.bytes.is_empty()) else {
            return Ok(());
        };
        let loaded = elf.segments().iter().find(|it| it.addresses().contains(&section.address));
        if let Some(segment) = loaded.filter(|_| section.address != 0) {
            let file_offset = section.address - segment.address + segment.file_offset;
            let segments = code_segments(elf, section.address);
            self.session.register_section(id, &segments, &section.bytes, file_offset)?;
        }
        Ok(())
    }

    fn upload_table(&self, id: u32, elf: &Elf) -> Outcome {
        let table = self.cache.table(elf)?;
        Ok(self.session.upload_table(id, &code_segments(elf, table.address), &table.bytes)?)
    }
}

/// The executable segments of `elf`, as seen from a section at the link-time address `section`.
fn code_segments(elf: &Elf, section: u64) -> Vec<Segment> {
    let executable = elf.segments().iter().filter(|segment| segment.executable);
    executable
        .map(|segment| Segment {
            file_offset: segment.file_offset,
            size: segment.file_size,
            section_offset: segment.address.wrapping_sub(section) as i64,
        })
        .collect()
}
