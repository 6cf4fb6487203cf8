// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The files and vDSO images that a session has met, numbered from 1. Sleeping contexts only.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Release};

use kernel::fs::file::{flags::O_CLOEXEC, FileDescriptorReservation};
use kernel::prelude::*;
use kernel::rbtree::RBTree;
use kernel::sync::{new_mutex, Arc, Mutex};

use crate::argument::{user_slice, Argument};
use crate::budget::{Budget, Charge};
use crate::sys::charged;
use crate::sys::errno;
use crate::sys::file::{self, Identity, Path};
use crate::sys::user_memory::UserMemory;
use crate::sys::vma::Vma;
use crate::tables::{ObjectRules, Sections};
use crate::unwind::step::Memory;
use crate::{limits, uapi};

const PATH_MAX: usize = 4096;
/// The memory for one: its node, and its place in a list that grows by doubling.
const OBJECT_SIZE: usize = 128 + 2 * size_of::<Object>();

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    File(Identity),
    Vdso(usize),
}

impl Key {
    /// Code in shared or anonymous memory is generated, so its address is all that names it.
    fn of(vma: &Vma) -> Option<Self> {
        match vma.loaded_file() {
            Some(file) => Some(Self::File(Identity::of(file))),
            None => vma.vdso.map(Self::Vdso),
        }
    }
}

/// What lets the tool read an object. It is handed over once, as a path keeps its mount busy.
enum Content {
    File(Path),
    Image(KVVec<u8>),
}

impl Content {
    fn of(vma: &Vma, memory: &UserMemory<'_>, charge: &mut Charge) -> Result<Self> {
        if let Some(file) = &vma.file {
            return Ok(Self::File(Path::of(file)));
        }
        // One copy of the vDSO serves all processes, so it must be as the kernel made it.
        let size = vma.end.0.saturating_sub(vma.start.0).min(limits::MAX_VDSO_SIZE) as usize;
        charge.add_for_walk(size)?;
        let mut image = charge.budget().opener.pay(|flags| KVVec::from_elem(0, size, flags))?;
        memory.read(vma.start, &mut image).map_err(|_| EFAULT)?;
        let after = memory.space.vma(vma.start);
        after.filter(|after| after.vdso == vma.vdso && !after.written).ok_or(ENOENT)?;
        Ok(Self::Image(image))
    }
}

struct Object {
    content: Option<Content>,
    rules: Option<Arc<ObjectRules>>,
}

/// An object's number and unwind data.
#[derive(Default)]
pub(crate) struct Known {
    pub(crate) id: u32,
    pub(crate) rules: Option<Arc<ObjectRules>>,
}

struct Registry {
    ids: RBTree<Key, u32>,
    objects: KVVec<Object>,
    /// How many are files that root does not own.
    of_users: usize,
    table_bytes: u64,
    charge: Charge,
}

impl Registry {
    fn object(&mut self, id: u32) -> Result<&mut Object> {
        self.objects.get_mut(id.checked_sub(1).ok_or(ENOENT)? as usize).ok_or(ENOENT)
    }

    fn known(&mut self, key: &Key) -> Option<Known> {
        let id = *self.ids.get(key)?;
        Some(Known { id, rules: self.object(id).ok()?.rules.clone() })
    }
}

#[pin_data]
pub(crate) struct Objects {
    #[pin]
    registry: Mutex<Registry>,
    #[pin]
    changing: Mutex<()>,
    version: AtomicU64,
    budget: Arc<Budget>,
    /// A session that may not open objects has no reason to keep their mounts busy.
    keeps_content: bool,
}

impl Objects {
    pub(crate) fn new(budget: Arc<Budget>, keeps_content: bool) -> impl PinInit<Self> {
        pin_init!(Self {
            registry <- new_mutex!(Registry {
                ids: RBTree::new(),
                objects: KVVec::new(),
                of_users: 0,
                table_bytes: 0,
                charge: Charge::nothing(&budget),
            }),
            changing <- new_mutex!(()),
            version: AtomicU64::new(0),
            budget,
            keeps_content,
        })
    }

