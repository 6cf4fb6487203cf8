// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A machine's worth of Debian's own programs, which take turns at fixed work, and come and go.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{ensure, Context, Result};

const PROCESSES: usize = 200;
/// So many are ended and started anew in each round.
const REPLACED: usize = 5;
/// The shells have this many commands, which they run in turn.
pub const CYCLE: usize = 4;

/// Each does some work for a line of input, and then prints a line. The shell runs short commands.
const KINDS: [(&str, &str); 5] = [
    (
        "python3 -uc",
        "import json, sys\nfor _ in sys.stdin: \
         print(len([json.loads(json.dumps({'n': [n] * 9})) for n in range(150)]))",
    ),
    ("perl -e", "$| = 1; while (<STDIN>) { my @all = sort map { $_ * 7919 % 1000 } 1..2500; print qq(\n) }"),
    ("php -r", "while (fgets(STDIN)) { for ($n = 0; $n < 4000; $n++) md5(strrev(\"a$n\")); echo \"\n\"; }"),
    (
        "ruby --disable-gems -e",
        "STDOUT.sync = true; while STDIN.gets do puts (1..3000).map { |n| n.to_s.reverse }.sort.size end",
    ),
    (
        "bash -c",
        "tools=(sort sha256sum gzip tac); while read -r; do ${tools[n++ % 4]} </etc/passwd >/dev/null; echo; done",
    ),
];

struct Worker {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Worker {
    fn start(number: usize) -> Result<Self> {
        Self::start_under("", number)
    }

    fn start_under(tracer: &str, number: usize) -> Result<Self> {
        let (words, script) = KINDS[number % KINDS.len()];
        let mut words = tracer.split_whitespace().chain(words.split(' '));
        let mut command = Command::new(words.next().context("no program")?);
        command.args(words).arg(script).envs([("PYTHONHASHSEED", "0"), ("PERL_HASH_SEED", "0")]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        Ok(Self { output: BufReader::new(child.stdout.take().context("no pipe")?), child })
    }

    fn take_turn(&mut self) -> Result<()> {
        self.child.stdin.as_mut().context("no pipe")?.write_all(b"\n")?;
        ensure!(self.output.read_line(&mut String::new())? > 0, "a worker has failed");
        Ok(())
    }
}

/// It ends when its input does.
impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

/// One of its processes is always busy during a round.
pub struct Mix {
    workers: Vec<Worker>,
    started: usize,
}

impl Mix {
    /// Each open of one of the host's files waits for the host, whose pace decides how many context
    /// switches that takes. A change of mode has overlayfs copy the file to the guest's memory.
    pub fn copy_files_to_memory() -> Result<()> {
        for number in 0..KINDS.len() {
            let tracer = "strace -f -A -o /tmp/opened -e trace=openat,execve";
            let mut worker = Worker::start_under(tracer, number)?;
            (0..CYCLE).try_for_each(|_| worker.take_turn())?;
        }
        let calls = fs::read_to_string("/tmp/opened")?;
        let named = calls.lines().filter_map(|line| line.split('"').nth(1));
        for path in named.chain(["/usr/bin/ld.so"]).filter_map(|path| fs::canonicalize(path).ok()) {
            if path.starts_with("/usr") || path.starts_with("/etc") {
                fs::set_permissions(&path, path.metadata()?.permissions())?;
            }
        }
        Ok(())
    }

    pub fn start() -> Result<Self> {
        let workers = (0..PROCESSES).map(Worker::start).collect::<Result<_>>()?;
        let mut mix = Self { workers, started: PROCESSES };
        mix.run(2)?;
        Ok(mix)
    }

    /// Runs until the first processes are all replaced. From then on, each round has the same ages.
    pub fn age(&mut self) -> Result<()> {
        self.run((2 * PROCESSES).saturating_sub(self.started) / REPLACED)
    }

    pub fn run(&mut self, rounds: usize) -> Result<()> {
        for _ in 0..rounds {
            for _ in 0..REPLACED {
                self.workers[self.started % PROCESSES] = Worker::start(self.started)?;
                self.started += 1;
            }
            self.workers.iter_mut().try_for_each(Worker::take_turn)?;
        }
        Ok(())
    }
}
