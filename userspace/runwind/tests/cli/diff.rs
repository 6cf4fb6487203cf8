// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `runwind diff`.

use runwind_profile::{Description, Quantity};

use crate::planted::{described, plant, squeezed};
use crate::sframe::Shell;

/// One second, with 10 ms for each weight.
const BEFORE: &str = "
    old 10 10 0 10 on main;parse;c:malloc
    old 10 10 1 20 on main;render
    old 10 10 2  5 on main;cache
    log 10 11 3 10 on start;flush;k:write";

/// Three seconds, with 5 ms for each weight. For each second, `parse` allocates for 200 ms more,
/// `cache` has gone, and `compress` takes 20 ms.
const AFTER: &str = "
    new 20 20 0 180 on main;parse;c:malloc
    new 20 20 1 120 on main;render
    new 20 20 2  12 on main;compress
    log 20 21 3  60 on start;flush;k:write";

fn cpu_clock(frequency: u32) -> Description {
    described("cpu-clock", Quantity::CpuTime, frequency)
}

fn two_runs() -> Shell {
    let shell = Shell::new();
    plant(&shell, "a.data", cpu_clock(100), 1000, BEFORE);
    plant(&shell, "b.data", cpu_clock(200), 3000, AFTER);
    shell
}

fn table(shell: &Shell, options: &str) -> String {
    squeezed(&shell.run(&format!("runwind diff a.data b.data {options}")))
}

fn assert_refused(shell: &Shell, arguments: &str, cause: &str) {
    let (status, output, errors) = shell.try_run(&format!("runwind diff {arguments}"));
    assert!(status == 1 && output.is_empty() && errors.contains(cause), "{arguments}: {errors}");
}

#[test]
fn the_table_makes_up_for_duration_rate_and_the_name_of_the_program() {
    let expected = "\
before: a.data, 1.000 s recorded
after: b.data, 3.000 s recorded
a.data is scaled by 3.000, to the duration of b.data

             self, in ms            total, in ms
  before   after  change  before   after  change  function
  1350.0  1860.0  +510.0  1350.0  1860.0  +510.0  [all]
   300.0   900.0  +600.0   300.0   900.0  +600.0  malloc
   150.0     0.0  -150.0   150.0     0.0  -150.0  cache
     0.0    60.0   +60.0     0.0    60.0   +60.0  compress
     0.0     0.0     0.0   300.0   900.0  +600.0  parse
";
    let (status, output, errors) = two_runs().try_run("runwind diff a.data b.data --functions 4");
    assert_eq!((status, &*output), (0, expected));
    assert!(errors.starts_with("a.data: 4 samples") && errors.contains("\nb.data: 4 samples"));
}

#[test]
fn other_scales_compare_shares_or_whole_runs() {
    let shell = two_runs();
    let whole_runs = table(&shell, "--scale none");
    assert!(whole_runs.contains("200.0 600.0 +400.0 render\n"), "{whole_runs}");
    let shares = table(&shell, "--scale total");
    assert!(shares.contains("1860.0 1860.0 0.0 [all]\n"), "{shares}");
    assert!(shares.contains("826.7 600.0 -226.7 render\n"), "{shares}");
}

#[test]
fn a_query_applies_to_both_sides() {
    let shell = two_runs();
    for (query, rows) in [
        ("--focus compress", "0.0 60.0 +60.0 [all]\n"),
        ("--pid 10,20 --comm log", "300.0 300.0 0.0 [all]\n"),
        ("--ignore malloc", "1050.0 960.0 -90.0 [all]\n"),
        ("--time ..1ms", "100.0 900.0 +800.0 [all]\n"),
        (
            "--sort total",
            "malloc\n0.0 0.0 0.0 300.0 900.0 +600.0 parse\n0.0 0.0 0.0 1050.0 1560.0 +510.0 main\n",
        ),
        ("--callers malloc", "[all]\n300.0 900.0 +600.0 300.0 900.0 +600.0 parse\n"),
        ("--group object", "[all]\n300.0 900.0 +600.0 300.0 900.0 +600.0 libc.so.6\n"),
        ("--group thread", "1050.0 0.0 -1050.0 old\n300.0 300.0 0.0 300.0 300.0 0.0 log\n"),
    ] {
        let table = table(&shell, query);
        assert!(table.contains(rows), "{query}: {table}");
    }
    assert_refused(&shell, "a.data b.data --callers cahce", "the nearest is 'cache'");
}

#[test]
fn folded_stacks_have_both_weights() {
    let expected = "\
[all threads];main;cache 30 0
[all threads];main;compress 0 12
[all threads];main;parse;malloc 60 180
[all threads];main;render 120 120
[all threads];start;flush;write_[k] 60 60
";
    assert_eq!(two_runs().run("runwind diff a.data b.data --format folded"), expected);
}

