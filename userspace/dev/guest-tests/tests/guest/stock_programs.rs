// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Debian's own programs, which have neither frame pointers nor `.sframe`.

use std::fs;
use std::path::Path;

use crate::support::*;

/// With fewer, 99.9% could not be told from 100%.
const LEAST_SAMPLES: u64 = 2000;
/// With AVX-512, OpenSSL does RSA in other functions.
#[cfg(target_arch = "x86_64")]
const WITHOUT_AVX512: &str = "~0:~0xc0230000";

/// Records `script` until there are enough samples, prints the figures, and returns the stacks.
fn assert_nearly_all_complete(folder: &Path, script: &str) -> Vec<String> {
    let (mut with_user_stack, mut incomplete, mut stacks) = (0, Vec::new(), Vec::new());
    while with_user_stack < LEAST_SAMPLES {
        let mut record = runwind("record --native -o out.folded -- sh -ec");
        print!("{}", run(record.arg(script).current_dir(folder)).success().stderr);
        let before = with_user_stack;
        for (stack, count) in read_folded(&folder.join("out.folded")) {
            let root = stack.split(';').nth(1).unwrap();
            if root.ends_with("_[k]") || root == "[no frames]" {
                continue;
            }
            with_user_stack += count;
            if root.starts_with("[incomplete: ") {
                incomplete.push((count, stack));
            } else {
                assert!(is_entry_point(&stack, root), "a complete stack has a wrong root: {stack}");
                stacks.push(stack);
            }
        }
        assert!(with_user_stack > before, "nothing was sampled");
    }
    let missed: u64 = incomplete.iter().map(|(count, _)| count).sum();
    assert!(missed * 1000 <= with_user_stack, "{missed} of {with_user_stack}: {incomplete:#?}");
    stacks
}

/// These programs have one thread, which starts in the program or in the dynamic linker. Only
/// g++ uses posix_spawn, whose child starts in libc.
fn is_entry_point(stack: &str, root: &str) -> bool {
    let spawned = stack.starts_with("g++;[libc.so.6+");
    root == "_start" || spawned || (root.starts_with('[') && !root.starts_with("[lib"))
}

/// The parser recurses in C, and printing the tree recurses through `str.join` and generators.
#[test]
fn python_recursing_through_c() {
    let folder = scratch();
    let nested = format!("{}0{}\n", "[1, ".repeat(40), "]".repeat(40));
    fs::write(folder.path().join("input"), nested.repeat(80)).unwrap();
    let stacks = assert_nearly_all_complete(folder.path(), "python3 -m ast input >/dev/null");
    let nestings = stacks.iter().map(|stack| stack.matches(";_PyEval_EvalFrameDefault").count());
    assert!(nestings.max() >= Some(30), "it did not recurse through C");
}

/// Each level goes through `sort`, which is C and calls back into the interpreter.
#[test]
fn perl_recursing_through_c() {
    let script = r"perl -e 'sub down { my $n = shift; my @pair = (1, 2);
        if ($n) { @pair = sort { down($n - 1) } @pair } else { $sum += $_ for 1 .. 2e6 } 0 }
        down(40)'";
    let stacks = assert_nearly_all_complete(scratch().path(), script);
    let nestings = stacks.iter().map(|stack| stack.matches(";Perl_runops_standard").count());
    assert_eq!(nestings.max(), Some(41));
}

#[test]
fn cpp_compiler() {
    let folder = scratch();
    let source = "#include <vector>\nvoid add(std::vector<long> &all) { all.push_back(1); }\n";
    fs::write(folder.path().join("input.cc"), source).unwrap();
    let stacks = assert_nearly_all_complete(folder.path(), "g++ -O2 -c input.cc");
    assert!(stacks.iter().any(|stack| stack.starts_with("cc1plus;")));
}

#[test]
fn openssl_speed() {
    let script = "openssl speed -seconds 1 -bytes 1024 rsa2048 sha256 >/dev/null 2>&1";
    let stacks = assert_nearly_all_complete(scratch().path(), script);
    for function in [";BN_mod_exp_mont_consttime", ";SHA256_Update"] {
        assert!(stacks.iter().any(|stack| stack.contains(function)), "no {function}");
    }
}

/// Without the table's indirect CFAs, nine samples in ten are. Those in `bn_gather5`, whose CFI is
/// wrong, still are, and their share depends on the CPU.
#[cfg(target_arch = "x86_64")]
#[test]
fn openssl_is_seldom_handed_off_once_its_table_is_loaded() {
    for (algorithm, function) in
        [("rsa2048", "BN_mod_exp_mont_consttime"), ("sha256", "SHA256_Update")]
    {
        let script = format!(
            "OPENSSL_ia32cap={WITHOUT_AVX512} openssl speed -seconds 9999 -bytes 1024 {algorithm} \
             >/dev/null 2>&1 & cat; kill $!"
        );
        let is_warm = |sample: &Sample| sample.has(function) && !sample.handed_off;
        let recording = Recording::start(|record| record.args(["--", "sh", "-c", &script]));
        let profile = recording.until(1000, is_warm).finish();
        let inside = profile.select(|sample| sample.has(function));
        let since = &inside[inside.iter().position(|sample| is_warm(sample)).unwrap()..];
        let handed_off = since.iter().filter(|sample| sample.handed_off).count();
        assert!(handed_off * 10 < since.len(), "{algorithm}: {handed_off} of {}", since.len());
    }
}

#[test]
fn shell_loop_of_short_commands() {
    let script = "for i in $(seq 30); do date | cat; ls /; basename /a/b; done >/dev/null";
    let stacks = assert_nearly_all_complete(scratch().path(), script);
    assert!(stacks.iter().any(|stack| stack.starts_with("basename;")));
}
