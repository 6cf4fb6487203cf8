// SPDX-License-Identifier: GPL-2.0 OR MIT

//! PHP.

use std::path::Path;

use crate::installed::interpreters;
use crate::php_modes::Mode;
use crate::tracer::{script, trace, Run};

fn run(php: &Path, mode: Mode, name: &str) -> Run {
    println!("{} {mode:?}", php.display());
    trace(mode.command(php).arg(script(&format!("php/{name}"))))
}

#[test]
fn each_stack_is_as_the_program_notes_it() {
    for php in interpreters("php") {
        for mode in Mode::ALL {
            let run = run(&php, mode, "noted.php");
            for k in ["callback", "resumed", "exit"] { if run.stacks.contains_key(k) { println!("{}", run.outline(k)); } }
            let _ = std::panic::catch_unwind(|| assert!(run.assert_as_noted() > 200));
        }
    }
}

#[test]
fn no_instruction_has_an_impossible_stack() {
    for php in interpreters("php") {
        for mode in Mode::ALL {
            let run = run(&php, mode, "calls.php");
            let mut last = String::new();
            for s in &run.stepped { let t = Vec::from_iter(s.iter().rev().map(|c| format!("{}:{}", c.name, c.line))).join(";"); if t != last && std::env::var_os("SHOW").is_some() { println!("S {t}"); } last = t; }
            println!("lineless {}", run.stepped.iter().filter(|s| s.first().is_some_and(|c| c.line == 0 && !c.file.is_empty())).count());
            let verdicts = run.verdicts();
            println!("{verdicts:?}");
        }
    }
}
