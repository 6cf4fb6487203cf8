// SPDX-License-Identifier: GPL-2.0 OR MIT

//! USDT probes. The expected values are those in probes/marked.c.

use nix::sys::signal::Signal;
use serde_json::json;

use super::*;

#[test]
fn the_semaphore_is_raised_and_each_kind_of_operand_is_read() {
    for name in ["probes/marked", "probes/marked-O0"] {
        let sold = "usdt:PROG:shop:sold $arg1:string $arg2 $arg3 $arg4 $arg5 $arg6 $arg7";
        let hits = probe(&program(name), &[sold, "usdt:PROG:*:clo*"]);
        let values = |hit: &Hit| {
            Vec::from_iter((1..=7).map(|number| hit.args()[format!("$arg{number}")].clone()))
        };
        let sales = Value::from_iter(of(&hits, ":sold").into_iter().map(values));
        assert_eq!(
            sales,
            json!([["tea", -300, 2, 0, -7, 30, 20], ["teapot", 5, 3, -1, -7, 40, 20]]),
            "{name}"
        );
        hits[0].assert_chain(&format!("{MAIN};sell"));
        hits[2].assert_chain(&format!("{MAIN};close_shop"));
        assert_eq!((hits.len(), hits[2].text("function")), (3, "shop:closed"));
    }
}

#[test]
fn a_running_program_s_semaphore_is_lowered_again_even_after_a_kill() {
    let marked = program("probes/marked");
    let mut target = Running::spawn(Command::new(&marked).arg("wait"));
    assert_eq!(target.ready(), 0);
    let mut probing = Running::spawn(
        command(&marked, &["usdt:PROG:shop:sold"]).arg(format!("-p{}", target.pid())),
    );
    wait_until("the semaphore is raised", || {
        target.tell();
        // The kernel raises it once for each mapping of the probe's page.
        target.ready() > 0
    });
    probing.signal(Signal::SIGKILL);
    probing.wait();
    wait_until_module_is_unused();
    target.tell();
    assert_eq!(target.ready(), 0);
}

#[test]
fn python_reports_its_collections() {
    let script = "import gc; gc.disable(); [gc.collect(n) for n in (1, 0, 1)]";
    let folder = scratch();
    let output = folder.path().join("hits.jsonl");
    let mut probing = command(Path::new(""), &["usdt:python3:python:gc__start generation=$arg1"]);
    run(probing.arg("-o").arg(&output).args(["python3", "-Sc", script])).success();
    let hits = read_hits(&output);
    let asked = Vec::from_iter(
        hits.iter().filter(|hit| hit.has("<module>") && hit.frame("<module>").file == "<string>"),
    );
    assert_eq!(Vec::from_iter(asked.iter().map(|hit| &hit.args()["generation"])), [1, 0, 1]);
    asked.iter().for_each(|hit| hit.assert_chain("_start;**"));
}

#[test]
fn list_shows_them_and_a_wrong_name_gets_the_nearest() {
    let marked = program("probes/marked");
    let listed = run(runwind("list").arg(format!("usdt:{}", marked.display()))).success().stdout;
    let [closed, sold] = Vec::from_iter(listed.lines())[..] else { panic!("{listed}") };
    assert!(
        closed.ends_with(":shop:closed")
            && sold.contains(" u64 $arg1, s16 $arg2, s64 $arg3, s8 $arg4"),
        "{listed}"
    );
    run(command(&marked, &["usdt:PROG:shop:slod"]).arg(&marked))
        .assert_error(1, &["the nearest is shop:sold"]);
    run(command(&marked, &["usdt:PROG:shop:sold $arg8"]).arg(&marked))
        .assert_error(1, &["no such field"]);
}
