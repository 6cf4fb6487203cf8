// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The pthread mutexes that threads wait for, who holds them, and the cycles among those.
//!
//! The kernel tells a sleeping thread's system call, whose futex is a part of the mutex.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use nix::libc;
use runwind_collector::ProcessMemory;

use crate::process::status_field;
use crate::threads::Threads;

/// glibc's lock word while others wait, unless the mutex is robust or inherits priority.
const CONTENDED: u32 = 2;
const WAITERS: u32 = 1 << 31;
const TID_MASK: u32 = (1 << 30) - 1;
/// glibc's kinds without a protocol go up to this one, below its flags.
const LAST_PLAIN_KIND: u32 = 3;
const KIND_MASK: u32 = 0x7f;
/// The bits of musl's type that make it record an owner.
const MUSL_OWNED_TYPES: u32 = 15;

/// Who holds a mutex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// This thread of the process.
    Thread(u32),
    /// This thread of another process.
    Foreign(u32),
    /// A thread that the process knew by this number. It has exited, or is out of sight.
    Gone(u32),
    /// The mutex does not say, as an ordinary one of musl's does not.
    Unrecorded,
}

/// The mutexes of a process that threads wait for.
#[derive(Default)]
pub struct Mutexes {
    /// The waiting threads, by the address of the futex and its owner.
    pub contended: BTreeMap<(u64, Owner), Vec<u32>>,
    /// In each, a thread waits without a timeout for the next, and the last for the first.
    pub deadlocks: Vec<Vec<u32>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Wait {
    address: u64,
    owner: Owner,
    has_timeout: bool,
    /// How often the thread has gone to sleep.
    sleeps: u64,
}

struct Reader<'a> {
    pid: u32,
    threads: &'a Threads,
    /// Our number for each thread, by the one in its own PID namespace.
    tids: BTreeMap<u32, u32>,
}

impl Mutexes {
    /// This can hang as the process does.
    pub(crate) fn read(pid: u32, threads: &Threads) -> Self {
        let own_number = |tid| {
            let numbers = status_field(&format!("/proc/{pid}/task/{tid}"), "NSpid");
            numbers
                .and_then(|numbers| numbers.split_whitespace().last()?.parse().ok())
                .unwrap_or(tid)
        };
        let tids = threads.keys().map(|&tid| (own_number(tid), tid)).collect();
        let reader = Reader { pid, threads, tids };
        let waits =
            BTreeMap::from_iter(threads.keys().filter_map(|&tid| Some((tid, reader.wait(tid)?))));
        let mut contended = BTreeMap::<_, Vec<_>>::new();
        for (&tid, wait) in &waits {
            contended.entry((wait.address, wait.owner)).or_default().push(tid);
        }
        // The threads were read one after another. If none has run since, all waited at once.
        let mut deadlocks = cycles(&waits);
        deadlocks
            .retain(|cycle| cycle.iter().all(|tid| reader.wait(*tid).as_ref() == waits.get(tid)));
        Self { contended, deadlocks }
    }
}

fn cycles(waits: &BTreeMap<u32, Wait>) -> Vec<Vec<u32>> {
    let next = |tid: &u32| match waits.get(tid)? {
        &Wait { owner: Owner::Thread(owner), has_timeout: false, .. } => Some(owner),
        _ => None,
    };
    let (mut seen, mut cycles) = (BTreeSet::new(), Vec::new());
    for &start in waits.keys() {
        let path = Vec::from_iter(
            std::iter::successors(Some(start), next).take_while(|&tid| seen.insert(tid)),
        );
        let again = path.last().and_then(next);
        cycles.extend(
            path.iter().position(|&tid| Some(tid) == again).map(|first| path[first..].to_vec()),
        );
    }
    cycles
}

impl Reader<'_> {
    fn wait(&self, tid: u32) -> Option<Wait> {
        let folder = format!("/proc/{}/task/{tid}", self.pid);
        let sleeps = status_field(&folder, "voluntary_ctxt_switches")?.parse().ok()?;
        let call = fs::read_to_string(format!("{folder}/syscall")).ok()?;
        let mut words = call.split_whitespace();
        if words.next()?.parse() != Ok(libc::SYS_futex) {
            return None;
        }
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let [address, operation, expected, timeout] =
            [argument()?, argument()?, argument()?, argument()?];
        let owner =
            self.owner(tid, address, operation as i32 & libc::FUTEX_CMD_MASK, expected as u32)?;
        Some(Wait { address, owner, has_timeout: timeout != 0, sleeps })
    }

    /// `None` unless the futex at `address`, for which `tid` waits, is that of a locked mutex.
    fn owner(&self, tid: u32, address: u64, command: i32, expected: u32) -> Option<Owner> {
        let field = |offset: i64| {
            let mut bytes = [0; 4];
            let length =
                ProcessMemory(tid).read_into(address.wrapping_add_signed(offset), &mut bytes);
            (length == Ok(bytes.len())).then(|| u32::from_ne_bytes(bytes))
        };
        let (lock, is_named) =
            (field(0)?, self.threads[&tid].trace.lines.contains("pthread_mutex_"));
        let holder = Some(lock & TID_MASK).filter(|&holder| holder != 0);
        match command {
            libc::FUTEX_LOCK_PI | libc::FUTEX_LOCK_PI2 => {
                holder.map(|holder| self.identify(holder))
            }
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET
                if expected == CONTENDED && lock == CONTENDED =>
            {
                // Other locks have such a word too, but not glibc's owner, count of users and kind.
                let (owner, users, kind) = (field(8)?, field(12)?, field(16)?);
                let owner = (owner != 0 && users != 0 && kind & KIND_MASK <= LAST_PLAIN_KIND)
                    .then(|| self.identify(owner));
                owner.filter(|owner| is_named || matches!(owner, Owner::Thread(_)))
            }
            libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if expected & WAITERS != 0 => {
                let is_robust = field(8) == holder;
                if is_robust || is_named && field(-4)? & MUSL_OWNED_TYPES != 0 {
                    return holder.map(|holder| self.identify(holder));
                }
                is_named.then_some(Owner::Unrecorded)
            }
            _ => None,
        }
    }

    fn identify(&self, number: u32) -> Owner {
        let shares_our_numbers = self.tids.iter().all(|(own, ours)| own == ours);
        match self.tids.get(&number) {
            Some(&tid) => Owner::Thread(tid),
            None if shares_our_numbers && Path::new(&format!("/proc/{number}")).exists() => {
                Owner::Foreign(number)
            }
            None => Owner::Gone(number),
        }
    }
}
