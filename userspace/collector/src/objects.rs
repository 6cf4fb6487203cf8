// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The files that frames refer to, each opened when it is first needed.

use std::collections::hash_map::{Entry, HashMap};
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use runwind_client::{uapi, Result, Session};
use runwind_elf::{Archive, Elf, Error};
use runwind_profile::{text, ObjectId};
use runwind_runtimes::Interpreter;
use runwind_symbols::{lock, PerfMaps, Warnings};

use crate::opening::{is_retired, Code, CopyCharge, Opener};
use crate::{interpreters, FileMapping};

/// The members of archives are numbered from here, which is past any number of the module's.
const FIRST_MEMBER: u32 = uapi::RUST_UNWIND_MAX_OBJECT + 1;

/// A file or the vDSO.
#[derive(Default)]
pub struct Object {
    /// Its path, as the process that mapped it would spell it.
    pub path: Vec<u8>,
    /// Its content, if that can be read and is ELF.
    pub elf: Option<Arc<Elf>>,
    /// The module was told of it when the object was opened, and so before it had any table.
    pub(crate) interpreter: Option<Arc<Interpreter>>,
    /// For a member of an archive: the archive, and where the member starts.
    pub(crate) container: Option<(ObjectId, u64)>,
    members: Option<Mutex<Members>>,
    _copy: Option<CopyCharge>,
}

impl Object {
    pub(crate) fn is_archive(&self) -> bool {
        self.members.is_some()
    }
}

struct Members {
    archive: Archive,
    /// By where each starts.
    numbers: HashMap<u64, ObjectId>,
    has_warned: bool,
}

/// The objects of a session.
pub struct Objects {
    pub(crate) opener: Opener,
    /// The lock is not held while a file is opened, as its file system may hang.
    opened: Mutex<HashMap<ObjectId, Arc<OnceLock<Arc<Object>>>>>,
    /// Numbers that were asked for after the module had forgotten them.
    strays: Mutex<Vec<ObjectId>>,
    warnings: Mutex<Warnings>,
    members_numbered: AtomicU32,
    pub(crate) finds_interpreters: AtomicBool,
    /// These keep the module from retiring the interpreters that may yet be run.
    pub(crate) expected: Mutex<Vec<FileMapping>>,
    /// What stands in for a file where code is generated.
    pub(crate) perf_maps: Arc<PerfMaps>,
}

impl Objects {
    pub(crate) fn new(session: Arc<Session>) -> Result<Self> {
        Ok(Self {
            opener: Opener::new(session)?,
            opened: Mutex::default(),
            strays: Mutex::default(),
            warnings: Mutex::default(),
            members_numbered: AtomicU32::new(0),
            finds_interpreters: AtomicBool::new(true),
            expected: Mutex::default(),
            perf_maps: Arc::new(PerfMaps::new("/".into())),
        })
    }

    pub(crate) fn session(&self) -> &Arc<Session> {
        &self.opener.session
    }

    /// The object with this number. The first call opens it.
    pub fn get(&self, id: ObjectId) -> Arc<Object> {
        self.cell(id).get_or_init(|| Arc::new(self.open(id))).clone()
    }

    fn cell(&self, id: ObjectId) -> Arc<OnceLock<Arc<Object>>> {
        lock(&self.opened).entry(id).or_default().clone()
    }

    /// The object that has code at `offset` of the archive `id`, and where that starts.
    pub(crate) fn member_at(&self, id: ObjectId, offset: u64) -> Option<(ObjectId, u64)> {
        let container = self.get(id);
        let mut members = lock(container.members.as_ref()?);
        let Some(member) = members.archive.member_at(offset) else {
            if members.numbers.is_empty() && !std::mem::replace(&mut members.has_warned, true) {
                self.warn(&container.path, Error::NotElf);
            }
            return None;
        };
        let number = match members.numbers.entry(member.start) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let number =
                    ObjectId::new(FIRST_MEMBER | self.members_numbered.fetch_add(1, Relaxed))?;
                let name =
                    member.name.clone().unwrap_or_else(|| format!("{:#x}", member.start).into());
                let path = [&container.path[..], b"!/", &name].concat();
                let (elf, container) = (Some(member.elf.clone()), Some((id, member.start)));
                self.cell(number)
                    .get_or_init(|| Arc::new(Object { path, elf, container, ..Object::default() }));
                *new.insert(number)
            }
        };
        Some((number, member.start))
    }

    fn open(&self, id: ObjectId) -> Object {
        let (path, code) = self.opener.open(id.number());
        let label = path.clone().unwrap_or_else(|| format!("object {}", id.number()).into());
        let mut object = Object { path: path.unwrap_or_default(), ..Object::default() };
        match code {
            Ok(Code::Elf(elf)) => object.elf = Some(elf),
            Ok(Code::Copied(elf, charge)) => (object.elf, object._copy) = (Some(elf), Some(charge)),
            Ok(Code::Archive(archive)) => {
                let members = Members { archive, numbers: HashMap::new(), has_warned: false };
                object.members = Some(Mutex::new(members));
            }
            Err(problem) if is_retired(&problem) => lock(&self.strays).push(id),
            Err(problem) => self.warn(&label, problem),
        }
        let elf = object.elf.as_deref().filter(|_| self.finds_interpreters.load(Relaxed));
        object.interpreter = elf.and_then(|elf| {
            interpreters::describe(self.session(), id, elf, |problem| self.warn(&label, problem))
        });
        object
    }

    /// The loader may ask for an object just as it is forgotten. That one must be forgotten again.
    pub(crate) fn take_strays(&self) -> Vec<ObjectId> {
        std::mem::take(&mut lock(&self.strays))
    }

    /// `ids`, and the members of the archives among them.
    pub(crate) fn with_members(&self, ids: &[ObjectId]) -> Vec<ObjectId> {
        let mut all = ids.to_vec();
        for id in ids {
            let object = lock(&self.opened).get(id).and_then(|cell| cell.get().cloned());
            if let Some(members) = object.as_ref().and_then(|object| object.members.as_ref()) {
                all.extend(lock(members).numbers.values());
            }
        }
        all
    }

    /// Closes the files of retired objects, here and in the module. That waits for their file
    /// systems, so another thread does it if one can be had.
    pub(crate) fn forget(&self, ids: &[ObjectId]) {
        lock(&self.opener.commands).forget(ids);
        let mut opened = lock(&self.opened);
        let closing = ids.iter().map(|&id| Closing {
            id,
            session: self.session().clone(),
            _object: opened.remove(&id),
        });
        let closing = Vec::from_iter(closing);
        drop(opened);
        let _ = std::thread::Builder::new().spawn(move || {
            drop(closing);
            trim_heap();
        });
    }

    pub(crate) fn warn(&self, path: &[u8], problem: impl Display) {
        lock(&self.warnings).add(format!("{}: {problem}", text::printable(path)));
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        lock(&self.warnings).lines().to_vec()
    }
}

/// Dropping it closes an object, here and in the module.
struct Closing {
    id: ObjectId,
    session: Arc<Session>,
    _object: Option<Arc<OnceLock<Arc<Object>>>>,
}

impl Drop for Closing {
    fn drop(&mut self) {
        // The module refuses only what it does not have: a member or a stray.
        let _ = self.session.forget_object(self.id.number());
    }
}

/// glibc keeps the most that each thread's arena ever had, so a long run would slowly grow.
fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: It has no preconditions.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
