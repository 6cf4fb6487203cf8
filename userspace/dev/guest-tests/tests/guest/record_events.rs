// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind record -e`.

use crate::support::*;

fn record_events(flags: &str) -> Profile {
    Recording::start(|it| it.args(flags.split(' ')).arg(program("record/events"))).finish()
}

#[test]
fn page_faults_add_up_at_any_period() {
    for (flags, period) in
        [("-e page-faults -c 1", 1), ("-e faults:u -c 10", 10), ("-e minor-faults -c 1", 1)]
    {
        let profile = record_events(flags);
        let samples = profile.select(|sample| sample.is_in("touch"));
        // One more may bring in the function's own code.
        assert!(
            (300..=300 + period).contains(&total_weight(&samples)),
            "{flags}: {}",
            samples.len()
        );
        for sample in samples {
            sample.assert_chain(&format!("{MAIN};touch"));
            assert_eq!((sample.weight, sample.off_cpu), (period, false));
        }
    }
}

#[test]
fn context_switches_are_those_that_the_kernel_counted() {
    let profile = record_events("-e cs -c 1");
    let counted: u64 = profile.finished.stdout.trim().parse().unwrap();
    let in_nap = total_weight(&profile.select(|sample| sample.has("nap")));
    assert!(in_nap <= counted && counted <= profile.samples.len() as u64, "{in_nap} of {counted}");
    let sleeps = profile.select(|sample| sample.has("nap") && sample.has_kernel("do_nanosleep"));
    assert!(sleeps.len() >= 18, "{}", sleeps.len());
    assert!(profile.finished.stderr.contains(" context-switches\n"), "{}", profile.finished.stderr);
}

#[test]
fn a_clock_with_a_period_counts_samples() {
    let recording = Recording::start(|record| {
        record.args(["-e", "task-clock", "-c", "2000000"]).arg(program("files/chain"))
    });
    let profile = recording.until_spinning().finish();
    profile.assert_spins_in(CHAIN);
    assert!(profile.samples.iter().all(|sample| sample.weight == 1));
}

#[test]
fn what_cannot_be_sampled_is_refused_before_the_command_runs() {
    let folder = scratch();
    let refuse = |flags: &str, words: &[&str]| {
        run(runwind(&format!("record {flags} touch ran")).current_dir(&folder))
            .assert_error(1, words);
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
    };
    if !has_pmu() {
        refuse("-e cycles", &["cycles", "no PMU", "-e cpu-clock"]);
        refuse("-e LLC-load-misses -a", &["LLC-load-misses", "no PMU"]);
    }
    refuse("-e kprobe/config=0/", &["kprobe/config=0/", "no PMU"]);
    refuse("-e sched:sched_switch -F 99", &["a tracepoint has no frequency"]);
    refuse("-c 1", &["cpu-clock", "50000 nanoseconds"]);
    refuse("-C 4000", &["CPU 4000", "0-1"]);
    refuse("-t 4000000", &["no thread 4000000"]);
    let _cgroup = Cgroup::new("present");
    refuse("-G absent", &["no cgroup /sys/fs/cgroup/absent"]);
    refuse("-G present/cgroup.procs", &["not the folder of a cgroup"]);
}

#[test]
fn several_events_are_kept_apart() {
    let folder = scratch();
    let events = "-e software/config=2,period=1,name=touches/u,cs/period=1/ -e sched:sched_switch -e syscalls:sys_enter_clock_nanosleep/period=4/";
    let recorded = run(runwind(&format!("record {events}"))
        .arg(program("record/events"))
        .current_dir(&folder))
    .success();
    run(runwind("report -o all.folded").current_dir(&folder)).success();
    let stacks = read_folded(&folder.path().join("all.folded"));
    let weight = |event: &str, frames: &str| -> u64 {
        let own = stacks.iter().filter(|(stack, _)| {
            stack.contains(&format!(";[event: {event}];")) && stack.contains(frames)
        });
        own.map(|(_, weight)| weight).sum()
    };
    assert!((300..=301).contains(&weight("touches:u", ";main;touch")), "{stacks:#?}");
    let [counted, traced] =
        ["context-switches", "sched:sched_switch"].map(|event| weight(event, ";do_nanosleep_[k];"));
    assert!(counted == traced && counted >= 18, "{stacks:#?}");
    assert_eq!(weight("syscalls:sys_enter_clock_nanosleep", ";main;nap;"), 20, "{stacks:#?}");
    assert!(
        recorded.stderr.contains(" 20 syscalls:sys_enter_clock_nanosleep, from 5 samples"),
        "{recorded:?}"
    );
}

#[test]
fn a_tracepoint_of_the_scheduler_has_whole_stacks() {
    let profile = record_events("-e sched:sched_switch");
    let counted: u64 = profile.finished.stdout.trim().parse().unwrap();
    let sleeps = profile.select(|sample| sample.has_kernel("do_nanosleep"));
    assert!(
        sleeps.len() >= 18 && counted <= profile.samples.len() as u64,
        "{} of {counted}",
        sleeps.len()
    );
    sleeps.iter().for_each(|sample| sample.assert_chain(&format!("{MAIN};nap;**")));
}

/// Event 0x11 is the architecture's count of cycles.
#[cfg(target_arch = "aarch64")]
#[test]
fn a_pmu_s_events_are_sampled_by_number_and_by_name() {
    let listed = run(&mut runwind("list cpu_cycles")).success().stdout;
    let (named, _) = listed.split_once(' ').unwrap();
    let raw = named.replace("cpu_cycles", "event=0x11");
    for event in ["cycles", "r11", "cpu_cycles", named, &raw] {
        let recording = Recording::start(|record| {
            record.args(["-c", "5000000", "-e", event]).arg(program("files/chain"))
        });
        let profile = recording.until_spinning().finish();
        profile.assert_spins_in(CHAIN);
        assert!(profile.samples.iter().all(|sample| sample.weight % 5_000_000 == 0), "{event}");
    }
}
