// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The kernel module, with the tables and the hand-off that runwind gives it.

use std::path::Path;
use std::time::Duration;

use anyhow::{ensure, Context, Result};
use runwind_client::Config;
use runwind_collector::{Collector, Stack};
use runwind_elf::TableCache;
use runwind_profile::{ObjectId, PackedFrame, StackEnd};

use super::{Answer, Unwinder};
use crate::process::{AddressSpace, Files};

const PATIENCE: Duration = Duration::from_secs(60);

/// Asks the loaded module.
pub struct Module {
    collector: Collector,
    files: Files,
    /// The thread that was unwound last, and its mappings.
    space: Option<(i32, AddressSpace)>,
}

impl Module {
    /// Opens a session.
    pub fn open() -> Result<Self> {
        let collector = Collector::open(Config::default(), Some(TableCache::for_user()))?;
        collector.preload(None, &mut |_, _| {});
        Ok(Self { collector, files: Files::default(), space: None })
    }
}

impl Unwinder for Module {
    fn unwind(&mut self, tid: i32) -> Result<Answer> {
        let (_, space) = match &mut self.space {
            Some(known) if known.0 == tid => known,
            stale => stale.insert((tid, AddressSpace::read(tid, &mut self.files)?)),
        };
        let cookie = self.collector.session().unwind_thread(tid as u32)?;
        let mut answer = None;
        loop {
            let heard = self.collector.poll(PATIENCE, &mut |stack| {
                if stack.cookie == cookie {
                    answer = Some(translate(&stack, space, &self.files));
                }
            })?;
            ensure!(heard, "the module did not answer");
            if let Some(answer) = answer {
                return answer;
            }
        }
    }

    fn prepare(&mut self, program: &Path) {
        self.collector.preload(Some(program), &mut |_, _| {});
    }

    fn mappings_changed(&mut self) {
        self.space = None;
    }
}

/// The module numbers objects in its own way, so they are matched to /proc's mappings by name.
fn translate(stack: &Stack, space: &AddressSpace, files: &Files) -> Result<Answer> {
    let address = |&PackedFrame(frame): &PackedFrame| {
        let Some(object) = ObjectId::new(frame.object) else { return Some(frame.offset) };
        let path = &stack.objects.get(object).path;
        let mut objects = space.code.iter().map(|mapping| mapping.object);
        let ours =
            objects.find(|&id| files.name(id).is_some_and(|name| name.as_bytes() == path))?;
        space.address_of(ours, frame.offset)
    };
    let addresses: Option<_> = stack.sample.user.iter().map(address).collect();
    let end = stack.sample.end;
    Answer::new(
        addresses.context("a frame is in no mapping that /proc shows")?,
        (end != StackEnd::COMPLETE).then(|| end.to_string()),
        stack.sample.handed_off,
    )
}
