// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An agent whose samples the test makes up.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use runwind_agent::{
    Bounds, Credentials, Export, Folder, Host, Metrics, Protocol, Server, Settings,
};
use runwind_backend::Profile;
use runwind_profile::{
    CodeAddress, Description, Frame, FrameKind, Language, Layout, Quantity, Rate, RawSample,
    Sample, StackId, Tables, Timestamp,
};
use runwind_recorder::Exporter;

pub const PROTOCOLS: [Protocol; 2] = [Protocol::Otlp, Protocol::Pyroscope];
pub const PERIOD: u64 = 50_000_000;
/// No process has this number or a higher one.
pub const GONE: u32 = 5_000_000;
pub const ROOMY: Bounds = Bounds { bytes: 1 << 30, age: Duration::from_secs(3600) };

pub type Variables<'a> = &'a [(&'a str, &'a str)];

pub fn environment<'a>(variables: Variables<'a>) -> impl Fn(&str) -> Option<String> + 'a {
    |name| variables.iter().find(|one| one.0 == name).map(|one| one.1.to_owned())
}

pub fn server(protocol: Protocol, url: &str) -> Server {
    Server::new(protocol, Some(url), Credentials::default(), &|_| None).unwrap()
}

pub fn shell(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The limit only turns a hang into a failure.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// `SERVICE KIND STACK NANOSECONDS` for each sample, in order.
pub fn listing(profiles: &[Profile]) -> Vec<String> {
    let mut lines = Vec::new();
    for Profile { attributes, kind, samples, .. } in profiles {
        let service = attributes.get("service.name").or(attributes.get("service_name")).unwrap();
        let line = |one: &runwind_backend::Sample| {
            format!("{service} {kind} {} {}", one.folded(), one.nanoseconds)
        };
        lines.extend(samples.iter().map(line));
    }
    lines.sort();
    lines
}

/// What outlasts a restart of the agent, and what the test sees of it.
pub struct Machine {
    pub home: tempfile::TempDir,
    pub bounds: Bounds,
    pub description: Description,
    pub tables: Tables,
    pub metrics: Arc<Metrics>,
    log: Arc<Mutex<String>>,
}

impl Machine {
    pub fn new() -> Self {
        let rate = Rate::Frequency(20);
        let description = Description::starting_now("cpu-clock", Quantity::CpuTime, rate);
        let (tables, metrics, log) = Default::default();
        Self {
            home: tempfile::tempdir().unwrap(),
            bounds: ROOMY,
            description,
            tables,
            metrics,
            log,
        }
    }

    pub fn folder(&self) -> PathBuf {
        self.home.path().join("state")
    }

    pub fn settings(&self) -> Settings {
        // The sender of an earlier run lets go a moment after that has ended, and so does a child
        // that another test has just forked.
        wait_until(|| ["", "otlp"].iter().all(|part| self.is_free(part)));
        let log = self.log.clone();
        Settings {
            description: self.description.clone(),
            interval: Duration::from_secs(15),
            folder: Folder::open(&self.folder()).unwrap(),
            bounds: self.bounds,
            metrics: self.metrics.clone(),
            log: Arc::new(move |line| *log.lock().unwrap() += &format!("{line}\n")),
        }
    }

    fn is_free(&self, part: &str) -> bool {
        let path = self.folder().join(part);
        !path.exists() || Folder::open(&path).is_ok()
    }

    pub fn export(&self, server: Server) -> Box<Export> {
        let host = Host::find(&|_| None).unwrap();
        Box::new(Export::start(self.settings(), server, host, false).unwrap())
    }

    /// `stack` starts at the root. A function is in `/opt/PROGRAM`, or after `k:` in the kernel, or
    /// after `py:` in Python, or after `lib:` in a library.
    pub fn sample(&mut self, pid: u32, program: &str, stack: &str) -> Sample {
        let (tables, mut stacks) = (&mut self.tables, [StackId::EMPTY; 2]);
        for word in stack.split(';') {
            let (prefix, name) = word.split_once(':').unwrap_or(("", word));
            let (kind, path) = match prefix {
                "k" => (FrameKind::Kernel, Some("[kernel]".to_owned())),
                "py" => (FrameKind::Interpreted(Some(Language::Python)), None),
                "lib" => (FrameKind::Native, Some("/lib/libc.so.6".to_owned())),
                _ => (FrameKind::Native, Some(format!("/opt/{program}"))),
            };
            let frame = Frame {
                function: Some(tables.add_name(name.as_bytes())),
                build_id: path.is_some().then(|| tables.add_name(&[0xab, prefix.len() as u8])),
                object: path.map(|path| tables.add_name(path.as_bytes())),
                ..Frame::new(kind, CodeAddress::Instruction(0x1000), None)
            };
            if let Some(object) = frame.object_key() {
                let is_program = prefix.is_empty();
                tables.add_layout(object, || Layout { is_program, segments: Vec::new() });
            }
            let (frame, stack) = (tables.add_frame(frame), &mut stacks[usize::from(prefix != "k")]);
            *stack = tables.add_stack(*stack, frame);
        }
        let raw =
            RawSample { time: Timestamp::now().monotonic, pid, tid: pid + 1, ..RawSample::BLANK };
        Sample::new(&raw, tables.add_name(program.as_bytes()), stacks[0], stacks[1])
    }

    pub fn add(&mut self, exporter: &mut dyn Exporter, program: &str, stack: &str) {
        let mut sample = self.sample(GONE, program, stack);
        exporter.add(&mut self.tables, &mut sample).unwrap();
    }

    /// A whole interval, with one sample of the program `app`.
    pub fn interval(&mut self, exporter: &mut dyn Exporter, stack: &str) {
        self.add(exporter, "app", stack);
        exporter.end_interval(&self.tables, Timestamp::now()).unwrap();
    }

    /// Finishes once every sample has been sent or dropped.
    pub fn drain(&self, mut export: Box<Export>) {
        export.end_interval(&self.tables, Timestamp::now()).unwrap();
        wait_until(|| self.metric("stored_bytes") == 0);
        export.finish(&self.tables).unwrap();
    }

    pub fn metric(&self, name: &str) -> u64 {
        let (page, start) = (self.metrics.to_string(), format!("runwind_{name} "));
        page.lines().find_map(|line| line.strip_prefix(&start)).expect(name).parse().unwrap()
    }

    /// The whole answer of a new server of metrics.
    pub fn scrape(&self, path: &str) -> String {
        let address = self.metrics.serve(([127, 0, 0, 1], 0).into()).unwrap();
        let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            .unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }
}
