// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Functions and variables of stripped programs, from debug files. The truth is what the same
//! program gives before it is stripped.

use runwind_probe::Program;

use crate::support::{build, build_in_folder};

/// `hidden` sees only a declaration of the struct.
const COMPILE: &str = r"
echo 'struct job { char first; long id; const char *name; struct job *next; };
      struct job last = { .id = 9 };' >job.c
echo '#include <stdio.h>
      struct job;
      static __attribute__((noipa)) int hidden(struct job *job, FILE *file) { return !job + !file; }
      int main(void) { return hidden(0, stdin); }' >main.c
gcc -O2 -g main.c job.c -o out";
const SHARE: &str = "cp out twin; dwz -m shared out twin";
const SPLIT: &str =
    "objcopy --only-keep-debug out out.debug; objcopy --strip-all --add-gnu-debuglink=out.debug out";
const SPEC: &str = "out:hidden:entry job->next->name:string file->_fileno last.id";
/// Overwrites the header of the compressed `.debug_info`.
const DAMAGE_COMPRESSION: &str = r"objcopy --compress-debug-sections out
    at=$(objdump -h out | sed -n 's/.* \.debug_info .* \([0-9a-f]*\)  2\*\*.*/\1/p')
    echo bad | dd of=out bs=1 seek=$((0x$at)) conv=notrunc";

fn after(steps: &[&str]) -> Program {
    build(&format!("{COMPILE}\n{}", steps.join("\n"))).0
}

fn plan(program: &Program, spec: &str) -> Result<String, String> {
    let plan = program.plan(&spec.parse().unwrap());
    plan.map(|plan| format!("{:?} {:?}", plan.probes, plan.warnings))
        .map_err(|error| error.to_string())
}

#[test]
fn a_debug_file_gives_the_probes_of_the_whole_program() {
    let whole = plan(&after(&[]), SPEC).unwrap();
    for steps in [&[SPLIT][..], &[SHARE], &[SHARE, SPLIT]] {
        let program = after(steps);
        assert_eq!(plan(&program, SPEC).unwrap(), whole, "{steps:?}");
        assert_eq!(program.warnings(), [""; 0]);
    }
}

#[test]
fn mini_debug_info_gives_functions() {
    let mini = "objcopy -S -K hidden out.debug mini; xz mini; rm out.debug
        objcopy --add-section .gnu_debugdata=mini.xz out";
    let spec = "out:hidden:return";
    assert_eq!(plan(&after(&[SPLIT, mini]), spec).unwrap(), plan(&after(&[]), spec).unwrap());
}

#[test]
fn what_is_missing_or_from_another_build_is_named() {
    let other = after(&[SPLIT, "gcc -O1 -g main.c job.c -o out.debug"]);
    assert!(plan(&other, SPEC).unwrap_err().contains("unless its debug file is installed"));
    assert!(other.warnings()[0].ends_with("out.debug is from another build"));

    let partial = after(&[SHARE, SPLIT, "rm shared"]);
    assert!(plan(&partial, SPEC).is_err());
    assert_eq!(partial.warnings(), ["part of its DWARF is in shared, which was not found"]);
}

#[test]
fn a_struct_of_another_program_in_the_shared_file_is_not_taken() {
    let without_the_struct = "cp out one; cp out two; gcc -O2 -g main.c -o out";
    let spec = "out:hidden:entry job->id";
    let refusal = plan(&after(&[without_the_struct]), spec).unwrap_err();
    let shared = after(&[without_the_struct, "dwz -m shared out one two"]);
    assert_eq!(plan(&shared, spec), Err(refusal));
    assert!(plan(&shared, "out:hidden:entry file->_fileno").is_ok());
}

#[test]
fn split_dwarf_gives_the_probes_of_the_whole_program() {
    for version in [4, 5] {
        let compile = |flags| format!("gcc -O2 -gdwarf-{version} {flags} main.c job.c -o out");
        // The files of the units are opened only for a plan, so their folder must stay.
        let (_folder, split, _) =
            build_in_folder(&format!("{COMPILE}\n{}", compile("-gsplit-dwarf")));
        assert_eq!(plan(&split, SPEC).unwrap(), plan(&after(&[&compile("")]), SPEC).unwrap());
    }
}

#[test]
fn the_cause_of_unusable_dwarf_is_told_once() {
    for (damage, problem) in [
        ("echo bad >junk; objcopy --update-section .debug_info=junk out", "its DWARF is malformed"),
        (DAMAGE_COMPRESSION, "cannot read its DWARF"),
    ] {
        let error = after(&[damage]).plan(&SPEC.parse().unwrap()).unwrap_err();
        let told = error.to_string();
        assert!(told.starts_with(&format!("{problem}: ")), "{told}");
        // runwind prints each source after the message.
        assert!(std::error::Error::source(&error).is_none(), "{told}");
    }
}
