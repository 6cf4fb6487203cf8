// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `programs/stress/storm.c`, and the ways to look at it.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use fastrand::Rng;
use runwind_client::{Config, Errno, Event, Rate, Records, Session, Target};

use crate::support::*;

const GONE_ROUND: &str = "gone-round";

pub struct Storm {
    running: Running,
    program: PathBuf,
    outputs: tempfile::TempDir,
}

/// A way to run runwind.
#[derive(Clone, Copy, Debug)]
pub enum Observer {
    RecordAll,
    RecordProcess,
    Probe,
    Stack,
}

impl Observer {
    pub const ALL: [Self; 4] = [Self::RecordAll, Self::RecordProcess, Self::Probe, Self::Stack];
}

impl Storm {
    pub fn start(folder: &Mount) -> Self {
        let (program, outputs) = (folder.install("stress/storm"), scratch());
        let mut command = Command::new(&program);
        command.arg(super::seed().to_string()).arg(folder.install("stress/library.so"));
        command.arg(outputs.path().join(GONE_ROUND));
        // Its many threads would starve those that look at it.
        let mut running = Running::spawn(
            Command::new("nice").arg(command.get_program()).args(command.get_args()),
        );
        running.ready();
        Self { running, program, outputs }
    }

    /// Whether each kind of storm has done a round, which in a slow guest can take seconds.
    pub fn has_gone_round(&self) -> bool {
        self.outputs.path().join(GONE_ROUND).exists()
    }

    fn output(&self, observer: Observer) -> PathBuf {
        self.outputs.path().join(format!("{observer:?}.folded"))
    }

    /// A run of runwind that ends by itself.
    pub fn command(&self, observer: Observer) -> Command {
        let (pid, program) = (self.running.pid(), self.program.display());
        let mut command = runwind(&match observer {
            Observer::RecordAll => "record -F97 --ring 4 -a".into(),
            Observer::RecordProcess => format!("record -F199 --ring 4 -p {pid}"),
            Observer::Probe => format!(
                "probe --ring 4 -p {pid} -e {program}:probed:entry -e {program}:probed:return \
                 -e kernel:do_mmap:entry -e kernel:kernel_clone:return -e kernel:do_exit:entry"
            ),
            Observer::Stack => return runwind(&format!("stack --timeout 300 {pid}")),
        });
        command.arg("-o").arg(self.output(observer)).args(["--", "sleep", "1"]);
        command
    }

    /// Runs runwind to its end, and returns the number of complete stacks in `probed` or `spin`.
    pub fn observe(&self, observer: Observer) -> u64 {
        let finished = run(&mut self.command(observer)).success();
        if let Observer::Stack = observer {
            return finished.stdout.matches(" main+").count() as u64;
        }
        let is_wanted = |stack: &str| {
            !stack.contains("[incomplete") && (stack.contains(";probed") || stack.contains(";spin"))
        };
        read_folded(&self.output(observer))
            .iter()
            .filter(|it| is_wanted(&it.0))
            .map(|it| it.1)
            .sum()
    }

    /// Has a session sample it by any event, and ask for its threads, and closes that in mid-flight. With no
    /// tables, every walk is a hand-off. Returns the number of walks.
    pub fn observe_and_leave(&self, random: &mut Rng) -> u64 {
        let (session, mut buffer) = (Session::open().unwrap(), Vec::new());
        session
            .configure(Config { ring_size: 64 << random.u32(10..16), ..Config::default() })
            .unwrap();
        let unless_gone = |result: runwind_client::Result<()>| {
            assert!(
                matches!(
                    result.as_ref().map_err(|it| it.errno()),
                    Ok(()) | Err(Some(Errno::ESRCH | Errno::EEXIST))
                ),
                "{result:?}"
            );
        };
        let kind = random.u32(..4);
        let start = |target| match kind {
            0 => session.start(target, 199),
            1 => session.start_event(target, Event::PAGE_FAULTS, Rate::Period(5)),
            2 => session.start_event(target, Event::CONTEXT_SWITCHES, Rate::Period(1)),
            _ => session.start_waits(target),
        };
        if random.bool() {
            start(Target::AllCpus).unwrap();
        }
        for tid in threads_of(self.running.pid()) {
            unless_gone(start(Target::Thread { tid, inherit: true, on_exec: false }));
        }
        for _ in 0..random.u32(1..5) {
            let batch = session.read(&mut buffer, Duration::from_millis(random.u64(..50))).unwrap();
            Records::new(batch).for_each(|record| drop(record.unwrap()));
            session.sweep_waits(random.u32(..4) == 0).unwrap();
            // Numbers after the newest thread's are those of its children.
            let threads = threads_of(self.running.pid());
            let newest = *threads.last().unwrap();
            for tid in threads.into_iter().chain(newest + 1..newest + 4) {
                unless_gone(session.unwind_thread(tid).map(drop));
            }
        }
        session.counters().unwrap().walks
    }

    /// Checks that it has come to no harm, and returns the rounds of each kind of storm.
    pub fn finish(mut self) -> Vec<u64> {
        let printed = self.running.wait().success().stdout;
        let rounds: Vec<u64> = printed.split_whitespace().map(|it| it.parse().unwrap()).collect();
        assert!(rounds.len() == 5 && !rounds.contains(&0), "{rounds:?}");
        rounds
    }
}
