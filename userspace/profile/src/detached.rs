// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Work on a file system that may hang. No timeout ends such a system call, so the work gets a
//! thread of its own, which is left behind if it takes too long.

use std::io;
use std::sync::mpsc::{channel, Receiver, Sender};

/// Starts `work`, which sends what it finds. The caller waits for that with a timeout.
pub fn detach<T: Send + 'static>(
    work: impl FnOnce(&Sender<T>) + Send + 'static,
) -> io::Result<Receiver<T>> {
    let (sender, receiver) = channel();
    std::thread::Builder::new().spawn(move || work(&sender))?;
    Ok(receiver)
}
