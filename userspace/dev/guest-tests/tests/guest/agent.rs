// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind agent`, with a back end on loopback or with a folder.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::Signal;
use runwind_backend::{Backend, Profile, Reply};

use crate::support::*;

const CONTAINER: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const POD: &str = "0b1c2d3e-4f50-4162-8374-95a6b7c8d9e0";
const SPINNING: &str = ";main;outer;middle;work;spin";

/// Another user's, so that the agent needs its capabilities.
fn chain_in(cgroup: &Cgroup) -> Running {
    let folder = scratch();
    let path = folder.path().join("chain");
    fs::copy(program("files/chain"), &path).unwrap();
    run(Command::new("chown").args(["-R", "nobody"]).arg(folder.path())).success();
    run(Command::new("chmod").args(["-R", "700"]).arg(folder.path())).success();
    let mut chain = Running::spawn(Command::new(path).uid(NOBODY));
    cgroup.add(chain.ready());
    chain
}

/// The first profile that is `wanted`. `seen` keeps all that have come, for the next call.
fn wait_for(
    backend: &Backend,
    seen: &mut Vec<Profile>,
    wanted: impl Fn(&Profile) -> bool,
) -> Profile {
    wait_until("the profile has come", || {
        seen.extend(backend.take_profiles());
        seen.iter().any(&wanted)
    });
    seen.iter().find(|profile| wanted(profile)).unwrap().clone()
}

fn spins(profile: &Profile) -> bool {
    let stacks = profile.samples.iter().map(|sample| sample.folded());
    stacks.into_iter().any(|stack| stack.starts_with("_start;") && stack.ends_with(SPINNING))
}

#[test]
fn otlp_tells_a_service_from_a_container() {
    let (unit, pods) = (Cgroup::new("web@1.service"), Cgroup::new("kubepods"));
    let pod = Cgroup::new(&format!("kubepods/pod{POD}"));
    let container = Cgroup::new(&format!("kubepods/pod{POD}/{CONTAINER}"));
    let _logs = Undo("rm -r /var/log/pods".into());
    fs::create_dir_all(format!("/var/log/pods/shop_cart-7d8_{POD}")).unwrap();
    let chains = [chain_in(&unit), chain_in(&container)];
    let (folder, backend, mut seen) = (scratch(), Backend::start(None), Vec::new());
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let running = agent(folder.path(), &format!("--otlp {} --metrics {port}", backend.url()));
    let [web, contained] = ["web", "chain"].map(|name| {
        wait_for(&backend, &mut seen, |one| one.attributes["service.name"] == name && spins(one))
    });

    let notes = run(Command::new("readelf").arg("-n").arg(program("files/chain"))).stdout;
    let build_id = notes.split("Build ID: ").nth(1).unwrap().split_whitespace().next().unwrap();
    for (profile, name, expected) in [
        (&web, "host.name", run(Command::new("uname").arg("-n")).stdout.trim()),
        (&web, "process.executable.name", "chain"),
        (&web, "process.executable.build_id.gnu", build_id),
        (&web, "process.linux.cgroup", "0::/web@1.service"),
        (&web, "systemd.unit.name", "web@1.service"),
        (&contained, "container.id", CONTAINER),
        (&contained, "k8s.pod.uid", POD),
        (&contained, "k8s.pod.name", "cart-7d8"),
        (&contained, "k8s.namespace.name", "shop"),
    ] {
        assert_eq!(profile.attributes[name], expected);
    }
    assert_eq!(web.samples[0].labels["process.pid"], chains[0].pid().to_string());
    assert!(web.samples.iter().all(|sample| sample.nanoseconds % (1_000_000_000 / 19) == 0));

    let (mut metrics, mut page) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    metrics.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    metrics.read_to_string(&mut page).unwrap();
    assert!(
        page.contains("\nrunwind_samples_total ") && !page.contains("\nrunwind_samples_total 0")
    );
    let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
    assert!(sockets.contains(&format!("0100007F:{port:04X} 00000000:0000 0A")), "{sockets}");
    stop_agent(running);
    drop((chains, container, pod, pods));
}

