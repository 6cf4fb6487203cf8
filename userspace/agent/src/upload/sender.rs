// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The thread that sends what is in the queue, oldest first, so that sampling never waits for a server.

use std::sync::mpsc::{channel, Receiver};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use runwind_profile::text::{self, counted};
use runwind_profile::Timestamp;

use super::server::Outcome;
use super::{Queue, Server};
use crate::retention::StoredFile;
use crate::{Log, Metrics};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// One wrong `Retry-After` must not silence the agent for good.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);

pub(crate) struct Sender {
    queue: Arc<Queue>,
    /// The thread drops the other end.
    ended: Receiver<()>,
}

impl Sender {
    pub(crate) fn spawn(
        server: Server,
        queue: Arc<Queue>,
        metrics: Arc<Metrics>,
        log: Log,
    ) -> Result<Self> {
        let (alive, ended) = channel();
        let worker = Worker {
            server,
            queue: queue.clone(),
            metrics,
            log,
            pause: FIRST_PAUSE,
            trouble: None,
        };
        std::thread::Builder::new().spawn(move || {
            worker.run();
            drop(alive);
        })?;
        Ok(Self { queue, ended })
    }

    /// Waits until all is sent, a request fails, or `timeout`. Returns how many samples are left.
    pub(crate) fn finish(&self, timeout: Duration) -> u64 {
        self.queue.close();
        let _ = self.ended.recv_timeout(timeout);
        self.queue.samples()
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.queue.close();
    }
}

struct Worker {
    server: Server,
    queue: Arc<Queue>,
    metrics: Arc<Metrics>,
    log: Log,
    pause: Duration,
    /// What was last logged, until a request goes well. An outage then takes one line.
    trouble: Option<String>,
}

impl Worker {
    fn run(mut self) {
        while let Some(file) = self.queue.take() {
            if let Some(pause) = self.attempt(&file) {
                if !self.queue.postpone(file, pause) {
                    return;
                }
            } else {
                self.pause = FIRST_PAUSE;
                self.queue.remove(&file);
            }
        }
    }

    /// Returns how long to wait, if the request is to be tried again.
    fn attempt(&mut self, file: &StoredFile) -> Option<Duration> {
        let body = match std::fs::read(&file.path) {
            Ok(body) => body,
            Err(error) => {
                self.metrics.dropped_by_disk.add(file.samples);
                self.complain(format!("dropping {}: {error}", text::path(&file.path)));
                return None;
            }
        };
        let name = self.server.name().to_owned();
        match self.server.send(&body) {
            Outcome::Taken { rejected_profiles, remark } => {
                self.metrics.rejected_profiles.add(rejected_profiles);
                self.metrics
                    .last_success
                    .set(Duration::from_nanos(Timestamp::now().wall).as_secs());
                if rejected_profiles > 0 || !remark.is_empty() {
                    let rejected = counted(rejected_profiles, "profile");
                    self.complain(format!("{name} rejected {rejected}, and says: {remark}"));
                } else if self.trouble.take().is_some() {
                    (self.log)(&format!("{name} takes all profiles again"));
                }
                self.metrics.sent.add(file.samples);
                None
            }
            Outcome::Refused { cause } => {
                self.complain(format!("dropping profiles that {name} refuses: {cause}"));
                self.metrics.dropped_by_server.add(file.samples);
                None
            }
            Outcome::Postponed { cause, retry_after } => {
                self.complain(format!("cannot send to {name}, so profiles wait on disk: {cause}"));
                self.metrics.retries.add(1);
                Some(self.next_pause(retry_after))
            }
        }
    }

    /// The random part keeps a fleet from coming back all at once.
    fn next_pause(&mut self, asked: Option<Duration>) -> Duration {
        let pause = self.pause;
        self.pause = LONGEST_PAUSE.min(2 * pause);
        let least = asked.map_or(pause / 2, |asked| asked.clamp(pause / 2, LONGEST_ASKED_PAUSE));
        least + pause.mul_f64(fastrand::f64() / 2.0)
    }

    fn complain(&mut self, trouble: String) {
        if self.trouble.as_ref() != Some(&trouble) {
            (self.log)(self.trouble.insert(trouble));
        }
    }
}
