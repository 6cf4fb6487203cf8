// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Builds the tests that need the module, and runs them in one guest.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use anyhow::{ensure, Context, Result};
use clap::{CommandFactory, Parser};
use serde_json::Value;

use crate::checkout::{self, output_of, script};
use crate::guest::{Flavour, Guest, Parts};
use crate::vm;

/// The programs that a foreign guest may lack, and the test of each.
const STOCK_PROGRAMS: [(&str, &str); 3] = [
    ("python3", "stock_programs::python_recursing_through_c"),
    ("g++", "stock_programs::cpp_compiler"),
    ("openssl", "stock_programs::openssl_speed"),
];

/// Each recording reads the kernel's symbols, which a slow guest takes a second or more to list.
const COPY_KALLSYMS: &str = r#"grep -E " [tTwW] | linux_banner" /proc/kallsyms >/run/kallsyms &&
    mount --bind /run/kallsyms /proc/kallsyms && exec "$@""#;

/// Runs the guest tests whose names contain a FILTER, or all.
///
/// Other options, such as --nocapture and --skip FILTER, go to the test binary.
#[derive(Parser)]
#[command(bin_name = "scripts/test-guest")]
pub struct Options {
    #[command(flatten)]
    guest: Guest,
    #[arg(long, value_name = "SECONDS", default_value_t = 3600)]
    timeout: u32,
    /// Only build the Rust code
    #[arg(long)]
    build_only: bool,
    #[arg(value_name = "FILTER")]
    filters: Vec<OsString>,
}

/// Moves the words that are not our options behind a `--`, so that the two may come in any order.
pub fn separate_filters(mut words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut command = Options::command();
    command.build();
    let (mut ours, mut filters) = (Vec::new(), vec!["--".into()]);
    while let Some(word) = words.next() {
        let name = word.to_str().and_then(|word| word.strip_prefix("--"));
        match command.get_arguments().find(|option| name.is_some() && option.get_long() == name) {
            Some(option) if option.get_action().takes_values() => {
                ours.push(word);
                ours.extend(words.next());
            }
            None if word != "-h" => filters.push(word),
            _ => ours.push(word),
        }
    }
    [ours, filters].concat()
}

pub fn main(Options { guest, timeout, build_only, filters }: Options) -> Result<u8> {
    eprintln!("==> Building the {} guest's tests", guest.arch);
    let tests = build_tests(&guest).context("the tests do not build")?;
    if build_only {
        output_of(cargo(&guest, "build").args(["--package", "runwind"]))?;
        return Ok(0);
    }
    let parts = guest.build()?;
    build_programs(&guest, &parts).context("the test programs do not build")?;

    let mut command = vec!["env".into()];
    command.extend(variables(&parts));
    if guest.is_foreign() || matches!(guest.flavour, Flavour::Debug | Flavour::Stock) {
        command.extend(["sh", "-c", COPY_KALLSYMS, "sh"].map(OsString::from));
    }
    command.extend(["./guest-tests", "--test-threads", "1"].map(OsString::from));
    command.extend(filters);
    for (test, reason) in impossible_tests(&guest, &parts) {
        eprintln!("Skipping {test}, as {reason}.");
        command.extend(["--skip".into(), test.into()]);
    }

    eprintln!("==> Tests in the {} guest", guest.arch);
    let folder = checkout::scratch()?;
    fs::copy(tests, folder.path().join("guest-tests"))?;
    let options = vm::Options {
        guest,
        timeout,
        no_load: false,
        count_instructions: false,
        plugin: None,
        command,
    };
    let mut log = Log::default();
    let status = vm::run(&options, &parts, folder.path(), Stdio::null(), &mut log)?;
    ensure!(status != 0 || has_passed_any(&String::from_utf8_lossy(&log.0)), "no test ran");
    Ok(status)
}

fn cargo(guest: &Guest, action: &str) -> Command {
    let mut cargo = script("cargo");
    cargo.args(["--arch", &guest.arch.to_string(), action, "--release", "--locked"]);
    cargo
}

