// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What perf has been told of each thread, so that it is told only what is new.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::objects::Objects;
use super::records::{self, SampleId};
use crate::call_paths::process_name;
use crate::{NameId, Tables};

/// A thread's name has 15 bytes. Only a forged recording has one of more characters than this.
const LONGEST_COMM: usize = 256;

#[derive(Default)]
struct Thread {
    pid: u32,
    comm: Option<NameId>,
    /// In a process's first thread: the object at each load bias.
    mapped: FxHashMap<u64, usize>,
}

/// By TID, as in perf.
#[derive(Default)]
pub(super) struct Threads(FxHashMap<u32, Thread>);

impl Threads {
    /// Writes the records that give a sample its process and its thread's name.
    pub(super) fn introduce(
        &mut self,
        tables: &Tables,
        id: SampleId,
        comm: NameId,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        self.claim(SampleId { tid: id.pid, ..id }, out)?;
        if self.claim(id, out)?.comm.replace(comm) != Some(comm) {
            let name = String::from_iter(process_name(tables, comm).chars().take(LONGEST_COMM));
            out.write_all(&records::comm(id, &name))?;
        }
        Ok(())
    }

    /// Writes the records that map the objects with these indices into a sample's process.
    pub(super) fn map(
        &mut self,
        objects: &Objects,
        id: SampleId,
        indices: impl Iterator<Item = usize>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mapped = &mut self.claim(SampleId { tid: id.pid, ..id }, out)?.mapped;
        for index in indices {
            if mapped.insert(objects.load_bias(index), index) != Some(index) {
                out.write_all(&objects.mmap_records(index, id))?;
            }
        }
        Ok(())
    }

    /// The thread with this TID, which is a new one if another process had the number before.
    fn claim(&mut self, id: SampleId, out: &mut dyn Write) -> io::Result<&mut Thread> {
        let new = || Thread { pid: id.pid, ..Thread::default() };
        let thread = self.0.entry(id.tid).or_insert_with(new);
        if thread.pid != id.pid {
            *thread = new();
            out.write_all(&records::fork(id))?;
        }
        Ok(thread)
    }
}
