// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The programs of `programs/cases`. In each `expect`, line 1 selects samples and line 2 is what
//! they must match.

use std::process::Command;

use fancy_regex::Regex;

use crate::support::*;

const LEAST_SAMPLES: u64 = 30;
/// The cases work by the clock, so a guest that was held up gets few samples from one run.
const MOST_RUNS: usize = 20;

fn judge(built: &str, expect: &str) {
    let mut patterns = expect.lines().map(|line| Regex::new(line).unwrap());
    let (select, must) = (patterns.next().unwrap(), patterns.next().unwrap());
    let (mut selected, mut wrong) = (0, Vec::new());
    for _ in 0..MOST_RUNS {
        let folder = scratch();
        run(Command::new("cp").arg("-r").arg(program(built)).arg(folder.path())).success();
        run(runwind("record -o out.folded -- ./prog").current_dir(&folder)).success();
        for (stack, count) in read_folded(&folder.path().join("out.folded")) {
            if select.is_match(&stack).unwrap() {
                selected += count;
                // An interrupt can put kernel frames on top of any function.
                let user = Vec::from_iter(stack.split(';').filter(|it| !it.ends_with("_[k]")));
                if !must.is_match(&stack).unwrap() && !must.is_match(&user.join(";")).unwrap() {
                    wrong.push((count, stack));
                }
            }
        }
        if selected >= LEAST_SAMPLES {
            let mismatches: u64 = wrong.iter().map(|(count, _)| count).sum();
            assert!(mismatches * 1000 <= selected, "{mismatches} of {selected}: {wrong:#?}");
            return;
        }
    }
    panic!("only {selected} samples were selected");
}

macro_rules! cases {
    ($folder:literal: $($case:ident)*) => {$(
        #[test]
        fn $case() {
            let expect = include_str!(concat!("../../programs/cases/", stringify!($case), "/expect"));
            crate::stack_cases::judge(concat!($folder, "/", stringify!($case), "/."), expect);
        }
    )*};
}

cases! {
    "cases": asm_cfa_expr asm_no_cfi big_frames deep_recursion dlopen_reuse drap fork_exec
    long_function noreturn plain plt_qsort signal static_nopie threads unlinked vdso
}
#[cfg(target_arch = "x86_64")]
cases!("cases": i386 jitdump ocaml_fibres python_trampolines);

mod statically_linked {
    cases!("static-cases": big_frames deep_recursion fork_exec plain plt_qsort signal threads vdso);
}
