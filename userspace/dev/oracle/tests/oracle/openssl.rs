// SPDX-License-Identifier: GPL-2.0 OR MIT

//! OpenSSL's assembly is unwound from the table, with few hand-offs and no mistake.

use std::path::Path;

use runwind_oracle::{check, Run, Set, Userspace};

/// OpenSSL picks its code by the CPU. Each of these values of `OPENSSL_ia32cap` rules out the
/// paths for Intel and for AVX-512; the second also those for ADX and SHA-NI.
const CAPABILITIES: [&str; 2] = ["~0x40000000:~0xc0230000", "~0x40000000:~0xe02b0000"];
/// Enough instructions to get well into the exponentiation.
const BUDGET: u64 = 80_000;

#[test]
fn the_core_needs_the_hand_off_at_few_instructions() {
    let program =
        Set::Full.programs().into_iter().find(|program| program.name == "crypto").unwrap();
    let built = program.build(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("oracle")).unwrap();
    for capabilities in CAPABILITIES {
        let (mut run, mut core) =
            (Run { budget: Some(BUDGET), ..built.clone() }, Userspace::core());
        let setting = format!("OPENSSL_ia32cap={capabilities}");
        run.command.splice(..0, ["env".into(), setting.into()]);
        let report = check(&run, &mut core).unwrap();
        assert!(report.instructions >= BUDGET && report.wrong == 0, "{report}");
        let hand_offs = report.handed_off;
        assert!(hand_offs * 100 < BUDGET, "{capabilities}: {hand_offs} hand-offs");
    }
}
