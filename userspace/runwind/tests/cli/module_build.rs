// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the module's build says of a kernel that lacks something.

use crate::sframe::Shell;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts");

#[test]
fn what_a_kernel_lacks_is_named() {
    let shell = Shell::new();
    let all = "RUST=y MODULES=y PERF_EVENTS=y STACKTRACE=y TRACEPOINTS=y";
    for (version, options, words) in [
        ("6.12.9", all, "is Linux 6.12.9, and the module needs 6.18"),
        ("7.10.1", "RUST_IS_AVAILABLE=y", "without CONFIG_RUST"),
        ("6.18.0-rc1", "RUST=y MODULES=y", "without CONFIG_PERF_EVENTS"),
        ("6.18.2", &format!("{all} RUSTC_VERSION=108401"), "older than 1.85"),
        ("7.3.4", all, "built with rustc 1.0.0 (a59de37e9), and here is rustc 1."),
    ] {
        let config = format!(
            "# Linux/x86 {version} Kernel Configuration\nCONFIG_{}\n\
             CONFIG_RUSTC_VERSION_TEXT=\"rustc 1.0.0 (a59de37e9)\"\n",
            options.replace(' ', "\nCONFIG_")
        );
        std::fs::write(shell.0.path().join(".config"), config).unwrap();
        let (status, _, errors) = shell.try_run(&format!("'{SCRIPTS}/build-module' . out"));
        assert!(status != 0 && errors.contains(words), "{errors}");
    }
}

#[test]
fn the_rust_metadata_is_found_or_its_lack_is_named() {
    let shell = Shell::new();
    let prepare = |change: &str| {
        let command = format!("{change}; RUST_UNWIND_CACHE=cache '{SCRIPTS}/prepare-kernel' tree");
        let (status, output, errors) = shell.try_run(&command);
        if status == 0 {
            Ok(output)
        } else {
            Err(errors)
        }
    };
    let assert_lacks = |change, words| {
        let errors = prepare(change).unwrap_err();
        assert!(errors.contains(words), "{errors}");
    };
    let assert_found = |change, folder| {
        let output = prepare(change).unwrap();
        assert!(output.trim_end().ends_with(folder), "{output}");
    };

    let configure = "mkdir -p tree/include/generated
        echo '# Linux/x86 7.0.99 Kernel Configuration' >tree/.config
        printf '#define UTS_RELEASE \"7.0.99-1\"\\n#define ABI 1\\n' >tree/include/generated/utsrelease.h";
    assert_lacks(configure, "build that kernel first");
    assert_lacks("touch tree/Module.symvers", "the source of Linux 7.0.99");
    assert_lacks("export KERNEL_SOURCE=tree", "/tree is not the source of Linux 7.0.99");
    assert_lacks("ln -s ../elsewhere tree/rust", "install linux-lib-rust-7.0.99-1");
    assert_found(
        "install -D /dev/null linux-hwe-lib-rust-7.0.99-1/rust/libkernel.rmeta",
        "/linux-hwe-lib-rust-7.0.99-1/rust",
    );
    assert_found("rm tree/rust; install -D /dev/null tree/rust/libkernel.rmeta", "/tree/rust");
}