/// Returns the test binary.
fn build_tests(guest: &Guest) -> Result<PathBuf> {
    let mut build = cargo(guest, "test");
    // This choice gives dependencies the features that they have in scripts/test-host, or else in
    // the guest's runwind, so that they are built once.
    if guest.is_foreign() {
        build.args(["--package", "runwind", "--package", "runwind-guest-tests"]);
    } else {
        build.arg("--workspace");
    }
    build.args(["--test", "guest", "--no-run", "--message-format", "json-render-diagnostics"]);
    for line in output_of(&mut build)?.lines() {
        let message: Value = serde_json::from_str(line)?;
        if let (Some("guest"), Some(path)) =
            (message["target"]["name"].as_str(), message["executable"].as_str())
        {
            return Ok(path.into());
        }
    }
    anyhow::bail!("cargo names no test binary")
}

fn build_programs(guest: &Guest, parts: &Parts) -> Result<()> {
    fs::create_dir_all(&parts.programs)?;
    let mut make = Command::new("flock");
    make.arg(&parts.programs).args(["make", "-s", "-j"]);
    make.arg(thread::available_parallelism()?.to_string());
    make.arg("-C").arg(checkout::root().join("userspace/dev/guest-tests/programs"));
    make.args([
        format!("OUT={}", parts.programs.display()),
        format!("KERNEL={}", parts.kernel.display()),
        format!("GUEST_ROOT={}", parts.foreign_root.as_deref().unwrap_or(Path::new("")).display()),
        format!("ARCH={}", guest.arch),
        format!("CPU={}", parts.cpu),
        format!("GOARCH={}", parts.debian_arch),
    ]);
    output_of(&mut make)?;
    // The stock kernel's are built with the module, in the other root.
    if guest.flavour != Flavour::Stock {
        let mut modules = script("build-callers");
        output_of(
            modules.arg(&parts.kernel).arg(module_folder(parts)).arg(guest.arch.to_string()),
        )?;
    }
    Ok(())
}

fn module_folder(parts: &Parts) -> &Path {
    parts.module.parent().unwrap_or(&parts.module)
}

/// The tests' environment, as arguments of env(1).
fn variables(parts: &Parts) -> Vec<OsString> {
    let mut variables = vec![
        ("RUST_UNWIND_PROGRAMS", parts.programs.clone().into_os_string()),
        ("RUST_UNWIND_CALLERS", module_folder(parts).join("callers").into_os_string()),
        ("RUST_UNWIND_KERNEL", parts.kernel.file_name().unwrap_or_default().to_owned()),
    ];
    for name in ["RUST_UNWIND_STRESS", "RUST_UNWIND_SEED", "RUST_UNWIND_RUNTIMES"] {
        variables.extend(env::var_os(name).map(|value| (name, value)));
    }
    variables.into_iter().map(|(name, value)| [name.into(), value].join("=".as_ref())).collect()
}

/// The tests that this guest cannot run, and why.
fn impossible_tests(guest: &Guest, parts: &Parts) -> Vec<(&'static str, String)> {
    let mut tests = Vec::new();
    if let Some(root) = &parts.foreign_root {
        for (program, test) in STOCK_PROGRAMS {
            if !root.join("usr/bin").join(program).exists() {
                tests.push((test, format!("the {} guest has no {program}", guest.arch)));
            }
        }
    }
    if guest.flavour == Flavour::Stock {
        let reason = "the stock kernel's DWARF is in a package of its own";
        tests.push(("probes::kernel::arguments_from_dwarf", reason.into()));
    } else {
        let reason = "only the stock kernel has ftrace and security modules";
        tests.push(("libbpf::fentry_and_lsm_programs", reason.into()));
    }
    tests
}

/// A filter that matches nothing would otherwise pass.
fn has_passed_any(log: &str) -> bool {
    let mut results = log.lines().filter_map(|line| line.strip_prefix("test result: ok. "));
    results.any(|counts| !counts.starts_with("0 "))
}

/// Passes the tests' output on, and keeps it.
#[derive(Default)]
struct Log(Vec<u8>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend(bytes);
        io::stdout().write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_without_tests_does_not_pass() {
        assert!(has_passed_any("running 10 tests\ntest result: ok. 10 passed; 0 failed"));
        assert!(!has_passed_any("running 0 tests\ntest result: ok. 0 passed; 0 failed"));
        assert!(!has_passed_any(""));
    }

    #[test]
    fn options_that_are_not_ours_go_to_the_test_binary() {
        let words = "--nocapture stress:: --cpus 4 --skip storms".split(' ').map(OsString::from);
        let options =
            Options::parse_from([vec!["test-guest".into()], separate_filters(words)].concat());
        assert_eq!(options.guest.cpus, 4);
        assert_eq!(options.filters, ["--nocapture", "stress::", "--skip", "storms"]);
    }
}
