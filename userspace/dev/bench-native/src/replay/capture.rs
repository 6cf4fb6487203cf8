// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Samples of a real compilation, taken through ptrace.

use std::io::IoSliceMut;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{bail, ensure, Result};
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{kill, Signal};
use nix::sys::uio::{process_vm_readv, RemoteIoVec};
use nix::sys::wait::{waitpid, WaitStatus};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::object::Object;
use crate::tools;

/// The least CPU time between two samples.
const PERIOD: Duration = Duration::from_millis(1);
const RED_ZONE: u64 = 128;

/// A sample, with the addresses of the process that it came from.
pub struct Snapshot {
    pub pc: u64,
    pub sp: u64,
    pub fp: u64,
    pub stack_start: u64,
    pub stack: Vec<u64>,
}

impl Snapshot {
    fn take(pid: Pid, stack_end: u64) -> Result<Self> {
        let registers = ptrace::getregs(pid)?;
        let stack_start = (registers.rsp & !7) - RED_ZONE;
        let mut bytes = vec![0; (stack_end - stack_start) as usize];
        let remote = RemoteIoVec { base: stack_start as usize, len: bytes.len() };
        // The red zone may reach into a page that the stack has not grown to yet.
        let (red_zone, used) = bytes.split_at_mut(RED_ZONE as usize);
        let below = RemoteIoVec { len: red_zone.len(), ..remote };
        let _ = process_vm_readv(pid, &mut [IoSliceMut::new(red_zone)], &[below]);
        let above = RemoteIoVec { base: remote.base + below.len, len: used.len() };
        process_vm_readv(pid, &mut [IoSliceMut::new(used)], &[above])?;
        let stack = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
        Ok(Self { pc: registers.rip, sp: registers.rsp, fp: registers.rbp, stack_start, stack })
    }
}

fn cpu_time(pid: Pid) -> Result<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: Each call writes only to the variable that it is given.
    let known = unsafe {
        libc::clock_getcpuclockid(pid.as_raw(), &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    ensure!(known, "cannot read the CPU time of cc1plus");
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// Samples the child `pid`, which stops at its exec, until it stops at its exit.
fn sample_until_exit(pid: Pid) -> Result<Vec<Snapshot>> {
    waitpid(pid, None)?;
    ptrace::setoptions(pid, Options::PTRACE_O_EXITKILL | Options::PTRACE_O_TRACEEXIT)?;
    let stack_end = ptrace::getregs(pid)?.rsp + 8;
    let (mut snapshots, mut due) = (Vec::new(), PERIOD);
    loop {
        ptrace::cont(pid, None)?;
        thread::sleep(PERIOD);
        kill(pid, Signal::SIGSTOP)?;
        match waitpid(pid, None)? {
            WaitStatus::Stopped(_, Signal::SIGSTOP) => {}
            WaitStatus::PtraceEvent(..) => return Ok(snapshots),
            status => bail!("cc1plus ended early: {status:?}"),
        }
        // On a busy machine it may hardly have run, and the same stack again would flatter caches.
        let now = cpu_time(pid)?;
        if now >= due {
            snapshots.push(Snapshot::take(pid, stack_end)?);
            due = now + PERIOD;
        }
    }
}

/// The objects of cc1plus, and its samples from a whole run with `-O2`.
pub fn compilation() -> Result<(Vec<Object>, Vec<Snapshot>)> {
    let folder = TempDir::new()?;
    fs::write(folder.path().join("in.cc"), include_str!("../../programs/compiled.cc"))?;
    tools::run(Command::new("g++").args(["-O2", "-E", "in.cc", "-oin.ii"]).current_dir(&folder))?;

    let mut command = Command::new(tools::cc1plus()?);
    command.args(["-fpreprocessed", "-quiet", "-O2", "in.ii", "-o", "out.s"]).current_dir(&folder);
    // SAFETY: The hook makes one system call, and allocates nothing.
    let mut child = unsafe { command.pre_exec(|| Ok(ptrace::traceme()?)) }.spawn()?;
    let pid = Pid::from_raw(child.id() as i32);
    let snapshots = sample_until_exit(pid)?;
    let objects = Object::all_in(&pid.to_string())?;
    ptrace::detach(pid, None)?;
    ensure!(child.wait()?.success(), "cc1plus failed");
    Ok((objects, snapshots))
}