#[test]
fn small_stacks_keep_their_sum_when_they_are_scaled_down() {
    let shell = two_runs();
    let many = String::from_iter((0..30).map(|number| format!("a 1 1 0 1 on main;f{number}\n")));
    plant(&shell, "long.data", cpu_clock(100), 10_000, &many);
    let lines = shell.run("runwind diff long.data a.data --format folded");
    let before = lines.lines().map(|line| line.rsplit(' ').nth(1).unwrap().parse::<u64>().unwrap());
    assert_eq!(before.sum::<u64>(), 3);
}

/// The red and the blue of the box whose title starts with `title`.
fn colour(graph: &str, title: &str) -> (u8, u8) {
    let (_, rest) = graph.split_once(&format!("<title>{title}")).expect(title);
    let (_, rest) = rest.split_once("rgb(").unwrap();
    let parts = Vec::from_iter(rest.split([',', ')']).take(3).map(|part| part.parse().unwrap()));
    (parts[0], parts[2])
}

#[test]
fn the_flame_graph_is_red_where_it_grew_and_blue_where_it_shrank() {
    let shell = two_runs();
    assert!(table(&shell, "-o grew.svg").contains("+600.0 malloc\n"));
    assert_eq!(shell.run("stat -c %a grew.svg"), "600\n");
    let grew = shell.run("cat grew.svg");
    assert!(grew.contains("a.data is scaled by 3.000") && !grew.contains("<title>cache"));
    assert!(matches!(colour(&grew, "malloc (180 samples, 48.39%; +32.26%)"), (255, ..200)));
    assert_eq!(colour(&grew, "render (120 samples, 32.26%; 0.00%)"), (250, 250));
    let shrank = shell.run("runwind diff b.data a.data --format svg");
    assert!(matches!(colour(&shrank, "malloc (10 samples, 22.22%; -44.44%)"), (..200, 255)));
}

#[test]
fn files_of_interpreted_functions_are_shortened_alike() {
    let shell = Shell::new();
    plant(&shell, "a.data", cpu_clock(100), 1000, "py 1 1 0 1 on /v1/db/util.py:f");
    let both = "py 1 1 0 1 on /v2/db/util.py:f \n py 1 1 0 2 on /v2/web/util.py:f";
    plant(&shell, "b.data", cpu_clock(100), 1000, both);
    assert_eq!(
        shell.run("runwind diff a.data b.data --format folded"),
        "[all threads];f (db/util.py) 1 1\n[all threads];f (web/util.py) 0 2\n"
    );
}

#[test]
fn a_wait_matches_itself_when_only_one_side_ran() {
    let shell = Shell::new();
    let wall = || described("wall", Quantity::WallTime, 100);
    plant(&shell, "a.data", wall(), 1000, "a 1 1 0 5 off wait");
    plant(&shell, "b.data", wall(), 1000, "a 1 1 0 7 off wait \n a 1 1 7 1 on work");
    let lines = shell.run("runwind diff a.data b.data --format folded");
    assert!(lines.starts_with("[all threads];wait;[off CPU] 5000000 7000000\n"), "{lines}");
    assert!(table(&shell, "").contains("\n5.0 7.0 +2.0 5.0 7.0 +2.0 wait\n"));
}

#[test]
fn a_recording_of_version_1_is_compared_by_shares() {
    let shell = two_runs();
    let old = concat!(env!("CARGO_MANIFEST_DIR"), "/../profile/tests/data/version-1.data");
    assert!(shell.run(&format!("runwind diff - b.data <{old}")).contains("to the total of b.data"));
    assert_refused(&shell, &format!("{old} b.data --scale duration"), "does not say how long");
}

#[test]
fn names_the_cause_of_a_failure() {
    let shell = two_runs();
    plant(&shell, "wall.data", described("wall", Quantity::WallTime, 100), 1, "a 1 1 0 5 off f");
    assert_refused(&shell, "a.data wall.data", "compare a.data (cpu-clock) with wall.data (wall)");
    assert_refused(&shell, "a.data absent", "absent does not exist");
    assert_refused(&shell, "a.data b.data -o c.pprof", "end it in .svg or .folded");
    assert_refused(&shell, "a.data b.data -o b.data --format svg", "is the recording being read");
}

#[test]
fn names_stay_text() {
    let shell = two_runs();
    plant(&shell, "<b>\x1b", cpu_clock(100), 1000, "<b>\x1b 1 1 0 9 on main;<b>\x1b");
    for (options, shown) in
        [("", r"<b>\x1b"), ("--group thread", r"<b>\x1b"), ("--format svg", r"&lt;b&gt;\x1b")]
    {
        let output = shell.run(&format!("runwind diff a.data \\<* {options} 2>/dev/null"));
        assert!(output.matches(shown).count() >= 2 && !output.contains('\x1b'), "{output}");
        assert!(shown.starts_with('<') || !output.contains("<b>"));
    }
}
