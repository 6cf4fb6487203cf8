// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs the module's steps on real interpreters, with ptrace in the module's place.

#![cfg(target_arch = "x86_64")]

mod installed;
mod java;
mod jvms;
mod node;
mod nodes;
mod notes;
mod observer;
mod php;
mod php_modes;
mod python;
mod rubies;
mod ruby;
mod tracer;
