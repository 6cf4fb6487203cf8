// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Debug files from the servers in `DEBUGINFOD_URLS`.
//!
//! elfutils' client is loaded if it is needed. It comes with gdb and perf, shares their cache and
//! settings, and brings TLS.

#![allow(unsafe_code)]

use std::ffi::{c_char, c_int, c_void, CStr};
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::OnceLock;

const LIBRARY: &CStr = c"libdebuginfod.so.1";

type Begin = unsafe extern "C" fn() -> *mut c_void;
type Find = unsafe extern "C" fn(*mut c_void, *const u8, c_int, *mut *mut c_char) -> c_int;
type End = unsafe extern "C" fn(*mut c_void);

/// The debug file with this build ID, if a server has it. After one failure nothing more is asked,
/// as each object would wait for the same timeout.
pub(super) fn fetch(build_id: &[u8]) -> Result<Option<File>, String> {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let has_servers = std::env::var("DEBUGINFOD_URLS").is_ok_and(|urls| !urls.trim().is_empty());
    // The library would take a length of 0 to mean a string.
    if !has_servers || HAS_FAILED.load(Relaxed) || !(1..=64).contains(&build_id.len()) {
        return Ok(None);
    }
    ask(build_id).inspect_err(|_| HAS_FAILED.store(true, Relaxed))
}

fn ask(build_id: &[u8]) -> Result<Option<File>, String> {
    static FUNCTIONS: OnceLock<Option<(Begin, Find, End)>> = OnceLock::new();
    let (begin, find, end) = FUNCTIONS.get_or_init(load).ok_or(
        "DEBUGINFOD_URLS is set, but libdebuginfod.so.1 is missing; install libdebuginfod1 or elfutils-debuginfod-client",
    )?;
    // SAFETY: The client lives from `begin` to `end`, the length is that of the ID, and the last
    // argument may be null.
    let result = unsafe {
        let client = begin();
        if client.is_null() {
            return Err("debuginfod: out of memory".to_owned());
        }
        let result = find(client, build_id.as_ptr(), build_id.len() as c_int, std::ptr::null_mut());
        end(client);
        result
    };
    match result.saturating_neg() {
        // SAFETY: The descriptor is open, and the library leaves it to its caller.
        ..=0 => Ok(Some(unsafe { File::from_raw_fd(result) })),
        // The second is for a file above DEBUGINFOD_MAXSIZE.
        libc::ENOENT | libc::EFBIG => Ok(None),
        errno => Err(format!(
            "debuginfod: {}; check or unset DEBUGINFOD_URLS",
            io::Error::from_raw_os_error(errno)
        )),
    }
}

fn load() -> Option<(Begin, Find, End)> {
    // SAFETY: The name is a C string. The library is never unloaded.
    let library = unsafe { libc::dlopen(LIBRARY.as_ptr(), libc::RTLD_NOW) };
    if library.is_null() {
        return None;
    }
    let [begin, find, end] = [c"debuginfod_begin", c"debuginfod_find_debuginfo", c"debuginfod_end"]
        // SAFETY: The handle is that of a loaded library, and the name is a C string.
        .map(|name| unsafe { libc::dlsym(library, name.as_ptr()) });
    // SAFETY: The types are those of <elfutils/debuginfod.h>, and a null pointer becomes `None`.
    unsafe {
        Some((
            std::mem::transmute::<*mut c_void, Option<Begin>>(begin)?,
            std::mem::transmute::<*mut c_void, Option<Find>>(find)?,
            std::mem::transmute::<*mut c_void, Option<End>>(end)?,
        ))
    }
}
