// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A stack as runwind's JSON gives it, and patterns to compare it with.

use std::fmt;

use serde_json::Value;

use super::{hex, run, runwind};

/// glibc's frames down to `main`.
pub const MAIN: &str = "_start;*;*;main";

pub struct Frame {
    pub function: String,
    pub object: String,
    pub offset: u64,
    pub method: String,
    pub interrupted: bool,
    /// Empty, or 0, if it is not known.
    pub file: String,
    pub line: u32,
    /// It is a native frame of an interpreter's own.
    pub is_machinery: bool,
}

pub struct Stack {
    /// `None` if there is no user stack.
    pub complete: Option<bool>,
    pub end: String,
    /// Outermost first.
    pub user: Vec<Frame>,
    /// Names, outermost first.
    pub kernel: Vec<String>,
}

impl From<&Value> for Stack {
    fn from(json: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let frames = json["frames"].as_array().unwrap().iter().rev().map(|frame| Frame {
            function: text(&frame["function"]),
            object: text(&frame["object"]),
            offset: hex(frame["offset"].as_str().unwrap()),
            method: text(&frame["method"]),
            interrupted: frame["interrupted"].as_bool().unwrap(),
            file: text(&frame["file"]),
            line: frame["line"].as_u64().unwrap_or(0) as u32,
            is_machinery: frame["interpreter"] == true,
        });
        let (kernel, user): (Vec<_>, _) = frames.partition(|frame| frame.method == "kernel");
        let kernel = kernel.into_iter().map(|frame| frame.function).collect();
        Self { complete: json["complete"].as_bool(), end: text(&json["end"]), user, kernel }
    }
}

impl Stack {
    pub fn has(&self, function: &str) -> bool {
        self.user.iter().any(|frame| frame.function == function)
    }

    /// Whether `function` is the innermost user frame.
    pub fn is_in(&self, function: &str) -> bool {
        self.user.last().is_some_and(|frame| frame.function == function)
    }

    pub fn has_kernel(&self, part_of_name: &str) -> bool {
        self.kernel.iter().any(|name| name.contains(part_of_name))
    }

    /// The outermost frame of `function`.
    #[track_caller]
    pub fn frame(&self, function: &str) -> &Frame {
        let frame = self.user.iter().find(|frame| frame.function == function);
        frame.unwrap_or_else(|| panic!("no {function} in {self}"))
    }

    /// Fails the test unless the stack is complete and its user frames are those of `pattern`.
    /// That has names from the root, separated by `;`. `*` is any frame, and `**` any number.
    #[track_caller]
    pub fn assert_chain(&self, pattern: &str) {
        let names: Vec<_> = pattern.split(';').collect();
        let right = self.complete == Some(true) && matches(&names, &self.user);
        assert!(right, "expected {pattern}\n     got {self}");
    }
}

fn matches(pattern: &[&str], frames: &[Frame]) -> bool {
    match (pattern, frames) {
        ([], _) => frames.is_empty(),
        (["**", rest @ ..], _) => (0..=frames.len()).any(|skip| matches(rest, &frames[skip..])),
        ([name, rest @ ..], [frame, inner @ ..]) => {
            (*name == "*" || *name == frame.function) && matches(rest, inner)
        }
        _ => false,
    }
}

impl fmt::Display for Stack {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "[{}]", self.end)?;
        self.user
            .iter()
            .try_for_each(|frame| write!(out, ";{}({})", frame.function, frame.method))?;
        self.kernel.iter().try_for_each(|name| write!(out, ";{name}_[k]"))
    }
}

/// Threads with the same stack.
pub struct Group {
    pub tids: Vec<u32>,
    /// Of the first of them.
    pub state: String,
    pub stack: Stack,
}

/// Reads what `runwind stack --json` printed about `pid`.
#[track_caller]
pub fn parse_groups(pid: u32, text: &str) -> Vec<Group> {
    let json: Value = serde_json::from_str(text).unwrap();
    assert_eq!(json["pid"], pid);
    let group = |group: &Value| {
        let threads = group["threads"].as_array().unwrap();
        let tids = threads.iter().map(|it| it["tid"].as_u64().unwrap() as u32).collect();
        Group { tids, state: threads[0]["state"].as_str().unwrap().into(), stack: group.into() }
    };
    json["stacks"].as_array().unwrap().iter().map(group).collect()
}

/// What `runwind stack OPTIONS` says of `pid` now. It has no tables, so each walk is handed off.
#[track_caller]
pub fn stacks_now(pid: u32, options: &str) -> Vec<Group> {
    let finished = run(&mut runwind(&format!("stack --json --timeout 300 {options} {pid}")));
    parse_groups(pid, &finished.success().stdout)
}
