// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the module's build says of a kernel that lacks something.

use crate::sframe::Shell;

const BUILD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/build-module");

#[test]
fn what_a_kernel_lacks_is_named() {
    let shell = Shell::new();
    let all = "RUST=y MODULES=y PERF_EVENTS=y STACKTRACE=y";
    for (version, options, words) in [
        ("6.12.9", all, "is Linux 6.12.9, and the module needs 7.2"),
        ("7.10.1", "RUST_IS_AVAILABLE=y", "without CONFIG_RUST"),
        ("7.2.0-rc1", "RUST=y MODULES=y", "without CONFIG_PERF_EVENTS"),
        ("7.3.4", all, "built with rustc 1.0.0 (a59de37e9), and here is rustc 1."),
    ] {
        let config = format!(
            "# Linux/x86 {version} Kernel Configuration\nCONFIG_{}\n\
             CONFIG_RUSTC_VERSION_TEXT=\"rustc 1.0.0 (a59de37e9)\"\n",
            options.replace(' ', "\nCONFIG_")
        );
        std::fs::write(shell.0.path().join(".config"), config).unwrap();
        let (status, _, errors) = shell.try_run(&format!("'{BUILD}' . out"));
        assert!(status != 0 && errors.contains(words), "{errors}");
    }
}
