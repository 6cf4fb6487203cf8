// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The program and the cgroup that each sample of an interval belongs to.

use std::fs;

use indexmap::map::{Entry, IndexMap};
use runwind_profile::text::{hexadecimal, printable};
use runwind_profile::{Attribute, NameId, Sample, Tables, Value};
use runwind_recorder::CGROUP_ATTRIBUTE;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::cgroup::Cgroup;

/// `PF_KTHREAD`, and the place of the flags among the fields that follow the name in `/proc/PID/stat`.
const KERNEL_THREAD: u64 = 0x0020_0000;
const FLAGS_FIELD: usize = 6;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Program {
    Kernel,
    File {
        path: String,
        build_id: Option<String>,
    },
    /// The process was gone before it could be asked, and its stacks have only libraries.
    Unknown {
        thread_name: String,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    pub(crate) program: Program,
    pub(crate) cgroup: Option<Cgroup>,
}

struct Known {
    owner: Owner,
    /// A stack has shown the program. `/proc` may already show the next one, and has no build ID.
    is_confirmed: bool,
}

/// Each interval asks anew, as processes move between cgroups and their numbers are used again.
#[derive(Default)]
pub(crate) struct Owners {
    /// By PID, the thread's name, which an exec changes, and the cgroup that the module has given.
    known: IndexMap<(u32, NameId, Option<Cgroup>), Known, FxBuildHasher>,
    /// Those from `/proc`, by PID, in this interval and the last, for samples that come after an exit.
    cgroups: [FxHashMap<u32, Cgroup>; 2],
}

impl Owner {
    pub(crate) fn service(&self) -> &str {
        let unit = self.cgroup.as_ref().and_then(Cgroup::service);
        let name = unit.unwrap_or_else(|| match &self.program {
            Program::Kernel => "kernel",
            Program::File { path, .. } => file_name(path),
            Program::Unknown { thread_name } => thread_name,
        });
        // Back ends refuse an empty name, and a thread may have one.
        Some(name).filter(|name| !name.is_empty()).unwrap_or("unknown_service")
    }
}

impl Owners {
    /// The number of the sample's owner in this interval, and what is known of that so far.
    /// The owner takes over the sample's cgroup.
    pub(crate) fn of(&mut self, tables: &Tables, sample: &mut Sample) -> (usize, &Owner) {
        let Self { known, cgroups: [recent, earlier] } = self;
        let entry = known.entry((sample.pid, sample.process, take_cgroup(tables, sample)));
        let number = entry.index();
        let is_confirmed = matches!(&entry, Entry::Occupied(known) if known.get().is_confirmed);
        let mut shown = if is_confirmed { None } else { program_in_stack(tables, sample) };
        let known = entry.or_insert_with_key(|(.., given)| {
            let cgroup = given.clone().filter(|given| !given.is_root()).or_else(|| {
                recent.extend(read_cgroup(sample.pid).map(|cgroup| (sample.pid, cgroup)));
                recent.get(&sample.pid).or(earlier.get(&sample.pid)).or(given.as_ref()).cloned()
            });
            let is_confirmed = shown.is_some();
            let program = shown.take().or_else(|| read_program(sample.pid)).unwrap_or_else(|| {
                Program::Unknown { thread_name: printable(tables.name(sample.process)) }
            });
            Known { owner: Owner { program, cgroup }, is_confirmed }
        });
        if let Some(program) = shown {
            (known.owner.program, known.is_confirmed) = (program, true);
        }
        (number, &known.owner)
    }

    /// All owners, by their numbers. The next interval counts from 0 again.
    pub(crate) fn end_interval(&mut self) -> Vec<Owner> {
        self.cgroups = [FxHashMap::default(), std::mem::take(&mut self.cgroups[0])];
        let all = std::mem::take(&mut self.known);
        let confirmed = all.iter().filter(|(_, known)| known.is_confirmed);
        let programs =
            FxHashMap::from_iter(confirmed.map(|(&(pid, ..), known)| (pid, &known.owner.program)));
        // A thread that stays in libraries takes the build ID from another of its process.
        let complete = |(&(pid, ..), Known { owner, is_confirmed }): (&(u32, _, _), &Known)| {
            let same = programs.get(&pid).filter(|program| program.path() == owner.program.path());
            let program = same.filter(|_| !is_confirmed).map_or(&owner.program, |program| program);
            Owner { program: program.clone(), cgroup: owner.cgroup.clone() }
        };
        all.iter().map(complete).collect()
    }
}

impl Program {
    pub(crate) fn path(&self) -> Option<&str> {
        match self {
            Self::File { path, .. } => Some(path),
            Self::Kernel | Self::Unknown { .. } => None,
        }
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn take_cgroup(tables: &Tables, sample: &mut Sample) -> Option<Cgroup> {
    let is_cgroup = |one: &mut Attribute| tables.name(one.name) == CGROUP_ATTRIBUTE.as_bytes();
    match sample.attributes.pop_if(is_cgroup)?.value {
        Value::String(line) => Some(Cgroup::from_line(&line)),
        _ => None,
    }
}

fn program_in_stack(tables: &Tables, sample: &Sample) -> Option<Program> {
    let mut objects = tables.stack(sample.user).filter_map(|frame| frame.object_key());
    let object = objects.find(|&one| tables.layout(one).is_some_and(|layout| layout.is_program))?;
    let digits = |id| hexadecimal(tables.name(id));
    let path = printable(tables.name(object.path));
    Some(Program::File { path, build_id: object.build_id.map(digits) })
}

// None of these files takes the process's mmap lock or touches its file system, which could hang.

fn read_cgroup(pid: u32) -> Option<Cgroup> {
    Cgroup::from_listing(&String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cgroup")).ok()?))
}

fn read_program(pid: u32) -> Option<Program> {
    let Ok(path) = fs::read_link(format!("/proc/{pid}/exe")) else {
        return (pid == 0 || read_flags(pid)? & KERNEL_THREAD != 0).then_some(Program::Kernel);
    };
    let path = path.as_os_str().as_encoded_bytes();
    let path = printable(path.strip_suffix(b" (deleted)").unwrap_or(path));
    Some(Program::File { path, build_id: None })
}

fn read_flags(pid: u32) -> Option<u64> {
    let status = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.rsplit_once(") ")?.1.split(' ').nth(FLAGS_FIELD)?.parse().ok()
}