/// The agent is stopped meanwhile, so `/proc` has neither the process nor its cgroup by then.
#[test]
fn a_process_that_is_gone_keeps_its_unit() {
    let (folder, backend, mut seen) = (scratch(), Backend::start(None), Vec::new());
    let running = agent(folder.path(), &format!("--otlp {} -F 500", backend.url()));
    wait_for(&backend, &mut seen, |_| true);
    running.signal(Signal::SIGSTOP);
    let unit = Cgroup::new("brief.service");
    let script = format!("echo $$ >{}/cgroup.procs; exec $0 100", unit.0.display());
    run(Command::new("sh").args(["-c", &script]).arg(program("files/chain"))).success();
    drop(unit);
    running.signal(Signal::SIGCONT);
    let works = |one: &Profile| one.samples.iter().any(|it| it.folded().contains(";work_for"));
    let profile = wait_for(&backend, &mut seen, works);
    assert_eq!(profile.attributes["systemd.unit.name"], "brief.service");
    assert_eq!(profile.attributes["process.linux.cgroup"], "0::/brief.service");
    stop_agent(running);
}

#[test]
fn pyroscope_gets_waits_with_the_kernels_names() {
    let (folder, backend, mut seen) = (scratch(), Backend::start(None), Vec::new());
    let running = agent(folder.path(), &format!("--pyroscope {} --waits", backend.url()));
    wait_for(&backend, &mut seen, |one| one.attributes["service_name"] == "kernel");
    let _sleeper = Running::spawn(Command::new("sleep").arg("1000"));
    wait_for(&backend, &mut seen, |one| {
        let sleeps = |stack: String| {
            stack.contains(";hrtimer_nanosleep") && stack.contains(";__libc_start_main;")
        };
        (&*one.attributes["service_name"], &*one.kind) == ("sleep", "off_cpu")
            && one.samples.iter().any(|sample| sleeps(sample.folded()))
    });
    stop_agent(running);
}

#[test]
fn a_kill_during_an_outage_loses_no_closed_interval() {
    let (folder, down, up) = (scratch(), Backend::start(None), Backend::start(None));
    down.always_reply(Some(Reply::new(503, "")));
    let mut chain = Running::spawn(&mut Command::new(program("files/chain")));
    chain.ready();
    let first = agent(folder.path(), &format!("--otlp {}", down.url()));
    let waiting = || fs::read_dir(folder.path().join("state/otlp")).into_iter().flatten().count();
    wait_until("three intervals wait", || waiting() >= 3 && !down.received().is_empty());
    drop((first, chain));
    let (closed, refused) = (waiting(), down.received().remove(0).profiles.unwrap());

    let second = agent(folder.path(), &format!("--otlp {} --interval 30m", up.url()));
    wait_until("all have been sent", || waiting() == 0);
    let received = Vec::from_iter(up.received().into_iter().map(|one| one.profiles.unwrap()));
    assert_eq!((received.len(), received[0][0].time), (closed, refused[0].time));
    assert!(received.iter().flatten().any(spins));
    let mut later = Running::spawn(Command::new(program("files/chain")).arg("1000"));
    later.wait().success();
    up.take_profiles();
    stop_agent(second);
    let mut last = up.take_profiles().into_iter().flat_map(|profile| profile.samples);
    assert!(last.any(|sample| sample.folded().ends_with(";work_for;spin")));
}

#[test]
fn report_reads_the_folder_while_it_grows() {
    let unit = Cgroup::new("kept.service");
    let (folder, chain) = (scratch(), chain_in(&unit));
    let running = agent(folder.path(), "");
    let recordings = || fs::read_dir(folder.path().join("state")).into_iter().flatten().count();
    wait_until("there are four recordings", || recordings() >= 4);
    let report = |options: &str| {
        run(runwind(&format!("report state --time -1h.. {options}")).current_dir(&folder)).success()
    };
    let listed = report("--format jsonl");
    assert!(!listed.stderr.contains("warning"), "{}", listed.stderr);
    let own = listed.stdout.lines().map(|line| (line, Sample::parse(line)));
    let own =
        Vec::from_iter(own.filter(|(_, one)| one.pid == chain.pid() && one.stack.is_in("spin")));
    for (line, sample) in &own {
        sample.stack.assert_chain(CHAIN);
        assert!(line.contains(r#""service.name":"kept""#), "{line}");
    }
    assert!(own[own.len() - 1].1.time - own[0].1.time > 1_000_000_000);
    stop_agent(running);
    for format in ["pprof", "json", "perf", "perf.data", "svg"] {
        report(&format!("--format {format} -o out"));
    }
    drop(chain);
}
