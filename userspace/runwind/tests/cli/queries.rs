// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind report` with a selection, an order or a grouping.

use runwind_profile::{Description, Format, Quantity};

use crate::planted::{described, plant, squeezed};
use crate::sframe::Shell;

/// 10 s in all, of which 8 are idle.
const SERVER: &str = "
    app    10 10    0  100 on  main;serve;parse+peek+byte;c:malloc
    app    10 10  100  300 on  main;serve;render;c:malloc;k:fault;k:clear_page
    app    10 10  400 1000 off main;serve;query;c:read;k:schedule
    app    10 10 1400  200 on  main;serve;render
    pool   10 11    0 4000 off start;idle;k:schedule
    pool   10 12    0 4000 off start;idle;k:schedule
    script 20 20 3000  400 on  vm:eval;/app/store.py:save;vm:call;c:malloc";

const ALL_FOLDED: [&str; 6] = [
    "app;main;serve;parse;malloc 100000000\n",
    "app;main;serve;query;read;schedule_[k];[off CPU] 1000000000\n",
    "app;main;serve;render 200000000\n",
    "app;main;serve;render;malloc;fault_[k];clear_page_[k] 300000000\n",
    "pool;start;idle;schedule_[k];[off CPU] 8000000000\n",
    "script;save (store.py);malloc 400000000\n",
];

fn server() -> Shell {
    let shell = Shell::new();
    plant(&shell, "runwind.data", described("wall", Quantity::WallTime, 10), 4000, SERVER);
    shell
}

fn folded(shell: &Shell, query: &str) -> String {
    shell.run(&format!("runwind report --format folded {query}"))
}

/// The time of each sample that the query gives, in milliseconds from the start, and its weight.
fn samples(shell: &Shell, query: &str) -> Vec<(u64, u64)> {
    let lines = shell.run(&format!("runwind report --format jsonl {query}"));
    let sample = |line| {
        let sample: serde_json::Value = serde_json::from_str(line).unwrap();
        let milliseconds = |member: &str| sample[member].as_u64().unwrap() / 1_000_000;
        (milliseconds("time") - 100_000, milliseconds("weight"))
    };
    lines.lines().map(sample).collect()
}

fn errors(shell: &Shell, query: &str, status: i32) -> String {
    let (found, output, errors) = shell.try_run(&format!("runwind report {query}"));
    assert!(found == status && (status == 0 || output.is_empty()), "{query}: {found}: {errors}");
    errors
}

#[test]
fn each_criterion_keeps_its_samples() {
    let shell = server();
    for (query, lines) in [
        ("", &[0, 1, 2, 3, 4, 5][..]),
        ("--pid 20", &[5]),
        ("--tid 10,20", &[0, 1, 2, 3, 5]),
        ("--comm pool --comm script", &[4, 5]),
        ("--event wall", &[0, 1, 2, 3, 4, 5]),
        ("--state on-cpu", &[0, 2, 3, 5]),
        ("--focus '^(parse|query)$'", &[0, 1]),
        ("--focus clear_page", &[3]),
        ("--focus '^save$'", &[5]),
        (r"--focus 'save \(store'", &[5]),
        ("--ignore idle --ignore malloc", &[1, 2]),
        ("--pid 10 --focus malloc --ignore fault", &[0]),
        ("--pid 20 --state off-cpu", &[]),
    ] {
        let expected = String::from_iter(lines.iter().map(|&line| ALL_FOLDED[line]));
        assert_eq!(folded(&shell, query), expected, "{query}");
    }
}

#[test]
fn a_time_keeps_only_its_part_of_a_wait() {
    let shell = server();
    for (range, expected) in [
        ("1s..2s", &[(1000, 400), (1400, 200), (1000, 1000), (1000, 1000)][..]),
        ("..100ms", &[(0, 100), (0, 100), (0, 100)]),
        ("@103..", &[(3000, 1000), (3000, 1000), (3000, 400)]),
    ] {
        assert_eq!(samples(&shell, &format!("--time {range}")), expected, "{range}");
    }
}

