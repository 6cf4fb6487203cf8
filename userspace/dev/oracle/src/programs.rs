// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The test programs, and the ways to build them.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::Command;

use anyhow::{ensure, Context, Result};

use crate::machine::BUILDS;
use crate::tracer::Run;

/// Names and texts. The sources are part of the binary, so that it runs anywhere.
type Sources = &'static [(&'static str, &'static str)];

macro_rules! sources {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/programs/", $folder, $name)))),*]
    };
}
pub(crate) use sources;

/// What one architecture adds to the programs here, each as `name: command`, and its compilers.
pub(crate) struct Builds {
    pub sources: Sources,
    pub gnu_prefix: &'static str,
    pub clang_target: &'static str,
    pub go_architecture: &'static str,
    pub quick: &'static [&'static str],
    pub rare: &'static [&'static str],
    /// One more dimension of the matrix: what each choice adds to the name, and its flag.
    pub flavours: &'static [(&'static str, &'static str)],
}

const SOURCES: Sources = sources!("":
    "mark.h", "functions.h", "calls.c", "signals.c", "children.c", "jumps.c", "exceptions.cc",
    "marker.c", "startup.c", "assembly.c", "generated.c", "crypto.c", "go/go.mod", "go/main.go",
    "go/frames.go", "go/runtime.go"
);

/// What is built with each compiler, optimisation level and choice of frame pointers.
const MATRIX: [&str; 5] = ["calls.c", "signals.c", "children.c", "jumps.c", "exceptions.cc"];
/// Without CFI, backtrace() cannot mark a program.
const NO_CFI: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables -DUNMARKED";
/// No CFI either, but the marks are in `marker.c`, which has CFI and calls the program's `main`.
const NO_TABLES: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables -DMARKED_ELSEWHERE \
    -Wl,--wrap=main marker.o";

/// One build of each kind of frame.
const QUICK: &[&str] = &[
    "calls: gcc -O2 calls.c",
    "calls-static: gcc -O2 -static -Wl,--no-eh-frame-hdr calls.c",
    "signals: gcc -O2 signals.c",
    "children: gcc -O2 children.c",
    "jumps: gcc -O2 jumps.c",
    "exceptions: g++ -O2 -fno-omit-frame-pointer -Wl,-z,now exceptions.cc",
    "assembly: gcc -O2 assembly.c assembly.S",
    "generated: gcc -O2 generated.c",
    "startup: gcc -O2 startup.c",
    "go-stripped: go build -C go -ldflags=-s",
    // Its clock stands still, or else it would be preempted for being slow.
    "go-runtime: go build -C go -tags faketime",
];

/// What the full set has besides those and the matrix.
const RARE: &[&str] = &[
    "assembly-stripped: gcc -O2 -s assembly.c assembly.S",
    "startup-static: gcc -O2 -static startup.c",
    "startup-static-pie: gcc -O2 -static-pie startup.c",
    "go-symbols: go build -C go",
];

/// A choice of programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Set {
    /// One build of each kind of frame.
    Quick,
    /// Also gcc and clang, -O0, -O2 and -Os, with and without frame pointers, in two flavours.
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
        let mut lines: Vec<String> =
            QUICK.iter().chain(BUILDS.quick).map(|&line| line.into()).collect();
        if self == Self::Full {
            lines.extend(RARE.iter().chain(BUILDS.rare).map(|&line| line.into()));
            lines.extend(MATRIX.into_iter().flat_map(variants));
        }
        let program = |line: &String| {
            let (name, command) = line.split_once(": ")?;
            let command = command.replace("NO_CFI", NO_CFI).replace("NO_TABLES", NO_TABLES);
            Some(Program { name: name.into(), command })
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
                for (flavour, flag) in BUILDS.flavours {
                    let name = format!("{stem}-{compiler}{level}-{tag}{flavour}");
                    // clang 19 puts no BTI at a handler, so the program would die when it catches.
                    let flag = match (compiler, extension) {
                        ("clang", "cc") => flag.replace("=standard", "=pac-ret"),
                        _ => flag.to_string(),
                    };
                    lines.push(format!(
                        "{name}: {compiler} {level} {frames} {flag} {source}{library}"
                    ));
                }
            }
        }
    }
    lines
}

impl Program {
    /// Whether tables describe nearly all that it runs. None describes lazy binding or a throw.
    pub fn has_tables(&self) -> bool {
        ["calls-static", "calls-retpoline", "startup", "crypto"].contains(&&*self.name)
    }

    /// Builds it under `folder`, unless that has been done from the same sources.
    pub fn build(&self, folder: &Path) -> Result<Run> {
        let mut hasher = DefaultHasher::new();
        (SOURCES, BUILDS.sources, &self.command).hash(&mut hasher);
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
            is_go: self.command.contains("faketime"),
            ..Run::default()
        })
    }

    fn compile(&self, folder: &Path, binary: &Path) -> Result<()> {
        fs::create_dir_all(folder.join("go"))?;
        for (name, text) in SOURCES.iter().chain(BUILDS.sources) {
            let subfolder = if name.ends_with(".s") { "go" } else { "" };
            fs::write(folder.join(subfolder).join(name), text)?;
        }
        if self.command.contains("marker.o") {
            run_compiler("gcc -O2 -c marker.c", folder, &folder.join("marker.o"))?;
        }
        let unfinished = binary.with_extension("new");
        run_compiler(&self.command, folder, &unfinished)?;
        Ok(fs::rename(unfinished, binary)?)
    }
}

/// Runs the command `line` in `folder`, with this architecture's form of its compiler.
fn run_compiler(line: &str, folder: &Path, output: &Path) -> Result<()> {
    let mut words = line.split(' ');
    let compiler = words.next().unwrap_or_default();
    let prefix = if matches!(compiler, "gcc" | "g++") { BUILDS.gnu_prefix } else { "" };
    let mut command = Command::new(format!("{prefix}{compiler}"));
    if compiler == "clang" {
        // For s390x, it writes no CFI unless asked.
        command.args(["-target", BUILDS.clang_target, "-fasynchronous-unwind-tables"]);
    }
    command.args(words).arg("-o").arg(output).current_dir(folder);
    command.env("GOFLAGS", "-buildvcs=false").env("CGO_ENABLED", "0");
    command.env("GOARCH", BUILDS.go_architecture);
    let output = command.output().with_context(|| format!("cannot run {compiler}"))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
