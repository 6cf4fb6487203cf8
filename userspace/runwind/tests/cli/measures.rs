// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reports of waits with their reasons, of timed calls, and of several events.

use runwind_profile::{Description, Quantity};
use serde_json::{json, Value};

use crate::planted::{described, plant, squeezed};
use crate::sframe::Shell;

fn planted(description: Description, samples: &str) -> Shell {
    let (shell, start) = (Shell::new(), described("", Quantity::Samples, 1).start);
    plant(&shell, "runwind.data", Description { start, ..description }, 1000, samples);
    shell
}

#[test]
fn a_wait_is_divided_among_its_states_and_only_the_sleep_has_the_waker() {
    let waits = "
        app 10 10   0 100 off main;take;k:futex asleep 70 feeder start;give;k:wake
        app 10 10 200  50 off main;load;k:folio io 50
        app 10 10 300   8 off main;work asleep 0";
    let shell = planted(described("off-cpu", Quantity::OffCpuTime, 1), waits);
    let expected = "\
app;main;load;folio_[k];[in I/O] 50000000
app;main;take;futex_[k];[asleep];wake_[k];give;start;[woken by feeder] 70000000
app;main;take;futex_[k];[runnable] 30000000
app;main;work;[runnable] 8000000
";
    assert_eq!(shell.run("runwind report --format folded"), expected);
    let summary = shell.run("runwind report 2>&1");
    assert!(summary.contains("0.070 s asleep, 0.050 s in I/O, 0.038 s runnable"), "{summary}");

    let first = |query| -> Value {
        let lines = shell.run(&format!("runwind report --format jsonl {query}"));
        serde_json::from_str(lines.lines().next().unwrap()).unwrap()
    };
    let (whole, late) = (first(""), first("--state runnable"));
    assert_eq!(whole["states"], json!({"asleep": 70_000_000, "runnable": 30_000_000}));
    assert_eq!(whole["waker"]["frames"][1]["function"], "give");
    assert_eq!((&late["weight"], &late["waker"]), (&json!(30_000_000), &Value::Null));
    assert_eq!(
        first("--time 60ms..80ms")["states"],
        json!({"asleep": 10_000_000, "runnable": 10_000_000})
    );
}

#[test]
fn timed_calls_have_percentiles_and_the_slowest_stack_comes_first() {
    let calls =
        "app 10 10 0 2 0 main;quick;f\n".repeat(98) + &"app 10 10 0 900 0 main;slow;f\n".repeat(2);
    let shell = planted(Description::of_latency(vec!["app:f:entry".into()]), &calls);
    let report = squeezed(&shell.run("runwind report"));
    assert!(report.contains("100 calls, 2.00 s in all"), "{report}");
    let percentile = |name: &str| -> f64 {
        let (_, rest) = report.split_once(name).expect(&report);
        rest.split_once(" ms").unwrap().0.parse().unwrap()
    };
    assert!((2.0..=2.02).contains(&percentile("p90 ")) && percentile("p99 ") == 900.0, "{report}");
    let (_, slowest) = report.split_once("the slowest calls").unwrap();
    assert!(slowest.find("\nslow").unwrap() < slowest.find("\nquick").unwrap(), "{report}");
}

#[test]
fn the_weights_of_different_events_are_never_added() {
    let shell = planted(
        Description::of_heap(1),
        "app 10 10 0 100 0 main;leak\napp 10 10 0 100 1 main;leak\napp 10 10 0 300 1 main;churn",
    );
    let expected = "\
app;[event: allocated];main;churn 300
app;[event: allocated];main;leak 100
app;[event: live];main;leak 100
";
    assert_eq!(shell.run("runwind report --format folded"), expected);
    let report = squeezed(&shell.run("runwind report"));
    assert!(
        report.contains("100.0% 100.0% app leak\n") && report.contains("25.0% 25.0% app leak\n"),
        "{report}"
    );
    let has_churn =
        |query| shell.run(&format!("runwind report --format svg {query}")).contains("churn");
    assert_eq!(["", "--event allocated"].map(has_churn), [false, true]);
    let refusal = shell.run("! runwind diff runwind.data runwind.data 2>&1");
    assert!(refusal.contains("--event"), "{refusal}");
}
