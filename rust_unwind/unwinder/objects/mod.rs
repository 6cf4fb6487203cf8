// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The files and vDSO images that a session has met, numbered from 1. Sleeping contexts only.

mod content;
mod retire;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};

use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNodeReservation};
use kernel::sync::{new_mutex, Arc, Mutex};

use super::budget::{Budget, Charge};
use super::described::Descriptions;
use super::mapped_file;
use super::object_rules::{ObjectRules, Sections};
use crate::limits;
use crate::sys::file::{self, Identity};
use crate::sys::user_memory::UserMemory;
use crate::sys::vma::Vma;
use crate::sys::{self, errno};
pub(crate) use content::Content;

/// The memory for one object: its nodes in both trees and its content, as kmalloc rounds them up.
const OBJECT_SIZE: usize = 320;

/// Whose objects they are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keeper {
    /// Only this session may open objects, so no other has a reason to keep their mounts busy.
    Administrator,
    User,
    /// No session registers sections, so a walk looks for them.
    Module,
}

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

struct Object {
    key: Key,
    content: Option<Arc<Content>>,
    rules: Option<Arc<ObjectRules>>,
    /// When it was last known to be mapped, by [`sys::now`].
    last_seen: u64,
    /// Its key no longer leads to it. It only waits for the tool to read what refers to it.
    is_retired: bool,
    /// Its file is not root's.
    is_user_owned: bool,
    _charge: Charge,
}

/// An object's number and unwind data.
#[derive(Default)]
pub(crate) struct ObjectRef {
    pub(crate) id: u32,
    pub(crate) rules: Option<Arc<ObjectRules>>,
}

struct Registry {
    ids: RBTree<Key, u32>,
    objects: RBTree<u32, Object>,
    last_id: u32,
    /// How many `objects` there are.
    count: usize,
    /// How many are files that root does not own.
    of_users: usize,
    table_bytes: u64,
}

impl Registry {
    fn object(&mut self, id: u32) -> Result<&mut Object> {
        self.objects.get_mut(&id).ok_or(ENOENT)
    }

    fn active_object(&mut self, id: u32) -> Result<&mut Object> {
        self.objects.get_mut(&id).filter(|object| !object.is_retired).ok_or(ENOENT)
    }

    /// The object with `key`, which is noted as being mapped now.
    fn touch(&mut self, key: &Key) -> Option<ObjectRef> {
        let id = *self.ids.get(key)?;
        let object = self.objects.get_mut(&id)?;
        object.last_seen = sys::now();
        Some(ObjectRef { id, rules: object.rules.clone() })
    }

    fn has_room(&self, is_user_owned: bool) -> bool {
        self.count < limits::MAX_OBJECTS
            && self.last_id < limits::MAX_OBJECT_ID
            && !(is_user_owned && self.of_users >= limits::MAX_OBJECTS_OF_USERS)
    }

    /// Returns the old rules, to be freed when the registry is no longer locked.
    fn replace_rules(
        &mut self,
        id: u32,
        new: Option<Arc<ObjectRules>>,
    ) -> Result<Option<Arc<ObjectRules>>> {
        let size = |rules: &Option<Arc<ObjectRules>>| rules.as_deref().map_or(0, ObjectRules::size);
        let added = size(&new);
        let old = core::mem::replace(&mut self.active_object(id)?.rules, new);
        if let Some(old) = &old {
            old.is_replaced.store(true, Relaxed);
        }
        self.table_bytes = self.table_bytes.saturating_sub(size(&old)).saturating_add(added);
        Ok(old)
    }
}

#[pin_data]
pub(crate) struct Objects {
    #[pin]
    registry: Mutex<Registry>,
    #[pin]
    changing: Mutex<()>,
    /// They stand in for the tables of objects where code is generated.
    #[pin]
    pub(crate) descriptions: Descriptions,
    /// The release after a change pairs with the acquire of a walk, which then finds that change.
    version: AtomicU64,
    /// An object whose caches a walk has found too small, or 0.
    crowded: AtomicU32,
    budget: Arc<Budget>,
    keeper: Keeper,
}

impl Objects {
    pub(crate) fn new(budget: Arc<Budget>, keeper: Keeper) -> impl PinInit<Self> {
        pin_init!(Self {
            registry <- new_mutex!(Registry {
                ids: RBTree::new(),
                objects: RBTree::new(),
                last_id: 0,
                count: 0,
                of_users: 0,
                table_bytes: 0,
            }),
            descriptions <- Descriptions::new(),
            changing <- new_mutex!(()),
            version: AtomicU64::new(0),
            crowded: AtomicU32::new(0),
            budget,
            keeper,
        })
    }

