// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A stand-in for the module that returns prepared records, and a recording of those.

use std::ffi::c_void;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use runwind_client::{uapi, Config, Device, Errno, Session};
use runwind_collector::Collector;
use runwind_profile::{Output, Summary};
use runwind_recorder::{Observer, Sink};

/// What the stand-in does.
pub trait Script: Send + 'static {
    /// The next batch, of at most 256 KiB, or an empty one.
    fn read(&mut self) -> Vec<u8>;
    /// The cookie of the answer.
    fn unwind_thread(&mut self) -> Option<u64> {
        None
    }
    fn is_over(&self) -> bool;
}

struct Scripted {
    file: File,
    script: Arc<Mutex<dyn Script>>,
}

impl std::fmt::Debug for Scripted {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a stand-in")
    }
}

impl AsFd for Scripted {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

// SAFETY: It writes no more than a read's capacity, and returns no descriptor.
unsafe impl Device for Scripted {
    unsafe fn ioctl(&self, command: u32, argument: *mut c_void) -> Result<(), Errno> {
        // SAFETY: The argument is of the command's type, and a batch is checked to fit the buffer.
        unsafe {
            match command {
                uapi::RUST_UNWIND_QUERY => {
                    (*argument.cast::<uapi::rust_unwind_info>()).abi_version =
                        uapi::RUST_UNWIND_ABI_VERSION;
                }
                uapi::RUST_UNWIND_READ => {
                    let read = &mut *argument.cast::<uapi::rust_unwind_read>();
                    // The collector's first read only tries its privilege.
                    let is_reader = std::thread::current().name().is_none();
                    let batch =
                        if is_reader { self.script.lock().unwrap().read() } else { Vec::new() };
                    assert!(batch.len() <= read.capacity as usize);
                    (read.buffer as *mut u8).copy_from(batch.as_ptr(), batch.len());
                    read.length = batch.len() as u32;
                    if batch.is_empty() {
                        std::thread::sleep(Duration::from_millis(read.timeout_ms.into()));
                    }
                }
                uapi::RUST_UNWIND_UNWIND_THREAD => {
                    let cookie = self.script.lock().unwrap().unwind_thread().ok_or(Errno::ESRCH)?;
                    (*argument.cast::<uapi::rust_unwind_thread>()).cookie = cookie;
                }
                uapi::RUST_UNWIND_OPEN_OBJECT => return Err(Errno::EIO),
                _ => {}
            }
        }
        Ok(())
    }
}

struct Silent;

impl Observer for Silent {
    fn warn(&mut self, _: &str) {}
    fn warn_of_objects(&mut self, _: &[String]) {}
    fn sampling(&mut self, _: &Session) {}
    fn sampling_ended(&mut self) {}
    fn awaiting_debug_info(&mut self) {}
}

/// `each_poll` runs between the polls of the collector.
pub fn record(script: impl Script, output: Output, each_poll: impl FnMut()) -> Summary {
    fill(script, Sink::new(output, None, None), each_poll)
}

/// [`record`], to any sink.
pub fn fill(script: impl Script, mut sink: Sink, mut each_poll: impl FnMut()) -> Summary {
    let script = Arc::new(Mutex::new(script));
    let device = Scripted { file: File::open("/dev/null").unwrap(), script: script.clone() };
    let config = Config { depth: 1024, ring_size: 1 << 30, ..Config::default() };
    let mut collector =
        Collector::new(Session::with_device(device).unwrap(), config, None).unwrap();
    let is_over = || {
        each_poll();
        script.lock().unwrap().is_over()
    };
    sink.record(&mut collector, is_over).unwrap();
    sink.finish(&collector, &mut Silent).unwrap()
}

pub fn header(kind: u32, fixed_size: usize, rest: usize) -> Vec<u8> {
    let size = (fixed_size + rest) as u32;
    [&size.to_ne_bytes()[..], &(kind as u16).to_ne_bytes(), &(fixed_size as u16).to_ne_bytes()]
        .concat()
}

/// A sample of thread 7.
pub fn sample(cookie: u64, time: u64) -> Vec<u8> {
    let mut bytes =
        header(uapi::RUST_UNWIND_RECORD_SAMPLE, size_of::<uapi::rust_unwind_sample>(), 0);
    bytes.extend([cookie, time].map(u64::to_ne_bytes).as_flattened());
    bytes.extend([7, 7, 0, 0].map(u32::to_ne_bytes).as_flattened());
    bytes.extend([0; 16]);
    bytes
}

/// A complete trace in object 1.
pub fn trace(cookie: u64, sample_count: u64, method: u8, offsets: &[u64]) -> Vec<u8> {
    let frames_size = offsets.len() * size_of::<uapi::rust_unwind_frame>();
    let mut bytes =
        header(uapi::RUST_UNWIND_RECORD_TRACE, size_of::<uapi::rust_unwind_trace>(), frames_size);
    bytes.extend([sample_count, cookie].map(u64::to_ne_bytes).as_flattened());
    bytes.extend(
        [offsets.len() as u32, uapi::RUST_UNWIND_END_OUTERMOST]
            .map(u32::to_ne_bytes)
            .as_flattened(),
    );
    for offset in offsets {
        bytes.extend(offset.to_ne_bytes());
        bytes.extend(1u32.to_ne_bytes());
        bytes.extend([method, 0, 0, 0]);
    }
    bytes
}
