// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the examples get, compared with what `runwind probe` gets in the same run.

use std::ffi::OsStr;

use super::*;

const OPEN: &str = "do_sys_openat2";

type Frames = Vec<(String, u64)>;

/// Runs `command`, and returns its output and the native frames of each hit.
fn probed(spec: &str, command: &[&dyn AsRef<OsStr>]) -> (String, Vec<Frames>) {
    let folder = scratch();
    let mut probe = runwind("probe --no-interpreters --format jsonl -o hits");
    probe.args(["-e", spec, "--"]).args(command).current_dir(&folder);
    let output = run(&mut probe).success().stdout;
    let mut build_ids = std::collections::HashMap::new();
    let frames = |line| {
        let stack = Sample::parse(line).stack;
        assert_eq!(stack.complete, Some(true), "{line}");
        Vec::from_iter(stack.user.iter().rev().map(|frame| {
            let id = build_ids.entry(frame.object.clone());
            (id.or_insert_with_key(|path| build_id_of(path.as_ref())).clone(), frame.offset)
        }))
    };
    let hits = fs::read_to_string(folder.path().join("hits")).unwrap();
    let mut hits = Vec::from_iter(hits.lines().map(frames));
    assert!(hits.len() >= 2, "{spec} has no hits");
    hits.sort();
    (output, hits)
}

/// The agent's answers come later than the module's, so the order does not count.
#[track_caller]
fn assert_same(stacks: &[Printed], hits: &[Frames]) {
    assert!(stacks.iter().all(|stack| stack.end == RUST_UNWIND_END_OUTERMOST), "{stacks:#x?}");
    let mut frames = Vec::from_iter(stacks.iter().map(|stack| stack.in_files.clone()));
    frames.sort();
    assert_eq!(frames, hits);
}

/// Where `address` is, by a listing of `/proc/PID/maps`.
fn in_file(address: u64, maps: &str) -> (String, u64) {
    let place = |line: &str| {
        let words = Vec::from_iter(line.split_whitespace());
        let (start, end) = words[0].split_once('-').unwrap();
        let inside = (hex(start)..hex(end)).contains(&address);
        inside.then(|| (build_id_of(words[5].as_ref()), address - hex(start) + hex(words[2])))
    };
    maps.lines().find_map(place).expect("the address is not mapped")
}

/// The first run finds no table for the program, so the agent finishes those stacks.
fn assert_serves_across_a_restart(example: &mut impl Example, spec: &str) {
    let (folder, command): (_, &[&dyn AsRef<OsStr>]) =
        (scratch(), &[&"cat", &"/proc/self/maps", &"/dev/null"]);
    for _ in 0..2 {
        let running = serving_agent(folder.path());
        for _ in 0..2 {
            let (maps, hits) = probed(spec, command);
            let mut stacks = example.take(hits.len());
            for stack in stacks.iter_mut().filter(|stack| !stack.addresses.is_empty()) {
                let named = Vec::from_iter(stack.addresses.iter().map(|&at| in_file(at, &maps)));
                assert!(stack.in_files.is_empty() || stack.in_files == named, "{stack:#x?}");
                stack.in_files = named;
            }
            assert_same(&stacks, &hits);
        }
        assert!(!try_unload_module());
        drop(running);

        let (_, hits) = probed(spec, command);
        for stack in example.take(hits.len()) {
            assert_eq!(stack.end, RUST_UNWIND_END_NO_AGENT);
            let is_start = |hit: &Frames| hit.starts_with(&stack.in_files);
            assert!(stack.addresses.len().max(stack.in_files.len()) >= 1);
            assert!(hits.iter().any(is_start), "{stack:#x?}");
        }
        assert!(!try_unload_module());
    }
}

#[test]
fn the_module_has_a_probe_s_stacks_across_a_restart() {
    let mut example = ModuleExample::start("cat", OPEN);
    assert_serves_across_a_restart(&mut example, &format!("kernel:{OPEN}:entry"));
    drop(example);
    wait_until_module_is_unused();
}

/// binutils writes no program header for s390x's section.
#[cfg(not(target_arch = "s390x"))]
#[test]
fn without_an_agent_a_program_s_own_section_serves() {
    let (name, mut example) =
        ("callers/direct-sframe", ModuleExample::start("direct-sframe", GETPPID));
    // The section is in no cache then.
    fs::write("/proc/sys/vm/drop_caches", "3").unwrap();
    run(Command::new(program(name)).arg("1")).success();
    let (_, hits) = probed(&format!("kernel:{GETPPID}:entry"), &[&program(name), &"2"]);
    for stack in example.take(3) {
        // The C library has no section, so its first frame is the last.
        assert_eq!((stack.end, &stack.in_files[..]), (RUST_UNWIND_END_NO_AGENT, &hits[0][..4]));
        let within =
            |frame: usize, function| stack.in_files[frame].1 - symbol_address(name, function);
        assert!([within(0, "inner"), within(1, "outer"), within(2, "main")]
            .iter()
            .all(|&by| by < 64));
    }
}

