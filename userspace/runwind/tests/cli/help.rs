// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `--help`, the manual pages and the completions.

use crate::sframe::Shell;

fn commands(shell: &Shell) -> Vec<String> {
    let help = shell.run("runwind --help");
    let lines = help.lines().skip_while(|&line| line != "Commands:").skip(1);
    let names = lines.map_while(|line| line.split_whitespace().next());
    let names = Vec::from_iter(names.filter(|&name| name != "help").map(str::to_owned));
    assert!(names.contains(&"record".to_owned()), "{help}");
    names
}

#[test]
fn every_command_has_examples_that_it_accepts() {
    let shell = Shell::new();
    for command in commands(&shell).iter().map(String::as_str).chain([""]) {
        let help = shell.run(&format!("runwind {command} --help"));
        let (_, examples) = help.split_once("Examples:\n").expect(command);
        for example in examples.lines().take_while(|line| !line.is_empty()) {
            let call = &example[example.find("runwind ").expect(example)..];
            let mut is_quoted = false;
            let is_operator = |character| {
                is_quoted ^= character == '\'';
                !is_quoted && "|&>)".contains(character)
            };
            let call = call.split(is_operator).next().unwrap();
            // An unknown flag or a bad value before this one is still refused.
            let options = call.split(" -- ").next().unwrap();
            assert!(shell.run(&format!("{options} --help")).contains("Usage:"), "{example}");
        }
    }
}

#[test]
fn every_command_has_a_manual_page() {
    let shell = Shell::new();
    assert!(shell.run("runwind manual man1; cat man1/runwind.1").contains("Exit status"));
    for command in commands(&shell) {
        let page = shell.run(&format!("cat man1/runwind-{command}.1"));
        assert!(page.contains(&format!(".TH runwind-{command} 1")), "{page}");
    }
}

#[test]
fn bash_completes_a_flag() {
    let complete = "COMP_WORDS=(runwind record --off) COMP_CWORD=2; . ./completions; \
        _runwind runwind --off record; echo ${COMPREPLY[*]}";
    let script = format!("runwind completions bash >completions; bash -c '{complete}'");
    assert_eq!(Shell::new().run(&script), "--off-cpu\n");
}
