// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The arguments of probes in programs. The expected values are those in probes/values.c.

use serde_json::json;

use super::*;

fn assert_values(name: &str) -> Vec<Hit> {
    let (first, second) = (by_arch("%di", "%x0", "%r2"), by_arch("%rsi", "%x1", "%r3"));
    let submit = format!(
        "PROG:submit:entry delta small byte=delta:u8 wide=delta:x64 text:string v.a[2] i job->id job->name:string \
         job->tag job->urgent job->level job->wide job->bytes[1][0] job->weight job->v.a[3] job->next->name:string \
         job->next->next->id counter @counter:x32 last.id @last.name:string nibble=@counter:b4@8/32 \
         raw=+0({first}):s64 name=+0(+u8({first})):string register={second}:s32 $arg9:s64"
    );
    let specs = [
        &submit,
        "PROG:submit:+0 $params",
        "PROG:submit:return $retval $vars",
        "PROG:follow:return $retval->id $retval->name:string",
        "PROG:texts:entry untouched:string endless:string bad:string odd:ustring",
    ];
    let hits = probe(&program(name), &specs);
    assert_eq!(hits.len(), specs.len());
    let args = |name| of(&hits, name)[0].args();
    let expected = json!({
        "delta": -5, "small": 200, "byte": 251, "wide": "0xfffffffffffffffb", "text": "text", "v.a[2]": -30, "i": -9,
        "job->id": -7, "job->name": "first", "job->tag": "full", "job->urgent": 1, "job->level": -9,
        "job->wide": 100000, "job->bytes[1][0]": 3, "job->weight": 2.5, "job->v.a[3]": 40,
        "job->next->name": "last", "job->next->next->id": { "error": "fault" },
        "counter": 0xfeed_beef_u32, "@counter": "0xfeedbeef", "last.id": 99, "@last.name": "last", "nibble": 0xe,
        "raw": -7, "name": "first", "register": -5, "$arg9": -9,
    });
    assert_eq!(*args("submit:entry"), expected);

    let parameters = args("submit:+0");
    assert_eq!(
        ["delta", "small", "f", "g", "h", "i"].map(|it| parameters[it].clone()),
        [-5, 200, 6, 7, 8, -9]
    );
    assert_eq!(parameters.as_object().unwrap().len(), 9);
    assert_eq!(args("submit:return")["$retval"], -15);
    assert_eq!(*args("follow:return"), json!({ "$retval->id": 99, "$retval->name": "last" }));

    let texts = args("texts:entry");
    assert!(texts["untouched"].as_str().unwrap().starts_with("ELF"));
    assert_eq!(texts["endless"], json!({ "truncated": "x".repeat(1024) }));
    assert_eq!(
        (&texts["bad"], &texts["odd"]),
        (&json!({ "error": "fault" }), &json!("a\"\n\x1b[2J\u{fffd}"))
    );
    hits
}

#[test]
fn optimised() {
    let hits = assert_values("probes/values");
    // What the compiler has not kept is never shown as something else.
    for (name, value) in [("local", -15), ("delta", -5), ("small", 200)] {
        let shown = &of(&hits, "submit:return")[0].args()[name];
        assert!(*shown == value || shown["error"] == "unavailable", "{name}: {shown}");
    }
}

#[test]
fn unoptimised() {
    for name in ["probes/values-O0", "probes/values-clang"] {
        let hits = assert_values(name);
        let variables = of(&hits, "submit:return")[0].args();
        assert_eq!(["local", "delta", "small"].map(|it| variables[it].clone()), [-15, -5, 200]);
    }
}

#[test]
fn stripped_with_a_debug_file_and_a_shared_one() {
    assert_values("probes/values-split");
}

#[test]
fn a_variable_is_right_or_unavailable_at_every_instruction() {
    for name in ["probes/values", "probes/values-O0"] {
        let hits = probe(&program(name), &["PROG:submit:+* delta job->id"]);
        let known = hits.iter().filter(|hit| hit.args()["delta"] == -5).count();
        assert!(known >= 2 && hits[0].args()["job->id"] == -7, "{name}");
        for hit in &hits {
            for (shown, value) in [(&hit.args()["delta"], -5), (&hit.args()["job->id"], -7)] {
                assert!(
                    *shown == value || shown["error"] == "unavailable",
                    "{name}{}: {shown}",
                    hit.text("offset")
                );
            }
        }
    }
}

#[test]
fn a_recording_keeps_the_spec_and_the_arguments() {
    let (values, folder) = (program("probes/values"), scratch());
    let recording = folder.path().join("hits.data");
    let specs =
        ["PROG:submit:entry delta text:string job->next->next->id", "PROG:submit:return $retval"];
    let live = run(command(&values, &specs).arg("-o").arg(&recording).arg(&values)).success();
    let output = folder.path().join("hits.jsonl");
    let report = run(runwind("report").arg(&recording).arg("-o").arg(&output)).success();
    assert!(
        report.stderr.starts_with("2 hits, ") && live.stderr.ends_with(&report.stderr),
        "{live:?} {report:?}"
    );

    let hits = read_hits(&output);
    let (entry, exit) = (of(&hits, "submit:entry")[0], of(&hits, "submit:return")[0]);
    let expected =
        json!({ "delta": -5, "text": "text", "job->next->next->id": { "error": "fault" } });
    assert_eq!((entry.args(), exit.args()), (&expected, &json!({ "$retval": -15 })));
    assert_eq!(
        ["function", "site", "offset"].map(|member| entry.text(member)),
        ["submit", "entry", "+0x0"]
    );
}

#[test]
fn text_is_the_default_and_stays_text() {
    let values = program("probes/values");
    let finished =
        run(command(&values, &["PROG:texts:entry bad:string odd:string"]).arg(&values)).success();
    let lines: Vec<_> = finished.stdout.lines().collect();
    assert!(
        lines[0].ends_with(r#":texts:entry bad=(fault) odd="a\"\x0a\x1b[2J\xff""#),
        "{finished:?}"
    );
    assert!(lines[1].starts_with("    texts+0x0  values  values.c:"), "{finished:?}");
    assert!(lines[2].starts_with("    main+0x"), "{finished:?}");
    assert!(finished.stderr.starts_with("1 hit, 100.0% complete"), "{finished:?}");
}
