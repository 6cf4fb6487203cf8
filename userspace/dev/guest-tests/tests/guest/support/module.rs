// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Loads and unloads the module, and takes what is in a session's ring.

use std::ffi::CString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::LazyLock;
use std::time::Duration;

use nix::libc;
use runwind_client::{Errno, Session};

use super::{wait_until, Undo};

const DEVICE: &str = "/dev/rust_unwind";

/// Loads the module with `parameters`, besides those that this guest always needs.
#[track_caller]
pub fn load_module(parameters: &str) {
    static IMAGE: LazyLock<Vec<u8>> =
        LazyLock::new(|| fs::read(std::env::var_os("RUST_UNWIND_MODULE").unwrap()).unwrap());
    let usual = std::env::var("RUST_UNWIND_PARAMETERS").unwrap();
    let parameters = CString::new(format!("{usual} {parameters}")).unwrap();
    // SAFETY: The call reads the image and the string.
    let status = unsafe {
        libc::syscall(libc::SYS_init_module, IMAGE.as_ptr(), IMAGE.len(), parameters.as_ptr())
    };
    Errno::result(status).unwrap();
}

/// Unloads the module, unless it is in use.
#[track_caller]
pub fn try_unload_module() -> bool {
    // SAFETY: The call reads the string.
    let status = unsafe { libc::syscall(libc::SYS_delete_module, c"rust_unwind".as_ptr(), 0) };
    assert!(matches!(Errno::result(status), Ok(_) | Err(Errno::EAGAIN)), "{}", Errno::last());
    status == 0
}

#[track_caller]
pub fn unload_module() {
    wait_until("the module unloads", try_unload_module);
}

#[track_caller]
pub fn wait_until_module_is_unused() {
    let references = || fs::read_to_string("/sys/module/rust_unwind/refcnt").unwrap();
    wait_until("the module is unused", || references() == "0\n");
}

/// Lets everyone open the device, until the result is dropped.
pub fn open_device_to_all() -> Undo {
    fs::set_permissions(DEVICE, fs::Permissions::from_mode(0o666)).unwrap();
    Undo(format!("chmod 600 {DEVICE}"))
}

/// The records that are in the ring of `session`, which must have stopped filling.
pub fn take_records(session: &Session) -> Vec<u8> {
    let (mut buffer, mut records) = (Vec::new(), Vec::new());
    loop {
        match session.read(&mut buffer, Duration::ZERO).unwrap() {
            [] => return records,
            batch => records.extend(batch),
        }
    }
}
