// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Probes: any text or program gives a printable error, or steps that the module would accept.
//!
//! An input is the text of a probe, which is planned in a test program; or else an ELF file.

#![no_main]

use std::fs::File;
use std::io::Write;
use std::process::Command;

use runwind_client::Value as Fetched;
use runwind_core::fetch;
use runwind_probe::{Program, Spec};
use runwind_symbols::text::printable;

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../guest-tests/programs");
/// No architecture has more.
const REGISTERS: u64 = 32;

thread_local! {
    static VALUES: Program = {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let mut gcc = Command::new("gcc");
        gcc.args(["-O2", "-g", "-D_GNU_SOURCE", "-I.", "probes/values.c", "-o"]).arg(&path);
        assert!(gcc.current_dir(PROGRAMS).status().unwrap().success());
        Program::open(File::open(path).unwrap()).unwrap()
    };
}

fn assert_printable(text: &str) {
    assert_eq!(printable(text.as_bytes()), text);
}

fn check_plan(program: &Program, spec: &Spec) {
    let plan = match program.plan(spec) {
        Ok(plan) => plan,
        Err(error) => return assert_printable(&error.to_string()),
    };
    plan.warnings.iter().for_each(|warning| assert_printable(warning));
    for probe in plan.probes.iter().flat_map(|it| it.substitute.as_deref().into_iter().chain([it]))
    {
        assert_printable(&probe.function);
        assert_eq!(fetch::validate(&probe.steps, REGISTERS, false), Ok(()), "{probe:?}");
        let mut values =
            vec![Fetched::Whole(b"\x1b\n\"\xff\x80\0\\\xc2"); fetch::value_count(&probe.steps)];
        for argument in &probe.arguments {
            let mut take = std::iter::from_fn(|| Some(values.pop().expect("it has a value")));
            let value = argument.value(&mut take);
            assert_printable(&value.to_string());
        }
        assert!(values.is_empty(), "{probe:?}");
    }
}

fn check_text(text: &str) {
    let spec = match text.parse::<Spec>() {
        Ok(spec) => spec,
        Err(error) => {
            assert!(error.column() <= text.chars().count() + 1);
            let shown = error.to_string();
            assert_eq!(shown.split('\n').inspect(|line| assert_printable(line)).count(), 3);
            return;
        }
    };
    assert_eq!(format!(" {text}\t").parse().as_ref(), Ok(&spec), "blanks around it mean nothing");
    let bare = Spec { arguments: Vec::new(), condition: None, ..spec.clone() };
    assert!(text.contains(&spec.name) && spec.name.contains(&spec.function));
    VALUES.with(|program| match program.plan(&bare) {
        Ok(_) => check_plan(program, &spec),
        Err(_) => check_plan(program, &Spec { function: "submit".into(), ..spec }),
    });
}

fn check_program(bytes: &[u8]) {
    let mut file =
        File::from(rustix::fs::memfd_create("", rustix::fs::MemfdFlags::empty()).unwrap());
    file.write_all(bytes).unwrap();
    let Ok(program) = Program::open(file) else { return };
    for function in program.select("*").unwrap_or_default().functions.iter().take(8) {
        let _ = program.sites(function);
    }
    for text in [
        "x:*:entry $params",
        "x:*:return $retval",
        "x:submit:+? $vars",
        "x:submit:entry if job->level > 1 && job->name:string != \"a\"",
        "usdt:x:*:* $params",
        "x:submit:entry job->next->name:string job->level job->bytes[1][0] v.a[2] @last.id",
    ] {
        check_plan(&program, &text.parse().unwrap());
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match bytes {
        [0x7f, b'E', b'L', b'F', ..] => check_program(bytes),
        _ => check_text(&String::from_utf8_lossy(bytes)),
    }
});
