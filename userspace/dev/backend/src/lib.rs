// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A server on loopback that takes profiles as a back end does, for tests and benchmarks.
//!
//! It shares no code with the agent. OTLP is decoded by OpenTelemetry's own definitions, and held
//! to the rules of its `profcheck`. Both protocols are held to Pyroscope's default limits.

mod http;
mod limits;
mod otlp;
mod push;

use std::collections::{BTreeMap, VecDeque};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{bail, Result};

pub use http::{Reply, Tls};

/// A profile that was taken.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// The attributes of its resource, or the labels of its series.
    pub attributes: BTreeMap<String, String>,
    /// `process_cpu` or `off_cpu`, as Pyroscope would file it.
    pub kind: String,
    /// In nanoseconds since 1970.
    pub time: u64,
    /// In nanoseconds.
    pub duration: u64,
    /// Its stacks.
    pub samples: Vec<Sample>,
    /// What was pushed, if that was pprof.
    pub pprof: Vec<u8>,
}

/// A stack and its time.
#[derive(Clone, Debug)]
pub struct Sample {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Those that the protocol keeps.
    pub labels: BTreeMap<String, String>,
    /// On the CPU or off it.
    pub nanoseconds: u64,
}

/// A function on a stack.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// Its name.
    pub function: String,
    /// Its line, or 0.
    pub line: i64,
    /// The attributes of its location and its mapping, in OTLP.
    pub attributes: BTreeMap<String, String>,
}

/// A request, and what came of it.
#[derive(Clone, Debug)]
pub struct Received {
    /// When it was whole.
    pub at: Instant,
    /// Its path and query.
    pub target: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The status that it got.
    pub status: u16,
    /// Its content, or the rule that it broke.
    pub profiles: Result<Vec<Profile>, String>,
}

#[derive(Default)]
struct State {
    replies: VecDeque<Reply>,
    usual_reply: Option<Reply>,
    received: Vec<Received>,
}

/// It listens until the process ends.
pub struct Backend {
    url: String,
    state: Arc<Mutex<State>>,
}

impl Sample {
    /// Its functions from the root, with semicolons between them.
    pub fn folded(&self) -> String {
        Vec::from_iter(self.frames.iter().rev().map(|frame| &*frame.function)).join(";")
    }
}

impl Backend {
    /// Listens on a free port of loopback.
    pub fn start(tls: Option<Tls>) -> Self {
        let listener = TcpListener::bind(SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let serve = move |stream: TcpStream| {
            let (state, tls) = (shared.clone(), tls.clone());
            std::thread::spawn(move || {
                http::serve(stream, tls, &|request| answer(&state, request))
            });
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(serve));
        Self { url, state }
    }

    /// Without a path.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Gives the next requests these replies, one each.
    pub fn reply_with(&self, replies: impl IntoIterator<Item = Reply>) {
        self.state.lock().unwrap().replies.extend(replies);
    }

    /// Gives all other requests this reply, or judges them again.
    pub fn always_reply(&self, reply: Option<Reply>) {
        self.state.lock().unwrap().usual_reply = reply;
    }

    /// All requests so far.
    pub fn received(&self) -> Vec<Received> {
        self.state.lock().unwrap().received.clone()
    }

    /// Takes out the profiles of the requests that got a 200. Panics if any request broke a rule.
    pub fn take_profiles(&self) -> Vec<Profile> {
        let received = std::mem::take(&mut self.state.lock().unwrap().received);
        let checked = received.into_iter().map(|one| (one.status, one.profiles.unwrap()));
        checked.filter(|(status, _)| *status == 200).flat_map(|(_, profiles)| profiles).collect()
    }
}

fn answer(state: &Mutex<State>, request: http::Request) -> Reply {
    let (at, profiles) = (Instant::now(), decode(&request).map_err(|error| format!("{error:#}")));
    let mut state = state.lock().unwrap();
    let reply = state.replies.pop_front().or(state.usual_reply.clone());
    let reply = reply.unwrap_or_else(|| match &profiles {
        Ok(_) => Reply::new(200, ""),
        Err(rule) => Reply::new(400, rule),
    });
    let http::Request { target, headers, .. } = request;
    state.received.push(Received { at, target, headers, status: reply.status, profiles });
    reply
}

fn decode(request: &http::Request) -> Result<Vec<Profile>> {
    let (body, path) = (request.plain_body()?, request.target.split('?').next().unwrap());
    let profiles = match request.headers.get("content-type").map(String::as_str) {
        Some("application/x-protobuf") if path.ends_with("/v1development/profiles") => {
            otlp::decode(&body)?
        }
        Some("application/proto") if path.ends_with("/push.v1.PusherService/Push") => {
            push::decode(&body)?
        }
        other => bail!("{path} does not take {other:?}"),
    };
    limits::check(body.len(), &profiles)?;
    Ok(profiles)
}
