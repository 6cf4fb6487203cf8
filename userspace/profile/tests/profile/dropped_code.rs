// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The DWARF of functions that the linker dropped lies at a tombstone, from where it covers the code
//! that stays. That misleads addr2line too, so the truth is what it says of a build without them.

use crate::debug_info::{describe, Built, PROGRAM};
use crate::program::{hex, Root};

/// The second function begins where programs have their code, if it is measured from 0.
const UNUSED: &str = r#"
static inline __attribute__((always_inline)) void dropped_inner(void) { __asm__ volatile(".skip 0x20000"); }
void dropped_first(void) { __asm__ volatile(".skip 0x400"); }
void dropped(void) { sink = 2; dropped_inner(); sink = 3; }
"#;

#[test]
fn a_dropped_function_claims_no_code_of_its_own_unit() {
    let source = format!("{PROGRAM}{UNUSED}");
    for (prefix, compiler, linkers) in [
        ("", "gcc -O2", &["bfd", "lld", "mold"][..]),
        ("", "clang -O1", &["bfd", "lld", "mold"]),
        ("aarch64-linux-gnu-", "gcc -O2", &["bfd"]),
        ("s390x-linux-gnu-", "gcc -O2", &["bfd"]),
    ] {
        let compiler = format!("{compiler} -ffunction-sections");
        let mut truth = Built::new("a.c", PROGRAM, prefix, &format!("{compiler} -gdwarf-4")).truth;
        truth.sort();
        for (linker, version) in linkers.iter().flat_map(|linker| [(linker, 4), (linker, 5)]) {
            let command =
                format!("{compiler} -gdwarf-{version} -fuse-ld={linker} -Wl,--gc-sections");
            let built = Built::compile("a.c", &source, prefix, &command);
            // Each linker has its own order of functions.
            let (mut found, warnings) = built.found();
            found.sort();
            assert_eq!((&found, warnings), (&truth, Vec::new()), "{prefix}{command}");
        }
    }
}

#[test]
fn a_dropped_function_claims_no_code_that_has_no_dwarf() {
    let kept = "extern volatile int sink;\n__attribute__((constructor, section(\".text.kept\"))) void kept(void) { sink = 1; }";
    let root = Root::with(&[("a.c", PROGRAM), ("b.c", &format!("{kept}{UNUSED}"))]);
    for (compiler, linker) in [
        ("gcc -g -ffunction-sections", "bfd"),
        ("gcc -gdwarf-4", "bfd"),
        ("gcc -g", "mold"),
        ("clang -g", "lld"),
        ("clang -g -gsplit-dwarf", "lld"),
        ("clang -g", "lld -Wl,-z,dead-reloc-in-nonalloc=.debug_*=0xffffffffffffffff"),
    ] {
        root.run(&format!("{compiler} -O2 -fdebug-prefix-map=$PWD=/ -c b.c; gcc -O2 a.c b.o -fuse-ld={linker} -Wl,--gc-sections -o prog"));
        let address = |name| hex(&root.run(&format!("nm prog | sed -n 's/ . {name}$//p'"))[..16]);
        let (symbolizer, samples) =
            root.sample("prog", &["_start", "main", "hidden", "kept"].map(address));
        let found: Vec<_> =
            samples.iter().map(|sample| describe(symbolizer.tables(), sample)).collect();
        assert_eq!(found, ["_start ?", "main ?", "hidden ?", "kept b.c:2"], "{compiler}, {linker}");
        assert_eq!(symbolizer.warnings(), [""; 0]);
    }
}