#[test]
fn probes_are_selected_by_their_specs() {
    let shell = Shell::new();
    let specs = ["libc:malloc:entry", "libc:free:entry", "libc:free:entry"].map(String::from);
    let hits = "app 1 1 0 1 0 c:malloc \n app 1 1 1 1 1 c:free \n app 1 1 2 1 2 main;c:free";
    plant(&shell, "runwind.data", Description::of_probes(specs.into()), 3, hits);
    assert_eq!(folded(&shell, "-e libc:malloc:entry"), "app;[probe: libc:malloc:entry];malloc 1\n");
    assert_eq!(folded(&shell, "-e libc:free:entry").lines().count(), 2);
    assert!(folded(&shell, "-e 'libc:free:entry #2'").ends_with("#2];main;free 1\n"));
    assert!(errors(&shell, "-e malloc", 1).ends_with("the nearest is 'libc:malloc:entry'\n"));
}

#[test]
fn a_query_sees_the_functions_that_the_output_shows() {
    let shell = server();
    assert_eq!(
        folded(&shell, "--inline --focus peek"),
        "app;main;serve;parse;peek_[i];byte_[i];malloc 100000000\n"
    );
    assert!(errors(&shell, "--format folded --focus peek", 1).ends_with("only with --inline\n"));
    assert!(errors(&shell, "--focus peek", 0).starts_with("1 sample,"));
    assert!(errors(&shell, "--no-inline --callers peek", 1).ends_with("only with --inline\n"));
    assert!(errors(&shell, "--focus eval", 1).ends_with("only with --native\n"));
    assert!(errors(&shell, "--focus eval --native", 0).starts_with("1 sample,"));
    assert_eq!(samples(&shell, "--focus 'eval|peek'"), [(0, 100), (3000, 400)]);
}

#[test]
fn a_query_sees_names_that_come_late_and_works_on_old_recordings_in_a_pipe() {
    let data = concat!(env!("CARGO_MANIFEST_DIR"), "/../profile/tests/data");
    let piped = |file: &str, query: &str| {
        Shell::new().run(&format!("cat {data}/{file} | runwind report - --format folded {query}"))
    };
    assert_eq!(piped("version-1.data", "--focus work"), "prog;main;work 1\n");
    assert!(piped("version-1.data", "--focus incomplete").starts_with(r"\xff;[incomplete"));
    let late = piped("version-2.data", "--inline --callers get");
    assert!(late.contains("prog;main;get_[i] 1\n"), "{late}");
}

#[test]
fn callers_end_each_stack_at_the_function() {
    let shell = server();
    for (function, expected) in [
        ("render", "app;main;serve;render 500000000\n"),
        ("'fault_[k]'", "app;main;serve;render;malloc;fault_[k] 300000000\n"),
        ("'peek (inlined)'", "app;main;serve;parse;peek_[i] 100000000\n"),
        ("parse", "app;main;serve;parse 100000000\n"),
        ("'save (store.py)'", "script;save (store.py) 400000000\n"),
    ] {
        assert_eq!(folded(&shell, &format!("--inline --callers {function}")), expected);
    }
}

