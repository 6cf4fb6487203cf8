// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Machines that no guest stands for.

use super::*;

const RUSTC: &str = "rustc 1.85.1 (4eb161250 2025-03-15) (built from a source tarball)";

fn healthy() -> Facts {
    let options = "MODULES RUST PERF_EVENTS STACKTRACE PREEMPTION TASKS_RCU TRACEPOINTS CGROUPS \
        UPROBES KRETPROBES KALLSYMS";
    let config = options.split(' ').map(|option| format!("CONFIG_{option}=y\n"));
    Facts {
        release: "7.3.4+deb13-amd64".into(),
        config: Some(config.chain([format!("CONFIG_RUSTC_VERSION_TEXT=\"{RUSTC}\"")]).collect()),
        device: Device::Open { features: 0x7ff },
        installed: None,
        compilers: vec!["rustc 1.96.0".into(), RUSTC.into()],
        has_bindgen: true,
        headers: Headers::WithMetadata("/usr/src/linux/rust".into()),
        needs_signature: false,
        hides_kernel: false,
        hides_symbols: false,
        has_sys_admin: true,
        is_in_user_namespace: false,
    }
}

fn unloaded() -> Facts {
    Facts { device: Device::Absent, ..healthy() }
}

fn without(option: &str, mut facts: Facts) -> Facts {
    let (set, unset) = (format!("CONFIG_{option}=y"), format!("# CONFIG_{option} is not set"));
    facts.config = facts.config.map(|config| config.replace(&set, &unset));
    facts
}

fn installed(is_signed: bool) -> Option<Installed> {
    Some(Installed { path: "/lib/modules/rust_unwind.ko".into(), is_signed })
}

/// Exactly these are at fault, and each with its words in the text or the fix.
#[track_caller]
fn assert_faults(facts: Facts, expected: &[(&str, Verdict, &str)]) {
    let faults: Vec<_> =
        all(&facts).into_iter().filter(|finding| finding.verdict != Good).collect();
    assert_eq!(faults.len(), expected.len(), "{faults:#?}");
    for (fault, &(subject, verdict, words)) in faults.iter().zip(expected) {
        let told = format!("{} {}", fault.text, fault.fix.as_ref().unwrap());
        assert!((fault.subject, fault.verdict) == (subject, verdict), "{fault:?}");
        assert!(told.contains(words), "{fault:?}");
    }
}

const NOT_INSTALLED: (&str, Verdict, &str) = ("module", Broken, "make install");
const NOT_LOADED: (&str, Verdict, &str) = ("module", Broken, "modprobe rust_unwind");

#[test]
fn a_loaded_module_needs_no_compiler_or_signature() {
    assert_faults(Facts { compilers: vec![], needs_signature: true, ..healthy() }, &[]);
}

#[test]
fn kernel_versions_are_compared_as_numbers() {
    let with = |release: &str| Facts { release: release.into(), ..unloaded() };
    assert_faults(with("6.18-rc1"), &[NOT_INSTALLED]);
    assert_faults(with("6.9.12"), &[("kernel", Broken, "too old"), NOT_INSTALLED]);
    assert_faults(with("7.10.0"), &[("kernel", Limited, "7.10.0"), NOT_INSTALLED]);
}

#[test]
fn a_lacking_option_is_named_with_what_needs_it() {
    let expected = [("options", Broken, "CONFIG_RUST=y"), NOT_INSTALLED];
    assert_faults(without("RUST", Facts { compilers: vec![], ..unloaded() }), &expected);
    let expected = [("options", Broken, "CONFIG_TASKS_RCU=y"), NOT_INSTALLED];
    assert_faults(without("TASKS_RCU", unloaded()), &expected);
    assert_faults(without("PREEMPTION", without("TASKS_RCU", unloaded())), &[NOT_INSTALLED]);
    let no_waits = Facts { device: Device::Open { features: 0x5ff }, ..healthy() };
    assert_faults(no_waits, &[("ABI", Limited, "--off-cpu")]);
    let expected = [("options", Broken, "CONFIG_TRACEPOINTS=y"), NOT_INSTALLED];
    assert_faults(without("TRACEPOINTS", unloaded()), &expected);
    assert_faults(Facts { config: None, ..healthy() }, &[("options", Limited, "headers")]);
}

#[test]
fn the_compiler_that_built_the_kernel_is_named() {
    let other = || Facts { compilers: vec!["rustc 1.85.1 (4eb161250)".into()], ..unloaded() };
    assert_faults(other(), &[("compiler", Broken, RUSTC), NOT_INSTALLED]);
    assert_faults(Facts { installed: installed(false), ..other() }, &[NOT_LOADED]);
}

#[test]
fn what_the_headers_lack_is_named() {
    for (release, headers, verdict, words) in [
        ("7.0.0-9-generic", Headers::Absent, Broken, "linux-headers-7.0.0-9-generic"),
        ("7.0.0-9-generic", Headers::LinkingToPackage, Limited, "linux-lib-rust-7.0.0-9-generic"),
        ("7.3.4+deb13-amd64", Headers::Bare, Limited, "linux-source"),
        ("7.3.4-200.fc45.x86_64", Headers::Bare, Broken, "KERNEL_SOURCE="),
        ("6.18.1", Headers::Unbuilt, Broken, "build that kernel"),
    ] {
        let facts = Facts { release: release.into(), headers, ..unloaded() };
        assert_faults(facts, &[("headers", verdict, words), NOT_INSTALLED]);
    }
    let no_bindgen = Facts { has_bindgen: false, ..unloaded() };
    assert_faults(no_bindgen, &[("bindgen", Broken, "BINDGEN="), NOT_INSTALLED]);
}

#[test]
fn the_known_kernels_are_those_that_the_scripts_build() {
    let scripts = include_str!("../../../../../scripts/lib.sh");
    let list = scripts.lines().find_map(|line| line.strip_prefix("KERNEL_SERIES=")).unwrap();
    assert!(list.starts_with(&format!("({}.{} ", OLDEST_KERNEL.0, OLDEST_KERNEL.1)), "{list}");
    assert!(list.ends_with(&format!(" {}.{})", NEWEST_KERNEL.0, NEWEST_KERNEL.1)), "{list}");
}

#[test]
fn secure_boot_needs_a_signature() {
    let with = |installed| Facts { needs_signature: true, installed, ..unloaded() };
    assert_faults(with(None), &[("signature", Broken, "Secure Boot"), NOT_INSTALLED]);
    assert_faults(with(installed(false)), &[("signature", Broken, "mokutil"), NOT_LOADED]);
    assert_faults(with(installed(true)), &[("signature", Limited, "enrol"), NOT_LOADED]);
}

#[test]
fn a_module_of_another_release_is_told_apart() {
    let with = |device| Facts { device, ..healthy() };
    assert_faults(with(Device::OtherAbi(2)), &[("ABI", Broken, "version 2")]);
    let expected = [("ABI", Limited, "record -e, --off-cpu, --cgroup")];
    assert_faults(with(Device::Open { features: 0xff }), &expected);
}

#[test]
fn a_hidden_kernel_is_only_a_warning() {
    let expected = [("lockdown", Limited, "lockdown=integrity")];
    assert_faults(Facts { hides_kernel: true, ..healthy() }, &expected);
}
