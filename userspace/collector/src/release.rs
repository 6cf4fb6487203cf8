// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Lets go of the objects that nobody maps any more, once all their samples have been delivered.

use std::time::{Duration, Instant};

use runwind_client::Result;
use runwind_profile::ObjectId;

use crate::reader::Mark;
use crate::Collector;

/// How often the module is asked to retire objects.
const INTERVAL: Duration = Duration::from_secs(1);
/// A program that is run again within this time, as a compiler is, keeps its table and symbols.
const IDLE_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Release {
    asked: Instant,
    /// A walk that began before these were retired has until the next round to write its trace.
    retired: Vec<ObjectId>,
    /// Every record that refers to these comes before the mark.
    draining: Option<(Mark, Vec<ObjectId>)>,
}

impl Release {
    pub(crate) fn new() -> Self {
        Self { asked: Instant::now(), retired: Vec::new(), draining: None }
    }
}

impl Collector {
    /// Call this between polls in a long run, or every object is kept until the end. `forget` gets
    /// the numbers that no stack will refer to again, and drops whatever it has of them.
    pub fn release_unmapped(&mut self, forget: impl FnOnce(&[ObjectId])) -> Result<()> {
        let Self { release, reader, objects, .. } = self;
        // An older module keeps every object.
        if !objects.opener.borrows {
            return Ok(());
        }
        if release.asked.elapsed() >= INTERVAL {
            if release.draining.is_none() && !release.retired.is_empty() {
                let retired = std::mem::take(&mut release.retired);
                release.draining = Some((reader.request_mark(), retired));
            }
            let numbers = self.session.retire_objects(IDLE_TIME)?;
            release.retired.extend(numbers.into_iter().filter_map(ObjectId::new));
            release.retired.extend(objects.take_strays());
            release.asked = Instant::now();
        }
        let Some((_, retired)) = release.draining.take_if(|(mark, _)| reader.has_passed(*mark))
        else {
            return Ok(());
        };

        let gone = objects.with_members(&retired);
        self.finish.forget(&gone);
        if let Some(loader) = &self.loader {
            loader.forget(&gone);
        }
        forget(&gone);
        objects.forget(&gone);
        Ok(())
    }
}