#[test]
fn the_report_of_callers_runs_outwards() {
    let report = server().run("runwind report --callers malloc --no-inline --functions 4");
    let expected = "\
query: --callers 'malloc'

direct   total  object  caller
 50.0%   50.0%  Python  save (store.py)
 37.5%   37.5%  app     render
 12.5%   12.5%  app     parse
  0.0%   50.0%  app     main

         total  callers with at least 1% of the time

        100.0%  malloc
         50.0%  |- save (store.py)
         50.0%  |  script
         37.5%  |- render
         37.5%  |  serve
         37.5%  |  main
         37.5%  |  app
         12.5%  `- parse
         12.5%     serve
         12.5%     main
         12.5%     app
";
    assert_eq!(report, expected);
}

#[test]
fn sorting_by_total_puts_callers_first() {
    let shell = server();
    let table = |sort| squeezed(&shell.run(&format!("runwind report --tid 10 --sort {sort}")));
    assert!(table("self").contains("function\n62.5% 62.5% [kernel] schedule\n18.7% 18.7%"));
    assert!(table("total").contains("function\n0.0% 100.0% app main\n0.0% 100.0% app serve\n"));
    let heaviest_first = [4, 1, 5, 3, 2, 0].map(|line| ALL_FOLDED[line]).concat();
    assert_eq!(folded(&shell, "--sort total"), heaviest_first);
    assert!(errors(&shell, "--sort total -o a.svg", 0).contains("--sort changes nothing"));
}

#[test]
fn grouping_by_thread_keeps_namesakes_apart() {
    let shell = server();
    let report = squeezed(&shell.run("runwind report --group thread --functions 3"));
    let threads =
        "total thread\n40.0% pool (11)\n40.0% pool (12)\n16.0% app (10)\n4.0% ... and 1 more\n";
    assert!(report.contains(threads), "{report}");
    assert_eq!(
        folded(&shell, "--group thread --comm pool"),
        [11, 12].map(|tid| format!("pool ({tid});start;idle;schedule_[k] 4000000000\n")).concat()
    );
}

#[test]
fn a_thread_that_is_renamed_is_one_group() {
    let shell = Shell::new();
    let samples = "app 1 2 0 1 on start \n pool 1 2 9 1 on start \n app 1 2 1 1 on start";
    plant(&shell, "runwind.data", described("cpu-clock", Quantity::CpuTime, 10), 10, samples);
    assert_eq!(folded(&shell, "--group thread"), "pool (2);start 3\n");
}

#[test]
fn grouping_by_object_merges_its_functions() {
    let shell = server();
    let report = squeezed(&shell.run("runwind report --group object --state on-cpu"));
    let objects = "self total object\n50.0% 80.0% libc.so.6\n30.0% 30.0% [kernel]\n\
                   20.0% 60.0% app\n0.0% 40.0% Python\n";
    assert!(report.contains(objects), "{report}");
    assert_eq!(
        folded(&shell, "--group object --focus 'fault|save'"),
        "app;app;libc.so.6;[kernel]_[k] 300000000\nscript;Python;libc.so.6 400000000\n"
    );
}

#[test]
fn every_format_has_the_selection_and_nothing_else() {
    let shell = server();
    for (format, _) in Format::ALL {
        let written = |query: &str| {
            let report = format!("runwind report --format {format} -o out {query}");
            shell.run(&format!("{report}; gzip -dcf out | tr -cd ' -~'"))
        };
        let (whole, part) = (written(""), written("--tid 10 --callers render --group thread"));
        for name in ["idle", "pool", "store.py", "malloc", "clear_page"] {
            assert!(whole.contains(name) && !part.contains(name), "{format}, {name}: {part}");
        }
        assert!(part.contains("serve") && part.contains("app (10)"), "{format}: {part}");
        let objects = written("--group object");
        assert!(objects.contains("libc.so.6") && !objects.contains("serve"), "{format}: {objects}");
    }
}

#[test]
fn a_selected_recording_gives_the_same_answers_and_says_what_it_is() {
    let shell = server();
    let query = "--time 1s..3.5s --ignore idle";
    shell.run(&format!("runwind report {query} -o part.data"));
    let listing =
        |arguments: &str| shell.run(&format!("runwind report --format jsonl {arguments}"));
    assert_eq!(listing("part.data"), listing(query));
    assert_eq!(listing("part.data --time 2s.."), listing("--pid 20"));
    let note = "query: --time 1s..3.5s --ignore 'idle'";
    let summary = errors(&shell, "part.data", 0);
    assert!(summary.contains(&format!("\n  2.500 s recorded\n  {note}\n")), "{summary}");
    assert!(errors(&shell, "part.data -p 20", 0).contains(&format!("{note}, then --pid 20\n")));
    assert!(shell.run("runwind report part.data --format svg").contains("query: --time 1s..3.5s"));
    assert!(shell
        .run("runwind report part.data --format pprof | gzip -d | tr -cd ' -~'")
        .contains(note));
}

#[test]
fn the_summary_is_of_the_selection_and_accounts_for_the_rest() {
    let expected = "\
2 samples, 100.0% complete (2 of 2), 0 lost
  0.200 s on the CPU, 0.500 s off it
  3.100 s recorded
  query: --pid 10 --time 0.9s.. --ignore 'idle'
  2 of 7 samples selected: 7.0% of the time
  1 sample left out by --pid: 4.0% of the time
  2 samples left out by --time: 27.0% of the time
  2 samples left out by --ignore: 62.0% of the time
  0 with guessed frames, 0 handed off
";
    assert_eq!(errors(&server(), "--ignore idle --time 900ms.. --pid 10", 0), expected);
}

#[test]
fn an_unknown_name_gets_the_nearest() {
    let shell = server();
    for (query, expected) in [
        (
            "--callers mallco",
            "--callers 'mallco': no such function was sampled; the nearest is 'malloc'",
        ),
        ("--focus '^rendre$'", "the nearest is 'render'"),
        ("--comm poll", "--comm 'poll': no sampled thread has that name; the nearest is 'pool'"),
        ("--event wal", "--event 'wal': no such event was recorded; the nearest is 'wall'"),
        ("--pid 10,21", "--pid 21: no such process was sampled; the nearest is 20"),
        ("--tid 13", "--tid 13: no such thread was sampled; the nearest is 12"),
        ("--time 5s..", "--time 5s..: none of that was recorded, only 4.000 s: @100.000..@104.000"),
    ] {
        let errors = errors(&shell, &format!("{query} -o a.svg"), 1);
        assert!(
            errors.ends_with(&format!("{expected}\n")) && errors.lines().count() == 1,
            "{errors}"
        );
    }
    assert!(!shell.0.path().join("a.svg").exists());
    let warned = errors(&shell, "--ignore idel", 0);
    assert!(warned.starts_with("runwind: warning: --ignore 'idel'"), "{warned}");
    assert!(warned.contains("the nearest is 'idle'\n7 samples"), "{warned}");
}

#[test]
fn a_wrong_expression_is_pointed_at() {
    let shell = server();
    for (query, expected) in [
        (
            "--focus 'operator(int'",
            "\n  operator(int\n          ^\n  the nearest valid expression is 'operator\\(int'",
        ),
        ("--ignore '*alloc'", "\n  *alloc\n  ^\n  the nearest valid expression is '.*alloc'"),
        ("--time 1s,2s", "\n  1s,2s\n    ^\n  the nearest valid range is '1s..2s'"),
        ("--time 3..2", "\n  3..2\n     ^\n  the nearest valid range is '2..3'"),
        ("--time 1..2x", "or @512.004\n  1..2x\n     ^\n"),
        ("--state offcpu", "a similar value exists: 'off-cpu'"),
        ("--group threads", "a similar value exists: 'thread'"),
    ] {
        let errors = errors(&shell, query, 2);
        assert!(errors.contains(expected), "{errors}");
    }
}

#[test]
fn names_stay_text_in_answers_and_errors() {
    let shell = Shell::new();
    let samples = "\x1b[2J<b> 1 1 0 1 on main;\x1b[2J<b>f";
    plant(&shell, "runwind.data", described("cpu-clock", Quantity::CpuTime, 10), 1, samples);
    for query in [
        r#"--callers "$n"f --group thread"#,
        r"--callers '\x1b[2J<b>f'",
        r#"--callers "$n"g"#,
        r#"--comm "$n"x"#,
        r#"--focus "$n""#,
        r#"--comm "$n" --format svg"#,
    ] {
        let (_, output, errors) =
            shell.try_run(&format!(r"n=$(printf '\033[2J<b>'); runwind report {query}"));
        assert!(errors.contains(r"\x1b[2J<b>") && !(errors + &output).contains('\x1b'), "{query}");
        assert!(!(query.ends_with("svg") && output.contains("<b>")), "{output}");
    }
}
