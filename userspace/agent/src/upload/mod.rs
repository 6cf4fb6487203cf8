// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The way of a request, from the disk to a server.

mod headers;
mod queue;
mod sender;
mod server;
mod tls;
mod url;

pub(crate) use queue::Queue;
pub(crate) use sender::Sender;
pub use server::{Credentials, Server};
