// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The files that frames refer to, each opened when it is first needed.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use runwind_client::Session;
use runwind_elf::{Archive, Elf, Error};
use runwind_profile::text;
use runwind_symbols::PerfMaps;

use crate::opening::{Code, Opener};

/// The members of archives are numbered from here, which is past any number of the module's.
const FIRST_MEMBER: u32 = 1 << 19;

/// A file or the vDSO.
#[derive(Default)]
pub struct Object {
    /// Its path, as the process that mapped it would spell it.
    pub path: Vec<u8>,
    /// Its content, if that can be read and is ELF.
    pub elf: Option<Arc<Elf>>,
    /// For a member of an archive: the module's number for that, and where the member starts.
    pub(crate) container: Option<(u32, u64)>,
    members: Option<Mutex<Members>>,
}

impl Object {
    pub(crate) fn is_archive(&self) -> bool {
        self.members.is_some()
    }
}

struct Members {
    archive: Archive,
    /// By where each starts.
    numbers: HashMap<u64, u32>,
    has_warned: bool,
}

/// The objects of a session.
pub struct Objects {
    opener: Opener,
    /// The lock is not held while a file is opened, as its file system may hang.
    opened: Mutex<HashMap<u32, Arc<OnceLock<Arc<Object>>>>>,
    warnings: Mutex<Vec<String>>,
    next_member: AtomicU32,
    /// What stands in for a file where code is generated.
    pub(crate) perf_maps: Arc<PerfMaps>,
}

impl Objects {
    pub(crate) fn new(session: Arc<Session>) -> Self {
        Self {
            opener: Opener::new(session),
            opened: Mutex::default(),
            warnings: Mutex::default(),
            next_member: FIRST_MEMBER.into(),
            perf_maps: Arc::new(PerfMaps::new("/".into())),
        }
    }

    /// The object with this number, which is not 0.
    pub fn get(&self, id: u32) -> Arc<Object> {
        self.cell(id).get_or_init(|| Arc::new(self.open(id))).clone()
    }

    fn cell(&self, id: u32) -> Arc<OnceLock<Arc<Object>>> {
        self.opened.lock().unwrap_or_else(PoisonError::into_inner).entry(id).or_default().clone()
    }

    /// The object that has code at `offset` of the archive `id`, and the offset in that.
    pub(crate) fn member_at(&self, id: u32, offset: u64) -> Option<(u32, u64)> {
        let container = self.get(id);
        let mut members =
            container.members.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(member) = members.archive.member_at(offset) else {
            if members.numbers.is_empty() && !std::mem::replace(&mut members.has_warned, true) {
                self.warn(&container.path, Error::NotElf);
            }
            return None;
        };
        let number = *members.numbers.entry(member.start).or_insert_with(|| {
            let number = self.next_member.fetch_add(1, Relaxed);
            let name = member.name.clone().unwrap_or_else(|| format!("{:#x}", member.start).into());
            let path = [&container.path[..], b"!/", &name].concat();
            let (elf, container) = (Some(member.elf.clone()), Some((id, member.start)));
            self.cell(number)
                .get_or_init(|| Arc::new(Object { path, elf, container, members: None }));
            number
        });
        Some((number, offset - member.start))
    }

    fn open(&self, id: u32) -> Object {
        let (path, code) = self.opener.open(id);
        let label = path.clone().unwrap_or_else(|| format!("object {id}").into());
        let mut object = Object { path: path.unwrap_or_default(), ..Object::default() };
        match code {
            Ok(Code::Elf(elf)) => object.elf = Some(elf),
            Ok(Code::Archive(archive)) => {
                let members = Members { archive, numbers: HashMap::new(), has_warned: false };
                object.members = Some(Mutex::new(members));
            }
            Err(problem) => self.warn(&label, problem),
        }
        object
    }

    pub(crate) fn warn(&self, path: &[u8], problem: impl Display) {
        let warning = format!("{}: {problem}", text::printable(path));
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
