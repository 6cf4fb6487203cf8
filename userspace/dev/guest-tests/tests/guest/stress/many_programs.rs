// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `record -a --rotate` on a machine that runs one new program after another, as a build host does.

use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::libc;
use nix::sys::signal::Signal;
use runwind_client::{uapi, Errno};

use super::{effort, figure};
use crate::support::*;

/// The run is measured in this many parts. The last is compared with the first half.
const PARTS: u64 = 8;
const MEASUREMENTS_IN_A_PART: u64 = 25;
/// Only the programs that ended within this time may be held.
const GRACE: Duration = Duration::from_secs(15);
/// What one job may take in the module: a page each for its table and its rule cache, twice over.
const TABLE_KIB_OF_A_JOB: u64 = 16;

/// What runwind and the kernel hold.
#[derive(Clone, Copy, Debug, Default)]
struct Usage {
    rss_kib: u64,
    descriptors: u64,
    kernel_kib: u64,
    table_kib: u64,
}

impl Usage {
    fn of(pid: u32) -> Self {
        let meminfo = fs::read_to_string("/proc/meminfo").unwrap();
        let kib = |text: &str| text.split_whitespace().next().unwrap().parse::<u64>().unwrap();
        let system = |field| kib(meminfo.split_once(field).unwrap().1);
        Self {
            rss_kib: kib(&status_field(pid, "VmRSS")),
            descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() as u64,
            kernel_kib: system("Slab:") + system("VmallocUsed:"),
            table_kib: counters_of(pid).table_bytes >> 10,
        }
    }

    fn max(self, other: Self) -> Self {
        Self {
            rss_kib: self.rss_kib.max(other.rss_kib),
            descriptors: self.descriptors.max(other.descriptors),
            kernel_kib: self.kernel_kib.max(other.kernel_kib),
            table_kib: self.table_kib.max(other.table_kib),
        }
    }
}

/// Asks the session of another process, through a copy of its descriptor.
fn counters_of(pid: u32) -> uapi::rust_unwind_counters {
    let is_device = |entry: &fs::DirEntry| {
        fs::read_link(entry.path()).is_ok_and(|target| target == Path::new("/dev/rust_unwind"))
    };
    let entry = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten().find(is_device).unwrap();
    let number: i32 = entry.file_name().to_str().unwrap().parse().unwrap();
    let size = size_of::<uapi::rust_unwind_counters>() as u32;
    let mut counters = uapi::rust_unwind_counters { size, ..Default::default() };
    // SAFETY: Both system calls return a new descriptor, and the ioctl writes `counters`.
    unsafe {
        let own = |result| OwnedFd::from_raw_fd(Errno::result(result).unwrap() as i32);
        let process = own(libc::syscall(libc::SYS_pidfd_open, pid, 0));
        let device = own(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), number, 0));
        let command = uapi::RUST_UNWIND_COUNTERS as _;
        assert_eq!(libc::ioctl(device.as_raw_fd(), command, &raw mut counters), 0);
    }
    counters
}

/// How many different strings that match `pattern` the profiles in `folder` have.
fn count_strings(folder: &Path, pattern: &str) -> u64 {
    let script = format!("cat *.pprof | gzip -dc | grep -aoE '{pattern}' | sort -u | wc -l");
    let count = run(Command::new("sh").args(["-c", &script]).current_dir(folder)).success().stdout;
    count.trim().parse().unwrap()
}

#[test]
#[ignore = "it is slow"]
fn nothing_grows_with_the_number_of_programs() {
    let jobs = effort(2000, 20_000);
    let (profiles, cache, mount) = (scratch(), Mount::new("tmpfs"), Mount::new("tmpfs"));
    let mut record = runwind("record -a -F249 --rotate 2s");
    record.current_dir(&profiles).env("RUNWIND_CACHE", cache.file("tables"));
    let mut record = Running::spawn(&mut record);
    let is_profile = |entry: fs::DirEntry| entry.file_name().to_string_lossy().ends_with(".pprof");
    wait_until("sampling has begun", || fs::read_dir(&profiles).unwrap().flatten().any(is_profile));
    let before = Usage::of(record.pid());
    figure("before the first program", before);

    let (template, mut numbers) = (JobTemplate::of("stress/job"), 0..jobs);
    let mut peaks = [Usage::default(); PARTS as usize];
    let mut ends = Vec::new();
    for peak in &mut peaks {
        for _ in 0..MEASUREMENTS_IN_A_PART {
            for number in numbers.by_ref().take((jobs / PARTS / MEASUREMENTS_IN_A_PART) as usize) {
                let path = mount.file(&format!("program{number:08}"));
                template.write(number, &path);
                let mut job = Command::new(&path);
                assert!(job.stdin(Stdio::null()).stdout(Stdio::null()).status().unwrap().success());
                fs::remove_file(path).unwrap();
                ends.push(Instant::now());
            }
            let now = Usage::of(record.pid());
            let recent = ends.iter().rev().take_while(|end| end.elapsed() < GRACE).count() as u64;
            // The test's own program and libraries come on top. A starved runwind falls behind with
            // its samples, and rightly holds their programs until it has caught up.
            wait_until("runwind has closed the older programs", || {
                Usage::of(record.pid()).descriptors <= before.descriptors + 32 + recent
            });
            let table_kib = before.table_kib + 2048 + recent * TABLE_KIB_OF_A_JOB;
            assert!(now.table_kib <= table_kib, "{recent}: {now:?}");
            *peak = peak.max(now);
        }
        figure(&format!("the most up to program {}", numbers.start), *peak);
    }
    drop(mount);
    figure("after the last program", Usage::of(record.pid()));
    record.signal(Signal::SIGINT);
    let summary = record.wait().stderr;
    let sampled = count_strings(profiles.path(), "/program[0-9]{8}");
    let named = count_strings(profiles.path(), "job_[0-9]{8}");
    figure("programs; those with a frame; those with their function", (jobs, sampled, named));
    // On a loaded host a guest's timer comes late. A job may also be sampled only in `_start`.
    assert!(sampled >= jobs * 80 / 100 && named >= sampled * 95 / 100, "{summary}");
    assert!(!summary.contains("/program"), "{summary}");

    let early = peaks[..4].iter().copied().fold(Usage::default(), Usage::max);
    let late = peaks[PARTS as usize - 1];
    assert!(late.rss_kib <= early.rss_kib + (8 << 10), "{peaks:?}");
    assert!(late.kernel_kib <= early.kernel_kib + (4 << 10), "{peaks:?}");
    assert!(fs::read_dir(cache.file("tables")).unwrap().count() <= 4096);
}
