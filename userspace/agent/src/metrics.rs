// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Counts of what became of samples, and their page for Prometheus.

use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::Arc;

use anyhow::{anyhow, Result};
use runwind_profile::{Losses, Sample};
use tiny_http::{Header, Response};

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Default)]
pub(crate) struct Figure(AtomicU64);

impl Figure {
    pub(crate) fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The figures since the agent started. Its `Display` form is Prometheus's text format.
#[derive(Default)]
pub struct Metrics {
    samples: Figure,
    incomplete: Figure,
    lost: Figure,
    pub(crate) intervals: Figure,
    pub(crate) sent: Figure,
    pub(crate) dropped_for_size: Figure,
    pub(crate) dropped_for_age: Figure,
    pub(crate) dropped_by_server: Figure,
    pub(crate) dropped_by_disk: Figure,
    pub(crate) rejected_profiles: Figure,
    pub(crate) retries: Figure,
    pub(crate) removed_recordings: Figure,
    pub(crate) stored_bytes: Figure,
    pub(crate) last_success: Figure,
}

impl Metrics {
    pub(crate) fn count(&self, sample: &Sample) {
        self.samples.add(1);
        self.incomplete.add(sample.end.is_incomplete().into());
    }

    pub(crate) fn set_losses(&self, losses: Losses) {
        self.lost.set(losses.samples);
    }

    /// Answers `/metrics` from now on, in another thread. Returns where, since the port may be 0.
    pub fn serve(self: &Arc<Self>, address: SocketAddr) -> Result<SocketAddr> {
        let server = tiny_http::Server::http(address)
            .map_err(|error| anyhow!("cannot serve metrics on {address}: {error}"))?;
        let (bound, metrics) = (server.server_addr().to_ip().unwrap_or(address), self.clone());
        let content_type = Header::from_bytes("Content-Type", CONTENT_TYPE).expect("it is ASCII");
        std::thread::Builder::new().spawn(move || {
            for request in server.incoming_requests() {
                let response = if request.url().split('?').next() == Some("/metrics") {
                    Response::from_string(metrics.to_string()).with_header(content_type.clone())
                } else {
                    Response::from_string("only /metrics is here\n").with_status_code(404)
                };
                // A client that has gone will ask again.
                let _ = request.respond(response);
            }
        })?;
        Ok(bound)
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = [
            ("samples_total", &self.samples, "Samples that reached the agent."),
            ("incomplete_samples_total", &self.incomplete, "Samples whose stack lacks frames."),
            ("lost_samples_total", &self.lost, "Samples lost to a full ring."),
            ("intervals_total", &self.intervals, "Intervals that have ended."),
            ("sent_samples_total", &self.sent, "Samples in requests that the server took."),
            ("rejected_profiles_total", &self.rejected_profiles, "Profiles left out of those."),
            ("retries_total", &self.retries, "Requests that failed and were kept."),
            ("removed_recordings_total", &self.removed_recordings, "Recordings beyond a bound."),
            ("stored_bytes", &self.stored_bytes, "Size of the recordings or waiting requests."),
            ("last_success_timestamp_seconds", &self.last_success, "When a request was taken."),
        ];
        for (name, figure, help) in plain {
            describe(out, name, help)?;
            writeln!(out, "runwind_{name} {}", figure.get())?;
        }
        describe(out, "dropped_samples_total", "Samples that will never be sent.")?;
        for (reason, figure) in [
            ("size", &self.dropped_for_size),
            ("age", &self.dropped_for_age),
            ("refused", &self.dropped_by_server),
            ("disk", &self.dropped_by_disk),
        ] {
            writeln!(out, "runwind_dropped_samples_total{{reason=\"{reason}\"}} {}", figure.get())?;
        }
        Ok(())
    }
}

fn describe(out: &mut fmt::Formatter<'_>, name: &str, help: &str) -> fmt::Result {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    writeln!(out, "# HELP runwind_{name} {help}\n# TYPE runwind_{name} {kind}")
}
