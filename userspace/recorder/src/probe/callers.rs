// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes in the callers of a function whose calls may end where no probe is. Stacks show them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use runwind_client::{Content, Session};
use runwind_collector::{FileMapping, Stack};
use runwind_probe::{Followed, Probe, Program};
use runwind_profile::unpack_frame;

use super::attach::{attach, map_whole};

const MOST_CALLERS: usize = 4096;

pub(super) struct Callers {
    /// There is none once the run is over.
    pub session: Option<Arc<Session>>,
    /// The probe of an entry, and the object and offset of a return address.
    seen: HashSet<(u32, u32, u64)>,
    objects: HashMap<u32, Option<(Program, FileMapping)>>,
}

impl Callers {
    pub fn new(session: Arc<Session>) -> Self {
        Self { session: Some(session), seen: HashSet::new(), objects: HashMap::new() }
    }

    /// Attaches a probe with `new_id`, if `stack`, a hit of the probe `entry`, has a new caller.
    pub fn follow(
        &mut self,
        stack: &Stack,
        entry: u32,
        followed: &Followed,
        has_direct_ends: bool,
        new_id: u32,
    ) -> Option<Probe> {
        let (session, caller) = (self.session.as_ref()?, unpack_frame(*stack.sample.user.get(1)?));
        if self.seen.len() == MOST_CALLERS
            || !self.seen.insert((entry, caller.object, caller.offset))
        {
            return None;
        }
        let open = || {
            let Content::File(file) = session.borrow_object(caller.object).ok()?.content else {
                return None;
            };
            Some((Program::open(file.try_clone().ok()?).ok()?, map_whole(file).ok()?))
        };
        let (program, mapping) = self.objects.entry(caller.object).or_insert_with(open).as_ref()?;
        let probe = program.end_in_caller(followed, caller.offset, has_direct_ends)?;
        attach(session, &probe, new_id, mapping.address(), 0).ok().map(|()| probe)
    }
}