    /// A number that changes whenever an object's unwind data does, or an object is retired.
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Acquire)
    }

    /// The highest number so far, and the size of all tables.
    pub(crate) fn totals(&self) -> (u64, u64) {
        let registry = self.registry.lock();
        (registry.last_id.into(), registry.table_bytes)
    }

    /// The object that `vma` maps, if it maps one.
    pub(crate) fn get_or_insert(
        &self,
        vma: &Vma,
        memory: &UserMemory<'_>,
    ) -> Result<Option<ObjectRef>> {
        let Some(key) = Key::of(vma) else { return Ok(None) };
        if let Some(known) = self.registry.lock().touch(&key) {
            return Ok(Some(known));
        }
        let mut charge = Charge::nothing(&self.budget);
        charge.add_for_walk(OBJECT_SIZE)?;
        let (content, rules) = match (self.keeper, key) {
            (Keeper::Administrator, _) => (Some(Content::of(vma, memory, &mut charge)?), None),
            (Keeper::Module, Key::File(_)) => (None, self.find_rules(vma, memory)?),
            _ => (None, None),
        };

        let (id_node, object_node) = self.budget.opener.pay(|flags| -> Result<_> {
            Ok((RBTreeNodeReservation::new(flags)?, RBTreeNodeReservation::new(flags)?))
        })?;
        let is_user_owned = vma.file.as_deref().is_some_and(|file| !file::belongs_to_root(file));

        let mut registry = self.registry.lock();
        if let Some(known) = registry.touch(&key) {
            return Ok(Some(known));
        }
        if !registry.has_room(is_user_owned) {
            return Err(ENOSPC);
        }
        let id = registry.last_id.saturating_add(1);
        let object = Object {
            key,
            content,
            rules: rules.clone(),
            last_seen: sys::now(),
            is_retired: false,
            is_user_owned,
            _charge: charge,
        };
        registry.ids.insert(id_node.into_node(key, id));
        registry.objects.insert(object_node.into_node(id, object));
        registry.last_id = id;
        registry.count = registry.count.saturating_add(1);
        registry.of_users = registry.of_users.saturating_add(is_user_owned.into());
        let size = rules.as_deref().map_or(0, ObjectRules::size);
        registry.table_bytes = registry.table_bytes.saturating_add(size);
        Ok(Some(ObjectRef { id, rules }))
    }

    fn find_rules(&self, vma: &Vma, memory: &UserMemory<'_>) -> Result<Option<Arc<ObjectRules>>> {
        let in_place = mapped_file::find_section(vma, memory, &self.budget)?;
        let sections = Sections { in_place, ..Sections::default() };
        self.budget.opener.pay(|_| ObjectRules::new(&self.budget, sections))
    }

    /// Lets `change` alter the sections of an object.
    pub(crate) fn change(&self, id: u32, change: impl FnOnce(&mut Sections) -> Result) -> Result {
        self.replace_rules(id, |old| {
            let mut sections = old.map(|rules| rules.sections.clone()).unwrap_or_default();
            change(&mut sections)?;
            ObjectRules::new(&self.budget, sections)
        })
    }

    /// Asks for larger caches, which a walk should not spend the target's time and memory on.
    pub(crate) fn note_crowded_cache(&self, id: u32) {
        if self.crowded.load(Relaxed) == 0 {
            self.crowded.store(id, Relaxed);
        }
    }

    /// Whether a cache waits for [`Objects::enlarge_crowded_cache`]. Any context.
    pub(crate) fn has_crowded_cache(&self) -> bool {
        self.crowded.load(Relaxed) != 0
    }

    /// Serves the last [`Objects::note_crowded_cache`], if there is memory for it.
    pub(crate) fn enlarge_crowded_cache(&self) {
        if self.has_crowded_cache() {
            let _ = self.replace_rules(self.crowded.swap(0, Relaxed), |old| {
                old.filter(|old| old.is_crowded()).ok_or(ENOENT)?.grown(&self.budget).map(Some)
            });
        }
    }

    fn replace_rules(
        &self,
        id: u32,
        make: impl FnOnce(Option<&ObjectRules>) -> Result<Option<Arc<ObjectRules>>>,
    ) -> Result {
        // Walks wait for the registry, so it is not locked while memory is allocated or freed.
        let _only_change = self.changing.lock();
        let old = self.registry.lock().active_object(id)?.rules.clone();
        let new = make(old.as_deref())?;
        let mut registry = self.registry.lock();
        registry.replace_rules(id, new)?;
        self.version.fetch_add(1, Release);
        Ok(())
    }

    /// Shows `deliver` the content of an object. Unless `keeps` is set or that fails, the object
    /// then lets go of it.
    pub(crate) fn open(
        &self,
        id: u32,
        keeps: bool,
        deliver: impl FnOnce(&Content) -> Result,
    ) -> Result {
        let content = {
            let mut registry = self.registry.lock();
            let content = &mut registry.object(id)?.content;
            if keeps { content.clone() } else { content.take() }.ok_or(errno!(EALREADY))?
        };
        let result = deliver(&content);
        if result.is_err() && !keeps {
            if let Ok(object) = self.registry.lock().object(id) {
                object.content = Some(content.clone());
            }
        }
        result
    }
}
