// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A stand-in for the module, on a machine where runwind has one core to itself.
//!
//! Its clock is the CPU time of this process, and jumps ahead when no thread has work. So neither
//! other programs nor further cores change how far runwind falls behind.

use std::ffi::c_void;
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{fmt, thread};

use runwind_client::uapi::*;
use runwind_client::{Device, Errno};

use super::ring::{Ring, HANDOFF_INTERVAL};

const PAUSE: Duration = Duration::from_micros(100);

fn nanoseconds(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: The call writes only to `time`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Whether the calling thread is the only one that could run.
fn are_others_idle() -> bool {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let states = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    states.filter(|state| state.contains(") R ")).count() == 1
}

pub struct State {
    pub ring: Ring,
    /// The process's CPU time at the start, and what the stand-in's waiting has taken since.
    not_counted: u64,
    idle: u64,
}

impl State {
    /// The nanoseconds of CPU time that runwind has taken, with the copying of its records.
    pub fn cpu_time(&self) -> u64 {
        nanoseconds(libc::CLOCK_PROCESS_CPUTIME_ID).saturating_sub(self.not_counted)
    }

    fn catch_up(&mut self) {
        self.ring.fill(self.cpu_time() + self.idle);
    }
}

#[derive(Clone)]
pub struct Replayer {
    state: Arc<Mutex<State>>,
    file: Arc<File>,
}

impl Replayer {
    pub fn start(ring: Ring) -> std::io::Result<Self> {
        let state =
            State { ring, not_counted: nanoseconds(libc::CLOCK_PROCESS_CPUTIME_ID), idle: 0 };
        Ok(Self { state: Arc::new(Mutex::new(state)), file: File::open("/dev/null")?.into() })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no thread has panicked")
    }

    /// Waits as a read does. A hand-off always comes before its timeout.
    fn wait(&self) {
        while !self.state().ring.is_ready() {
            let before = nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID);
            thread::sleep(PAUSE);
            let is_idle = are_others_idle();
            let mut state = self.state();
            state.not_counted += nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID) - before;
            if is_idle {
                let next_handoff = state.ring.counters.samples.next_multiple_of(HANDOFF_INTERVAL);
                state.idle = state
                    .idle
                    .max(state.ring.run.time(next_handoff).saturating_sub(state.cpu_time()));
            }
            state.catch_up();
        }
    }

    /// # Safety
    ///
    /// The request's buffer is writable.
    unsafe fn read(&self, request: &mut rust_unwind_read) {
        let timeout = Duration::from_millis(request.timeout_ms.into());
        if !timeout.is_zero() {
            self.state().catch_up();
            self.wait();
        }
        let (buffer, mut length) = (request.buffer as *mut u8, 0);
        let next_size = self.state().ring.read(request.capacity as usize, |bytes| {
            // SAFETY: The ring keeps within the capacity.
            unsafe { buffer.add(length).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
            length += bytes.len();
        });
        (request.length, request.next_size) = (length as u32, next_size as u32);
        if length + next_size == 0 {
            thread::sleep(timeout);
        }
    }

    /// # Safety
    ///
    /// The request's buffer for the name is writable.
    unsafe fn open_object(&self, request: &mut rust_unwind_object) -> Result<(), Errno> {
        let path = self.state().ring.run.workload.paths[request.object as usize - 1].clone();
        let name = Some(path.as_os_str().as_bytes())
            .filter(|name| name.len() <= request.name_size as usize);
        let name = name.ok_or(Errno::ENAMETOOLONG)?;
        // SAFETY: The name fits.
        unsafe { (request.name as *mut u8).copy_from_nonoverlapping(name.as_ptr(), name.len()) };
        request.fd = File::open(&path).map_err(|_| Errno::EIO)?.into_raw_fd();
        (request.name_size, request.image_size) = (name.len() as u32, 0);
        Ok(())
    }
}

impl fmt::Debug for Replayer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a replay")
    }
}

impl AsFd for Replayer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

// SAFETY: It keeps within each buffer, and gives away the descriptors that it returns.
unsafe impl Device for Replayer {
    unsafe fn ioctl(&self, command: u32, argument: *mut c_void) -> Result<(), Errno> {
        // SAFETY: The argument is of the command's type, and its buffers are writable.
        unsafe {
            match command {
                RUST_UNWIND_QUERY => {
                    (*argument.cast::<rust_unwind_info>()).abi_version = RUST_UNWIND_ABI_VERSION
                }
                RUST_UNWIND_READ => self.read(&mut *argument.cast()),
                RUST_UNWIND_OPEN_OBJECT => self.open_object(&mut *argument.cast())?,
                RUST_UNWIND_COUNTERS => *argument.cast() = self.state().ring.counters,
                RUST_UNWIND_UPLOAD_TABLE => {
                    let mut state = self.state();
                    state.catch_up();
                    state.ring.tables |= 1 << (*argument.cast::<rust_unwind_section>()).object;
                }
                RUST_UNWIND_CONFIGURE | RUST_UNWIND_REGISTER_SECTION | RUST_UNWIND_STOP => {}
                _ => return Err(Errno::ENOTTY),
            }
        }
        Ok(())
    }
}
