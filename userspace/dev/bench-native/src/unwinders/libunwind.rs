// SPDX-License-Identifier: GPL-2.0 OR MIT

//! libunwind's fast trace: `unw_backtrace`, and `unw_backtrace2` for a saved context.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use anyhow::Result;
use libc::{dl_phdr_info, ucontext_t, Elf64_Phdr};

use super::Unwinder;
use crate::library::Library;
use crate::replay::Image;
use crate::sample::Sample;

const UNW_CACHE_PER_THREAD: c_int = 2;
const UNW_INIT_SIGNAL_FRAME: c_int = 1;

type Space = *mut c_void;
type Visit = unsafe extern "C" fn(*mut dl_phdr_info, usize, *mut c_void) -> c_int;
type Iterate = unsafe extern "C" fn(Option<Visit>, *mut c_void) -> c_int;

/// Never unloaded, since each thread's cache has a destructor in it.
static LIBRARY: OnceLock<Library> = OnceLock::new();
/// The bias and program headers of each object that the dynamic linker does not know.
static IMAGES: Mutex<Vec<(u64, Vec<Elf64_Phdr>)>> = Mutex::new(Vec::new());

/// `dl_iterate_phdr`, with [`IMAGES`] in front.
unsafe extern "C" fn iterate_with_images(visit: Option<Visit>, data: *mut c_void) -> c_int {
    let Some(visit) = visit else { return 0 };
    for (bias, headers) in IMAGES.lock().unwrap().iter() {
        // SAFETY: Zeros are valid for every field.
        let mut info: dl_phdr_info = unsafe { std::mem::zeroed() };
        (info.dlpi_addr, info.dlpi_name) = (*bias, c"".as_ptr());
        (info.dlpi_phdr, info.dlpi_phnum) = (headers.as_ptr(), headers.len() as u16);
        // SAFETY: The headers describe an image that is in memory, and `data` is the caller's.
        match unsafe { visit(&mut info, size_of::<dl_phdr_info>(), data) } {
            0 => {}
            found => return found,
        }
    }
    // SAFETY: These are the arguments that the caller meant for it.
    unsafe { libc::dl_iterate_phdr(Some(visit), data) }
}

/// Its settings are the process's, so only one may be in use at a time.
pub struct Libunwind {
    backtrace: unsafe extern "C" fn(*mut u64, c_int) -> c_int,
    backtrace_from: unsafe extern "C" fn(*mut u64, c_int, *mut ucontext_t, c_int) -> c_int,
    flush: unsafe extern "C" fn(Space, u64, u64),
    space: Space,
    context: ucontext_t,
    frames: Vec<u64>,
}

// SAFETY: The address space serves all threads, and the context's pointers are null.
unsafe impl Send for Libunwind {}

impl Libunwind {
    /// For the objects that are loaded, and `images`, which must outlive its walks.
    pub fn new(images: &[Image], depth: usize) -> Result<Self> {
        let opened = Library::open(Path::new("libunwind.so.8"))?;
        let library = LIBRARY.get_or_init(|| opened);
        *IMAGES.lock().unwrap() = images.iter().map(|it| (it.bias, it.headers.clone())).collect();
        let iterate = if images.is_empty() { libc::dl_iterate_phdr } else { iterate_with_images };
        // SAFETY: The types are those of libunwind 1.8's headers. Zeros are a valid context.
        unsafe {
            let space = *library.symbol::<*const Space>(c"_ULx86_64_local_addr_space")?;
            let set_policy: unsafe extern "C" fn(Space, c_int) -> c_int =
                library.symbol(c"_ULx86_64_set_caching_policy")?;
            let set_iterate: unsafe extern "C" fn(Space, Iterate) =
                library.symbol(c"_ULx86_64_set_iterate_phdr_function")?;
            set_policy(space, UNW_CACHE_PER_THREAD);
            set_iterate(space, iterate);
            let mut unwinder = Self {
                backtrace: library.symbol(c"unw_backtrace")?,
                backtrace_from: library.symbol(c"unw_backtrace2")?,
                flush: library.symbol(c"_Ux86_64_flush_cache")?,
                space,
                context: std::mem::zeroed(),
                frames: vec![0; depth],
            };
            unwinder.forget();
            Ok(unwinder)
        }
    }
}

impl Unwinder for Libunwind {
    fn name(&self) -> &'static str {
        "libunwind"
    }

    fn unwind(&mut self, sample: &Sample) -> usize {
        let registers = &mut self.context.uc_mcontext.gregs;
        registers[libc::REG_RIP as usize] = sample.pc as i64;
        registers[libc::REG_RSP as usize] = sample.sp as i64;
        registers[libc::REG_RBP as usize] = sample.fp as i64;
        let (frames, size) = (self.frames.as_mut_ptr(), self.frames.len() as c_int);
        // SAFETY: The buffer has that size. libunwind checks no bounds, so it is only given
        // samples that the core has walked to their end.
        unsafe {
            (self.backtrace_from)(frames, size, &mut self.context, UNW_INIT_SIGNAL_FRAME) as usize
        }
    }

    fn unwind_self(&mut self, _: &Sample) -> usize {
        // SAFETY: The buffer has that size.
        black_box(unsafe { (self.backtrace)(self.frames.as_mut_ptr(), self.frames.len() as c_int) })
            as usize
    }

    fn addresses(&self, depth: usize) -> Vec<u64> {
        self.frames[..depth].to_vec()
    }

    /// Nothing flushes the trace cache, but a new thread has none. A walk of one frame of this
    /// program allocates it, so that this is not timed.
    fn forget(&mut self) {
        // SAFETY: The space is the local one, and the buffer has room for a frame.
        unsafe {
            (self.flush)(self.space, 0, 0);
            (self.backtrace)(&mut 0, 1);
        }
    }
}
