// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The objects met so far.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use runwind_elf::Elf;
use rustc_hash::FxHashMap;

use crate::arch::Arch;
use crate::object::Object;

/// Where a [`Finisher`](crate::Finisher) gets objects from.
pub trait Objects {
    /// The file of `object`, which is never 0. It is asked for when a walk first needs it, and
    /// again only if the answer was `None`. A number must always mean the same file.
    fn elf(&mut self, object: u32) -> Option<Arc<Elf>>;
}

impl<F: FnMut(u32) -> Option<Arc<Elf>>> Objects for F {
    fn elf(&mut self, object: u32) -> Option<Arc<Elf>> {
        self(object)
    }
}

#[derive(Default)]
pub struct Library(FxHashMap<u32, Object>);

impl Library {
    pub fn get(
        &mut self,
        arch: &'static Arch,
        id: u32,
        objects: &mut dyn Objects,
    ) -> Option<&Object> {
        match self.0.entry(id) {
            Entry::Occupied(entry) => Some(entry.into_mut()),
            Entry::Vacant(entry) => {
                let elf = objects.elf(id).filter(|elf| elf.machine() == arch.machine)?;
                Some(entry.insert(Object::new(arch, elf)))
            }
        }
    }
}
