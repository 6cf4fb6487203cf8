// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Shared libraries, loaded at run time.

use std::ffi::{c_void, CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{ensure, Result};

pub struct Library(*mut c_void);

// SAFETY: Any thread may use a handle of the dynamic linker's.
unsafe impl Send for Library {}
// SAFETY: As above.
unsafe impl Sync for Library {}

impl Library {
    pub fn open(path: &Path) -> Result<Self> {
        let name = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: The name ends in a NUL. Local symbols do not displace those that are in use.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        ensure!(!handle.is_null(), "cannot load {}", path.display());
        Ok(Self(handle))
    }

    /// The address of `name`.
    ///
    /// # Safety
    ///
    /// `T` must be a pointer of the symbol's type, and must not be used once `self` is dropped.
    pub unsafe fn symbol<T>(&self, name: &CStr) -> Result<T> {
        // SAFETY: The handle is open, and the name ends in a NUL.
        let address = unsafe { libc::dlsym(self.0, name.as_ptr()) };
        ensure!(!address.is_null(), "the library has no {name:?}");
        // SAFETY: The caller vouches for the type.
        Ok(unsafe { std::mem::transmute_copy(&address) })
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: The handle is open, and no symbol is used after this.
        unsafe { libc::dlclose(self.0) };
    }
}
