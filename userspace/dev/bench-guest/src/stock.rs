// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Debian's own programs, each with some work to do.

use std::fs;

use anyhow::Result;

use crate::command::{self, line, Line};

const CPP_SOURCE: &str = "#include <algorithm>
#include <vector>
void add(std::vector<long> &all) { all.push_back(1); std::sort(all.begin(), all.end()); }
";

/// Parsing and printing a tree recurse through C. With one seed, every run does the same.
pub fn python() -> Result<Line> {
    let gather = "cat /usr/lib/python3.*/{_pydecimal,argparse,inspect,typing}.py >input.py";
    command::run(&line("bash -c", &[gather.into()]))?;
    std::env::set_var("PYTHONHASHSEED", "0");
    Ok(line("/usr/bin/python3 -m ast input.py", &[]))
}

pub fn cpp_compiler() -> Result<Line> {
    fs::write("input.cc", CPP_SOURCE)?;
    Ok(line("g++ -O2 -c input.cc", &[]))
}

pub fn openssl() -> Line {
    line("openssl speed -seconds 1 -bytes 1024 rsa2048 sha256", &[])
}
