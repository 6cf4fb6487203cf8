// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The agent without the module: made-up samples go to a back end on loopback, or to a folder.

mod content;
mod limits;
mod outages;
mod recordings;
mod secrets;
mod settings;
mod support;
