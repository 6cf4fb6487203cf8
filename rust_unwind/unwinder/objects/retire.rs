// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The end of an object that nobody maps. Sleeping contexts only.
//!
//! It has two steps, because records that refer to the object may still be unread. A retired object
//! has no tables and is in no new walk, but can be opened. If its file is mapped again, that is a
//! new object. A forgotten object is gone.

use core::sync::atomic::Ordering::Release;

use kernel::prelude::*;
use kernel::sync::Arc;

use super::{Content, Key, Objects, Registry};
use crate::sys::file::{Mapped, Path};
use crate::sys::{self, charged};

impl Registry {
    /// The lowest number in use above `id`.
    fn id_after(&mut self, id: u32) -> Option<u32> {
        Some(*self.objects.cursor_lower_bound(&id.checked_add(1)?)?.current().0)
    }
}

impl Objects {
    /// Retires up to `capacity` objects that were not seen mapped after `idle_since`, and returns
    /// how many. Walks wait for the registry, so it is locked for one object at a time.
    pub(crate) fn retire(
        &self,
        idle_since: u64,
        capacity: u32,
        mut report: impl FnMut(u32) -> Result,
    ) -> Result<u32> {
        let (mut count, mut id, last_id) = (0, 0, self.registry.lock().last_id);
        while count < capacity && !sys::is_dying() {
            match self.registry.lock().id_after(id) {
                Some(next) if next <= last_id => id = next,
                _ => break,
            }
            if !self.is_unused(id, idle_since) {
                continue;
            }
            // The number is reported first, since one that the caller never got would stay for ever.
            match report(id) {
                Ok(()) => count = count.saturating_add(1),
                Err(_) if count > 0 => break,
                Err(error) => return Err(error),
            }
            self.retire_one(id);
        }
        Ok(count)
    }

    /// Whether `id` is a file that is not mapped now, and was not seen mapped after `idle_since`.
    fn is_unused(&self, id: u32, idle_since: u64) -> bool {
        let (key, content) = match self.registry.lock().active_object(id) {
            Ok(object) => (object.key, object.content.clone()),
            Err(_) => return false,
        };
        let (Key::File(identity), Some(Content::File(path))) = (key, content.as_deref()) else {
            return false;
        };
        // The mappings of a file that has changed are those of another object.
        let mapped = if path.has_changed_since(&identity) { Mapped::No } else { path.mapped() };
        // A library that containers share must not keep the mounts of the first for ever.
        let moved = match &mapped {
            Mapped::Elsewhere(file) => Arc::new(Content::File(Path::of(file)), charged()).ok(),
            Mapped::Yes | Mapped::No => None,
        };

        // `content` and `moved` outlive the lock, so no path is released under it.
        let mut registry = self.registry.lock();
        let Ok(object) = registry.active_object(id) else { return false };
        if let Mapped::No = mapped {
            return object.last_seen <= idle_since;
        }
        object.last_seen = sys::now();
        if let (Some(old), Some(new), Some(seen)) = (&mut object.content, &moved, &content) {
            if Arc::ptr_eq(old, seen) {
                *old = new.clone();
            }
        }
        false
    }

    fn retire_one(&self, id: u32) {
        let mut registry = self.registry.lock();
        let Ok(rules) = registry.replace_rules(id, None) else { return };
        let Ok(object) = registry.object(id) else { return };
        object.is_retired = true;
        let key = object.key;
        registry.ids.remove(&key);
        self.version.fetch_add(1, Release);
        drop(registry);
        drop(rules);
    }

    /// Frees an object. Fails with EBUSY unless it is retired.
    pub(crate) fn forget(&self, id: u32) -> Result {
        let mut registry = self.registry.lock();
        if !registry.object(id)?.is_retired {
            return Err(EBUSY);
        }
        let object = registry.objects.remove(&id).ok_or(ENOENT)?;
        registry.count = registry.count.saturating_sub(1);
        registry.of_users = registry.of_users.saturating_sub(object.is_user_owned.into());
        drop(registry);
        drop(object);
        Ok(())
    }
}
