// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The objects met so far, and the plans for their instructions.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use runwind_elf::Elf;
use rustc_hash::FxHashMap;

use crate::arch::Arch;
use crate::object::Object;
use crate::plan::Plan;
use crate::rule::Rule;
use crate::trace::Frame;

/// The most plans that are kept. Each takes a few hundred bytes.
const PLAN_LIMIT: usize = 1 << 17;

/// Where a [`Finisher`](crate::Finisher) gets objects from.
pub trait Objects {
    /// The file of `object`, which is never 0. It is asked for when a walk first needs it, and
    /// again only if the answer was `None` or was forgotten. A number must always mean the same file.
    fn elf(&mut self, object: u32) -> Option<Arc<Elf>>;
}

impl<F: FnMut(u32) -> Option<Arc<Elf>>> Objects for F {
    fn elf(&mut self, object: u32) -> Option<Arc<Elf>> {
        self(object)
    }
}

#[derive(Default)]
pub struct Library {
    objects: FxHashMap<u32, Object>,
    /// By object, file offset, and whether the frame was interrupted.
    plans: FxHashMap<(u32, u64, bool), Arc<Plan>>,
}

/// The link-time address of `frame`. A return address may be just past the end of its segment.
fn address_of(object: &Object, frame: &Frame) -> Option<u64> {
    let back = u64::from(!frame.interrupted);
    object.elf.address_of(frame.offset.checked_sub(back)?)?.checked_add(back)
}

impl Library {
    /// The plan for `frame`, if its object can be had.
    pub fn plan(
        &mut self,
        arch: &'static Arch,
        frame: &Frame,
        source: &mut dyn Objects,
    ) -> Option<Arc<Plan>> {
        let key = (frame.object, frame.offset, frame.interrupted);
        if let Some(plan) = self.plans.get(&key) {
            return Some(plan.clone());
        }
        let object = match self.objects.entry(frame.object) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let elf = source.elf(frame.object).filter(|elf| elf.machine() == arch.machine)?;
                entry.insert(Object::new(arch, elf))
            }
        };
        let plan = Plan::for_object(object, address_of(object, frame)?, frame.interrupted);
        if self.plans.len() >= PLAN_LIMIT {
            self.plans.clear();
        }
        Some(self.plans.entry(key).or_insert(Arc::new(plan)).clone())
    }

    pub fn forget(&mut self, objects: &[u32]) {
        let count = self.objects.len();
        for object in objects {
            self.objects.remove(object);
        }
        if self.objects.len() < count {
            self.plans.retain(|(object, ..), _| self.objects.contains_key(object));
        }
    }

    /// The rules that the instructions suggest for `frame`, which has a plan.
    pub fn infer(&self, frame: &Frame) -> Vec<Rule> {
        let rules = self.objects.get(&frame.object).and_then(|object| {
            Some(object.reader().instructions.infer(address_of(object, frame)?, frame.interrupted))
        });
        rules.unwrap_or_default()
    }
}
