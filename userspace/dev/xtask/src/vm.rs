// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Boots a guest, loads the module, and runs a command there.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::{env, thread};

use anyhow::{Context, Result};

use crate::guest::{Guest, Parts};
use crate::qemu::Qemu;
use crate::{checkout, FAILED};

/// The status of timeout(1), and ours, when time has run out.
const TIMED_OUT: u8 = 124;
const CONSOLE_LINES: usize = 80;

/// Runs CMD as root in a guest that has the module loaded and runwind on its PATH.
///
/// The current folder is shared at the same path. Changes anywhere else are lost when the guest
/// ends. The status is CMD's; 124 if time ran out; 125 if the guest or its kernel failed.
#[derive(clap::Args)]
#[command(bin_name = "scripts/vm")]
pub struct Options {
    #[command(flatten)]
    pub guest: Guest,
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    pub timeout: u32,
    /// Leave out the module and runwind, for a CMD that installs them
    #[arg(long)]
    pub no_load: bool,
    /// Emulate one CPU, each of whose nanoseconds is one instruction
    #[arg(long)]
    pub count_instructions: bool,
    /// Have QEMU load a TCG plugin
    #[arg(long, value_name = "FILE[,NAME=VALUE]...")]
    pub plugin: Option<String>,
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

pub fn main(mut options: Options) -> Result<u8> {
    if options.count_instructions {
        options.guest.cpus = 1;
    }
    let parts = options.guest.build()?;
    let input = if io::stdin().is_terminal() { Stdio::null() } else { Stdio::inherit() };
    run(&options, &parts, &env::current_dir()?, input, io::stdout())
}

/// Runs the command in `folder`, and returns its status or the guest's.
pub fn run(
    options: &Options,
    parts: &Parts,
    folder: &Path,
    input: Stdio,
    output: impl Write + Send,
) -> Result<u8> {
    let scratch = checkout::scratch()?;
    let job = scratch.path();
    let init = write_job(job, options, parts, folder)?;
    let ((stdout, stdout_writer), (stderr, stderr_writer)) = (io::pipe()?, io::pipe()?);

    let mut qemu =
        Qemu::new(&options.guest, parts, options.count_instructions, options.plugin.as_deref());
    qemu.share("host", Path::new("/"), true);
    qemu.share("folder", folder, false);
    qemu.share("job", job, false);
    qemu.connect(&path_of(&stdout_writer), &path_of(&stderr_writer));

    let mut boot = Command::new("setpriv");
    boot.args(["--pdeathsig", "TERM", "timeout", "--foreground", "--kill-after", "5"]);
    boot.args([options.timeout.to_string(), format!("qemu-system-{}", parts.cpu)]);
    boot.args(qemu.arguments(&init, &job.join("console")));
    boot.stdin(input).stdout(Stdio::null()).stderr(File::create(job.join("qemu"))?);
    let status = thread::scope(|scope| {
        scope.spawn(|| relay(stdout, output));
        scope.spawn(|| relay(stderr, io::stderr()));
        let status = boot.status();
        drop((stdout_writer, stderr_writer));
        status.context("cannot start QEMU")
    })?;

    let read =
        |name| String::from_utf8_lossy(&fs::read(job.join(name)).unwrap_or_default()).into_owned();
    let console = read("console");
    let (status, problem) = match read("status").trim().parse() {
        // After five more seconds, timeout(1) kills QEMU.
        _ if matches!(status.code(), Some(124 | 137)) => {
            (TIMED_OUT, format!("the guest was still running after {} s", options.timeout))
        }
        _ if console.lines().any(reports_fault) => {
            (FAILED, "the guest's kernel reported a fault".into())
        }
        Err(_) => (FAILED, "the guest did not finish".into()),
        Ok(status) => return Ok(status),
    };
    let lines: Vec<_> = console.lines().collect();
    let last_lines = lines[lines.len().saturating_sub(CONSOLE_LINES)..].join("\n");
    eprintln!("{}{last_lines}\nvm: {problem}", read("qemu"));
    Ok(status)
}

/// Fills the folder that `scripts/guest-init` reads, and returns the kernel's `init=`.
fn write_job(job: &Path, options: &Options, parts: &Parts, folder: &Path) -> Result<String> {
    fs::create_dir(job.join("bin"))?;
    fs::copy(&parts.module, job.join("rust_unwind.ko"))?;
    fs::copy(&parts.runwind, job.join("bin/runwind"))?;
    fs::copy(checkout::root().join("scripts/guest-init"), job.join("guest-init"))?;

    let usr = parts.foreign_root.as_deref().unwrap_or(Path::new("/")).join("usr");
    let command = options.command.iter().map(|word| word.as_bytes());
    let mut variables = [b"command=(", &shlex::bytes::try_join(command)?[..], b")\n"].concat();
    for (name, path) in [("folder", folder), ("kernel", &parts.kernel), ("usr", &usr)] {
        let value = shlex::bytes::try_quote(path.as_os_str().as_bytes())?;
        variables.extend([name.as_bytes(), b"=", &value, b"\n"].concat());
    }
    let loads = if options.no_load { "" } else { "1" };
    writeln!(variables, "loads={loads} cpus={}", options.guest.cpus)?;
    fs::write(job.join("job"), variables)?;

    let (job, usr) = (job.display(), usr.display().to_string());
    if parts.foreign_root.is_none() {
        return Ok(format!("/bin/bash -- {job}/guest-init"));
    }
    // The host's bash cannot run here, so a static busybox first covers /usr.
    let quoted = shlex::try_quote(&usr)?;
    let bind =
        format!("{quoted}/bin/busybox mount --bind {quoted} /usr && exec /bin/bash \"$@\"\n");
    fs::write(format!("{job}/bind-usr"), bind)?;
    Ok(format!("\"{usr}/bin/busybox\" -- sh {job}/bind-usr {job}/guest-init"))
}

/// The path by which QEMU opens our end of a pipe.
fn path_of(writer: &PipeWriter) -> PathBuf {
    format!("/proc/{}/fd/{}", process::id(), writer.as_raw_fd()).into()
}

/// Reads on even if our own reader has gone away, so that the guest never blocks on its output.
fn relay(mut from: PipeReader, mut to: impl Write) {
    let mut buffer = [0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let _ = to.write_all(&buffer[..length]).and_then(|()| to.flush());
    }
}

fn reports_fault(line: &str) -> bool {
    const MARKS: [&str; 6] = ["WARNING:", "BUG:", "UBSAN:", "ODEBUG:", "Oops", "Kernel panic"];
    let is_rcu_stall = line.split_once("rcu").is_some_and(|(_, rest)| rest.contains("stall"));
    is_rcu_stall || MARKS.iter().any(|mark| line.contains(mark))
}

#[cfg(test)]
mod tests {
    use super::reports_fault;

    #[test]
    fn the_kernel_s_reports_are_told_from_its_chatter() {
        assert!(reports_fault("BUG: KASAN: slab-use-after-free in walk+0x10/0x80"));
        assert!(reports_fault("rcu: INFO: rcu_preempt self-detected stall on CPU"));
        assert!(!reports_fault("rust_unwind: loading out-of-tree module taints kernel."));
        assert!(!reports_fault("installed: rcu: Hierarchical SRCU implementation."));
    }
}