    /// A number that changes whenever an object's unwind data does.
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Acquire)
    }

    /// The number of objects, and the size of their tables.
    pub(crate) fn totals(&self) -> (u64, u64) {
        let registry = self.registry.lock();
        (registry.objects.len() as u64, registry.table_bytes)
    }

    /// The object that `vma` maps, if it maps one.
    pub(crate) fn meet(&self, vma: &Vma, memory: &UserMemory<'_>) -> Result<Option<Known>> {
        Key::of(vma).map(|key| self.find_or_add(key, vma, memory)).transpose()
    }

    fn find_or_add(&self, key: Key, vma: &Vma, memory: &UserMemory<'_>) -> Result<Known> {
        if let Some(known) = self.registry.lock().known(&key) {
            return Ok(known);
        }
        let mut charge = Charge::nothing(&self.budget);
        charge.add_for_walk(OBJECT_SIZE)?;
        let content =
            self.keeps_content.then(|| Content::of(vma, memory, &mut charge)).transpose()?;

        let mut registry = self.registry.lock();
        if let Some(known) = registry.known(&key) {
            return Ok(known);
        }
        let is_a_user_s = vma.file.as_deref().is_some_and(|it| !file::belongs_to_root(it));
        let of_users = registry.of_users.saturating_add(is_a_user_s.into());
        if registry.objects.len() >= limits::MAX_OBJECTS || of_users > limits::MAX_OBJECTS_OF_USERS
        {
            return Err(ENOSPC);
        }
        let id = (registry.objects.len() as u32).saturating_add(1);
        self.budget.opener.pay(|flags| {
            registry.objects.reserve(1, flags)?;
            registry.ids.try_create_and_insert(key, id, flags)
        })?;
        // This cannot fail: the room was reserved.
        registry
            .objects
            .push_within_capacity(Object { content, rules: None })
            .map_err(|_| ENOMEM)?;
        registry.of_users = of_users;
        registry.charge.absorb(charge);
        Ok(Known { id, rules: None })
    }

    /// Lets `change` alter the sections of an object.
    pub(crate) fn change(&self, id: u32, change: impl FnOnce(&mut Sections) -> Result) -> Result {
        let size = |rules: &Option<Arc<ObjectRules>>| rules.as_ref().map_or(0, |it| it.size());
        // Walks wait for the registry, so it is not locked while memory is allocated or freed.
        let _only_change = self.changing.lock();
        let old = self.registry.lock().object(id)?.rules.clone();
        let mut sections = old.as_ref().map(|rules| rules.sections.clone()).unwrap_or_default();
        change(&mut sections)?;
        let new = ObjectRules::new(&self.budget, sections)?;
        let mut registry = self.registry.lock();
        let total = registry.table_bytes.saturating_sub(size(&old)).saturating_add(size(&new));
        registry.object(id)?.rules = new;
        registry.table_bytes = total;
        self.version.fetch_add(1, Release);
        Ok(())
    }

    /// OPEN_OBJECT. If it fails, the object can still be opened.
    pub(crate) fn open(&self, argument: Argument) -> Result {
        let request: uapi::rust_unwind_object = argument.read(0)?;
        let content =
            self.registry.lock().object(request.object)?.content.take().ok_or(errno!(EALREADY))?;
        let result = hand_over(&content, request, argument);
        if result.is_err() {
            self.registry.lock().object(request.object)?.content = Some(content);
        }
        result
    }
}

fn hand_over(content: &Content, mut answer: uapi::rust_unwind_object, to: Argument) -> Result {
    let send = |bytes: &[u8], address: u64, size: &mut u32| {
        if bytes.len() > *size as usize {
            return Err(errno!(EMSGSIZE));
        }
        *size = bytes.len() as u32;
        user_slice(address, bytes.len()).writer().write_slice(bytes)
    };
    let path = match content {
        Content::File(path) => path,
        Content::Image(image) => {
            send(b"[vdso]", answer.name, &mut answer.name_size)?;
            send(image, answer.image, &mut answer.image_size)?;
            answer.fd = -1;
            return to.write(&answer);
        }
    };
    let mut buffer = KVec::from_elem(0, PATH_MAX, charged())?;
    // A file too deep to name is still worth reading.
    send(path.name(&mut buffer).unwrap_or_default(), answer.name, &mut answer.name_size)?;
    answer.image_size = 0;
    let descriptor = FileDescriptorReservation::get_unused_fd_flags(O_CLOEXEC)?;
    let file = path.open();
    answer.fd = match &file {
        Ok(_) => descriptor.reserved_fd() as i32,
        Err(error) => error.to_errno(),
    };
    to.write(&answer)?;
    if let Ok(file) = file {
        descriptor.fd_install(file);
    }
    Ok(())
}
