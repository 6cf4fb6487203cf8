// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The test programs, and the ways to build them.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;

use anyhow::{ensure, Context, Result};

use crate::tracer::Run;

macro_rules! sources {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../programs/", $name)))),*] };
}

/// The sources are part of the binary, so that it runs anywhere.
const SOURCES: &[(&str, &str)] = sources![
    "mark.h",
    "calls.c",
    "signals.c",
    "children.c",
    "jumps.c",
    "exceptions.cc",
    "startup.c",
    "assembly.c",
    "assembly.S",
    "generated.c",
    "crypto.c",
    "go/go.mod",
    "go/main.go",
    "go/mark_amd64.s"
];

/// What is built with each compiler, optimisation level and choice of frame pointers.
const MATRIX: [&str; 5] = ["calls.c", "signals.c", "children.c", "jumps.c", "exceptions.cc"];
/// Without CFI, backtrace() cannot mark a program.
const NO_CFI: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables -DUNMARKED";

/// One build of each kind of frame, as `name: command`.
const QUICK: &[&str] = &[
    "calls: gcc -O2 calls.c",
    "calls-clang-lld: clang -O0 -fuse-ld=lld calls.c",
    "calls-mold: gcc -Os -fno-omit-frame-pointer -fuse-ld=mold calls.c",
    "calls-sframe: gcc -O2 -Wa,--gsframe calls.c",
    "calls-debug-frame: musl-gcc -O2 -g -static NO_CFI calls.c",
    "calls-no-cfi: musl-gcc -O2 -static NO_CFI calls.c",
    "calls-static: gcc -O2 -static -Wl,--no-eh-frame-hdr calls.c",
    "calls-i386: gcc -O2 -m32 calls.c",
    "signals: gcc -O2 signals.c",
    "signals-i386: clang -O2 -m32 signals.c",
    "signals-musl: musl-gcc -O2 -static signals.c",
    "children: gcc -O2 children.c",
    "children-musl: musl-gcc -O2 -static -s children.c",
    "jumps: gcc -O2 jumps.c",
    "exceptions: g++ -O2 -fno-omit-frame-pointer -Wl,-z,now exceptions.cc",
    "assembly: gcc -O2 assembly.c assembly.S",
    "generated: gcc -O2 generated.c",
    "startup: gcc -O2 startup.c",
    "go-stripped: go build -C go -ldflags=-s",
];

/// What the full set has besides those and the matrix.
const RARE: &[&str] = &[
    "calls-i386-lld: clang -O2 -m32 -fuse-ld=lld calls.c",
    "calls-i386-mold: gcc -O2 -m32 -fuse-ld=mold calls.c",
    "calls-i386-no-cfi: gcc -O2 -m32 NO_CFI calls.c",
    "calls-no-cfi-O0: gcc -O0 NO_CFI calls.c",
    "calls-no-cfi-stripped: clang -O2 -s NO_CFI calls.c",
    "calls-no-pie: gcc -O2 -no-pie -fno-pie -fcf-protection -Wl,-z,ibtplt calls.c",
    "calls-probed: gcc -O2 -fstack-clash-protection NO_CFI calls.c",
    "calls-musl: musl-gcc -O2 calls.c",
    "signals-musl-dynamic: musl-gcc -Os signals.c",
    "children-musl-dynamic: musl-gcc -O2 children.c",
    "jumps-musl: musl-gcc -O2 jumps.c",
    "assembly-stripped: gcc -O2 -s assembly.c assembly.S",
    "startup-i386: gcc -O2 -m32 startup.c",
    "startup-static: gcc -O2 -static startup.c",
    "startup-static-pie: gcc -O2 -static-pie startup.c",
    "startup-no-cfi: musl-gcc -O2 -static -s NO_CFI startup.c",
    "crypto: gcc -O2 -Wl,-z,now crypto.c -lcrypto",
    "go-symbols: go build -C go",
    "go-pie: go build -C go -buildmode=pie -ldflags=-s",
];

/// A choice of programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Set {
    /// One build of each kind of frame.
    Quick,
    /// Also gcc and clang, -O0, -O2 and -Os, with and without frame pointers, 64-bit and 32-bit.
    Full,
}

/// One build of a test program.
#[derive(Clone, Debug)]
pub struct Program {
    /// What it is called in reports.
    pub name: String,
    command: String,
}

impl Set {
    /// Its programs.
    pub fn programs(self) -> Vec<Program> {
        let mut lines: Vec<String> = QUICK.iter().map(|&line| line.into()).collect();
        if self == Self::Full {
            lines.extend(RARE.iter().map(|&line| line.into()));
            lines.extend(MATRIX.into_iter().flat_map(variants));
        }
        let program = |line: &String| {
            let (name, command) = line.split_once(": ")?;
            Some(Program { name: name.into(), command: command.replace("NO_CFI", NO_CFI) })
        };
        lines.iter().filter_map(program).collect()
    }
}

fn variants(source: &str) -> Vec<String> {
    let (stem, extension) = source.split_once('.').unwrap_or_default();
    // The 32-bit C++ runtime is installed without the link that g++ would look for.
    let library = if extension == "cc" { " -l:libstdc++.so.6" } else { "" };
    let mut lines = Vec::new();
    for compiler in ["gcc", "clang"] {
        for level in ["-O0", "-O2", "-Os"] {
            for (tag, frames) in
                [("fp", "-fno-omit-frame-pointer"), ("nofp", "-fomit-frame-pointer")]
            {
                for width in ["-m64", "-m32"] {
                    let name = format!("{stem}-{compiler}{level}-{tag}{width}");
                    lines.push(format!(
                        "{name}: {compiler} {level} {frames} {width} {source}{library}"
                    ));
                }
            }
        }
    }
    lines
}

impl Program {
    /// Builds it under `folder`, unless that has been done from the same sources.
    pub fn build(&self, folder: &Path) -> Result<Run> {
        let mut hasher = DefaultHasher::new();
        (SOURCES, &self.command).hash(&mut hasher);
        let folder = std::path::absolute(folder.join(format!("{:016x}", hasher.finish())))?;
        let binary = folder.join(&self.name);
        if !binary.exists() {
            self.compile(&folder, &binary)
                .with_context(|| format!("cannot build {}", self.name))?;
        }
        Ok(Run {
            command: vec![binary.into()],
            // musl has no backtrace(), and starts quickly.
            marked: !["startup.c", "musl-gcc", "-DUNMARKED"]
                .iter()
                .any(|w| self.command.contains(w)),
            interrupted: self.name.starts_with("signals"),
            budget: None,
        })
    }

    fn compile(&self, folder: &Path, binary: &Path) -> Result<()> {
        fs::create_dir_all(folder.join("go"))?;
        for (name, text) in SOURCES {
            fs::write(folder.join(name), text)?;
        }
        let mut words = self.command.split(' ');
        let compiler = words.next().unwrap_or_default();
        let unfinished = binary.with_extension("new");
        let mut command = Command::new(compiler);
        command.args(words).arg("-o").arg(&unfinished).current_dir(folder);
        command.env("GOFLAGS", "-buildvcs=false").env("CGO_ENABLED", "0");
        let output = command.output().with_context(|| format!("cannot run {compiler}"))?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(fs::rename(unfinished, binary)?)
    }
}
