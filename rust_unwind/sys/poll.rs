// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A poll that notes the time in the waker's context, where the scheduler has not delayed it yet.

use kernel::error::to_result;
use kernel::fs::LocalFile;
use kernel::prelude::*;

use crate::glue;

/// Waits until the caller's descriptor `fd` can be read. Returns the time of the first wake-up, or 0
/// if there was none. Sleeps.
pub(crate) fn until_readable(fd: u32, timeout_ms: u32) -> Result<u64> {
    let (file, mut time) = (LocalFile::fget(fd)?, 0);
    // SAFETY: The file is held during the call, and `time` is writable.
    to_result(unsafe { glue::ru_poll(file.as_ptr(), timeout_ms, &mut time) })?;
    Ok(time)
}
