// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind agent`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::value_parser;
use runwind_agent::{
    Bounds, Credentials, Export, Folder, Host, Metrics, Protocol, Recordings, Server, Settings,
};
use runwind_client::{Config, Rate};
use runwind_elf::TableCache;
use runwind_recorder::{Exporter, Measure, NamedEvent, Observer, Sink, Targets};

use crate::console::Console;
use crate::terminal::{complain, say, QuietOption};
use crate::time_span;
use crate::walk_options::WalkOptions;

const HOUR: Duration = Duration::from_secs(3600);
/// Pyroscope refuses what is older than an hour.
const FOR_SERVER: Bounds = Bounds { bytes: 256 << 20, age: HOUR };
const FOR_RECORDINGS: Bounds = Bounds { bytes: 1024 << 20, age: HOUR.saturating_mul(7 * 24) };
/// A batch has about so many samples of each CPU, and an interval at least so many batches.
const BATCH_SAMPLES: u64 = 20;
const BATCHES: u32 = 10;
const SHORTEST_BATCH: Duration = Duration::from_millis(50);
const LONGEST_BATCH: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("server").args(["otlp", "pyroscope"])))]
#[command(after_help = "\
Examples:
  runwind agent --otlp http://localhost:4318
  runwind agent --pyroscope https://profiles.example.com --headers-file /etc/runwind/headers
  runwind agent --waits --metrics
  runwind report /var/lib/runwind --time -10m..")]
pub struct Args {
    /// Send OpenTelemetry profiles over HTTP. Without a URL, OTEL_EXPORTER_OTLP_ENDPOINT has it
    #[arg(long, value_name = "URL")]
    otlp: Option<Option<String>>,
    /// Send profiles to Pyroscope's push API
    #[arg(long, value_name = "URL")]
    pyroscope: Option<String>,
    /// Where recordings are kept, or profiles wait for the server
    #[arg(long, default_value = "/var/lib/runwind")]
    folder: PathBuf,
    /// Remove the oldest files beyond this size [default: 1024, or 256 with a server]
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(1..))]
    max_size: Option<u32>,
    /// Remove files of this age [default: 168h, or 1h with a server]
    #[arg(long, value_name = "TIME", value_parser = time_span::a_second_or_more)]
    max_age: Option<Duration>,
    /// The length of each recording or profile. Each repeats the names of its frames
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = time_span::a_second_or_more)]
    interval: Duration,
    /// Samples per second of CPU time
    #[arg(short = 'F', long = "freq", value_name = "HZ", default_value_t = 19)]
    frequency: u32,
    /// Also measure the time that threads do not run, which takes a walk for each wait
    #[arg(long)]
    waits: bool,
    /// Read debug information, for lines and inlined functions. That can take hundreds of MiB
    #[arg(long)]
    debug_info: bool,
    /// Send PIDs and TIDs as text too, of which Pyroscope makes a series for each thread
    #[arg(long, requires = "server")]
    id_labels: bool,
    /// Serve Prometheus metrics at /metrics, on this port of loopback or at ADDRESS:PORT
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "9464")]
    #[arg(value_parser = listening_address)]
    metrics: Option<SocketAddr>,
    /// Stop after TIME, and not only at a signal
    #[arg(long, value_name = "TIME", value_parser = time_span::parse)]
    duration: Option<Duration>,
    #[command(flatten)]
    credentials: CredentialOptions,
    #[command(flatten)]
    walk: WalkOptions,
    #[command(flatten)]
    quiet: QuietOption,
}

#[derive(clap::Args)]
struct CredentialOptions {
    /// Add the lines of FILE to each request, such as `Authorization: Bearer TOKEN`
    #[arg(long, value_name = "FILE", requires = "server")]
    headers_file: Option<PathBuf>,
    /// Trust the certificates in FILE, and not the machine's
    #[arg(long, value_name = "FILE", requires = "server")]
    ca_file: Option<PathBuf>,
    /// Show the server this certificate
    #[arg(long, value_name = "FILE", requires = "server")]
    client_certificate: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, value_name = "FILE", requires = "server")]
    client_key: Option<PathBuf>,
}

impl Args {
    fn server(&self) -> Result<Option<Server>> {
        let (protocol, url) = match (&self.otlp, &self.pyroscope) {
            (Some(url), _) => (Protocol::Otlp, url.as_deref()),
            (None, Some(url)) => (Protocol::Pyroscope, Some(url.as_str())),
            (None, None) => return Ok(None),
        };
        let credentials = Credentials {
            headers: self.credentials.headers_file.clone(),
            authorities: self.credentials.ca_file.clone(),
            certificate: self.credentials.client_certificate.clone(),
            key: self.credentials.client_key.clone(),
        };
        Server::new(protocol, url, credentials, &variable).map(Some)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.quiet.apply();
    let (server, host) = (args.server()?, Host::find(&variable)?);
    let (interval, usual) =
        (args.interval, if server.is_some() { FOR_SERVER } else { FOR_RECORDINGS });
    let bytes = args.max_size.map_or(usual.bytes, |size| u64::from(size) << 20);
    let bounds = Bounds { bytes, age: args.max_age.unwrap_or(usual.age) };
    anyhow::ensure!(bounds.age > interval, "--max-age must be longer than --interval");
    let (folder, metrics) = (Folder::open(&args.folder)?, Arc::new(Metrics::default()));

    let running = vec![(NamedEvent::default(), Rate::Frequency(args.frequency))];
    let measure = Measure { running, waits: args.waits, ..Measure::default() };
    let targets = Targets::new(Vec::new(), true, None, args.duration, Vec::new());
    let config = Config { cgroup_paths: true, ..Config::default() };
    let mut collector = args.walk.open_with(config, Some(TableCache::for_user()))?;
    measure.check(collector.session())?;
    measure.prepare(&mut collector, true);
    if let Some(address) = args.metrics {
        let address = metrics.serve(address)?;
        say!("runwind: metrics are at http://{address}/metrics");
    }
    targets.preload_libraries(&collector);

    let description = measure.description().with_target(host.name());
    // `--quiet` does not hide these, as they are all that tells of lost profiles.
    let log = Arc::new(|line: &str| complain!("runwind: {line}"));
    let settings =
        Settings { description: description.clone(), interval, folder, bounds, metrics, log };
    let mut console = Console::default();
    let exporter: Box<dyn Exporter> = match server {
        Some(server) => {
            say!("runwind: sending profiles to {}", server.name());
            if server.is_in_the_clear() {
                console.warn("profiles and headers are not encrypted; use an https:// URL");
            }
            Box::new(Export::start(settings, server, host, args.id_labels)?)
        }
        None => {
            say!("runwind: keeping recordings in {}", crate::shown(&args.folder));
            Box::new(Recordings::start(settings, host)?)
        }
    };
    let batch_time = Duration::from_secs(BATCH_SAMPLES) / args.frequency.max(1);
    let batch_time = batch_time.min(interval / BATCHES).clamp(SHORTEST_BATCH, LONGEST_BATCH);
    let sink = Sink::exporting(description, exporter, batch_time, args.debug_info);
    if let Err(error) = collector.session().serve() {
        console.warn(&error.to_string());
    }
    targets.start(collector.session(), measure.start(), &mut console)?;
    console.run(&targets, collector, measure.start(), sink)
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

fn listening_address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback.or(text.parse()).map_err(|_| "expected a port, or an address such as 0.0.0.0:9464")
}