/// It is the one module here whose BTF the kernel itself shows.
#[cfg(target_arch = "x86_64")]
#[test]
fn a_probe_in_the_module_reads_the_stack_by_its_btf() {
    let mut example = ModuleExample::start("direct", GETPPID);
    let mut probe = runwind("probe --format jsonl -o /dev/stdout -e");
    probe.arg("kernel:log_user_stack:entry stack->cookie stack->tid");
    let output = run(probe.arg("--").arg(program("callers/direct")).arg("1")).success().stdout;
    let hit: serde_json::Value = serde_json::from_str(&output).unwrap();
    let [Printed { cookie, tid, .. }] = example.take(1)[..] else { panic!() };
    assert_eq!(hit["args"], serde_json::json!({ "stack->cookie": cookie, "stack->tid": tid }));
}

#[cfg(target_arch = "x86_64")]
mod libbpf {
    use nix::sys::signal::Signal;

    use super::*;

    const C_LIBRARY: &str = "/usr/lib/x86_64-linux-gnu/libc.so.6";

    struct BpfExample(Running);

    impl BpfExample {
        fn start(arguments: &str) -> Self {
            let mut command = Command::new(program("callers/stacks"));
            let mut running = Running::spawn(command.args(arguments.split(' ')));
            assert!(running.read_line().starts_with("probing "));
            Self(running)
        }

        fn stop(mut self) {
            self.0.signal(Signal::SIGTERM);
            let finished = self.0.wait().success();
            assert!(!finished.stdout.contains("stack"), "{}", finished.stdout);
            assert!(!finished.stderr.contains("no stack"), "{}", finished.stderr);
            wait_until_module_is_unused();
        }
    }

    impl Example for BpfExample {
        fn take(&mut self, count: usize) -> Vec<Printed> {
            let mut lines = Vec::<String>::new();
            while lines.iter().filter(|line| line.trim().is_empty()).count() < count {
                lines.push(self.0.read_line());
            }
            parse(lines.iter().map(|line| line.trim_end()))
        }
    }

    #[test]
    fn a_kprobe_has_a_probe_s_stacks_across_a_restart() {
        let mut example = BpfExample::start(&format!("cat {OPEN}"));
        assert_serves_across_a_restart(&mut example, &format!("kernel:{OPEN}:entry"));
        example.stop();
    }

    /// Runs `check` while a program of this `kind` asks in `comm`, and the example only listens.
    fn with_requests(kind: &str, comm: &str, check: impl FnOnce(&mut BpfExample)) {
        let folder = scratch();
        let running = serving_agent(folder.path());
        let mut example = BpfExample::start(&format!("nobody {GETPPID}"));
        let mut asking = Running::spawn(
            Command::new(program("callers/kinds")).args([&format!("on_{kind}"), comm]),
        );
        assert_eq!(asking.read_line().trim(), "attached");
        check(&mut example);
        drop((asking, example));
        stop_agent(running);
        wait_until_module_is_unused();
    }

    fn assert_same_as_a_probe(kind: &str, spec: &str) {
        with_requests(kind, "cat", |example| {
            let (_, hits) = probed(spec, &[&"cat", &"/dev/null"]);
            assert_same(&example.take(hits.len()), &hits);
        });
    }

    #[test]
    fn a_tracepoint_program_has_a_probe_s_stacks() {
        assert_same_as_a_probe("tracepoint", "tracepoint:syscalls:sys_enter_openat");
    }

    #[test]
    fn fentry_and_lsm_programs_have_a_probe_s_stacks() {
        assert_same_as_a_probe("fentry", &format!("kernel:{OPEN}:entry"));
        assert_same_as_a_probe("lsm", "kernel:security_inode_getattr:entry");
    }

    #[test]
    fn a_perf_event_program_has_the_callers_that_a_probe_has() {
        let (_, hits) =
            probed(&format!("kernel:{GETPPID}:entry"), &[&"perl", &"-e", &"getppid; getppid"]);
        // The outermost frames are `_start`, the C library's two, `main` and perl's `perl_run`.
        let callers = &hits[0][hits[0].len() - 5..];
        let mut perl = Command::new("taskset");
        let mut perl = Running::spawn(perl.args(["1", "perl", "-le", "$| = 1; print; 1 while 1"]));
        perl.read_line();
        with_requests("perf_event", "perl", |example| {
            for stack in example.take(100) {
                assert_eq!(stack.end, RUST_UNWIND_END_OUTERMOST);
                assert!(stack.in_files.ends_with(callers), "{stack:#x?}, not {callers:#x?}");
            }
        });
    }

    #[test]
    fn a_sleepable_uprobe_has_them_as_addresses() {
        let mut example = BpfExample::start(&format!("-a cat malloc {C_LIBRARY}"));
        assert_serves_across_a_restart(&mut example, &format!("{C_LIBRARY}:malloc:entry"));
        example.stop();
    }

    #[test]
    fn a_sleepable_uprobe_needs_no_answer_once_the_tables_are_there() {
        // Another process keeps the program's table from being retired.
        let mut resident =
            Running::spawn(Command::new("python3").args(["-uc", "print(); input()"]));
        resident.read_line();
        let folder = scratch();
        let running = serving_agent(folder.path());
        let mut example = BpfExample::start(&format!("python3 getenv {C_LIBRARY}"));
        wait_until("a whole run is walked at once", || {
            let (_, hits) =
                probed(&format!("{C_LIBRARY}:getenv:entry"), &[&"python3", &"-c", &"0"]);
            let stacks = example.take(hits.len());
            assert_same(&stacks, &hits);
            stacks.iter().all(|stack| stack.cookie == 0)
        });
        stop_agent(running);
        example.stop();
    }
}
