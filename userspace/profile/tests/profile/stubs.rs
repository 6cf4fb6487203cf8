// SPDX-License-Identifier: GPL-2.0 OR MIT

//! PLT stubs, against objdump's labels.

use runwind_profile::text;

use crate::program::{hex, Root};

const PROGRAM: &str = "
int puts(const char *), atoi(const char *), _ZN5shape4areaEv(void) __attribute__((weak));
void *volatile address;
int main(int count, char **words) { address = atoi; return puts(*words) + atoi(*words) + _ZN5shape4areaEv(); }
";

fn names(root: &Root, addresses: &[u64]) -> Vec<String> {
    let (symbolizer, samples) = root.sample("prog", addresses);
    let tables = symbolizer.tables();
    samples
        .iter()
        .map(|sample| text::frame_name(tables, tables.frames_of(sample).next().unwrap()))
        .collect()
}

#[test]
fn each_instruction_of_a_stub_is_named_after_its_target() {
    let root = Root::with(&[("a.c", PROGRAM)]);
    let mut has_demangled = false;
    for (prefix, flags) in [
        ("", ""),
        ("", "-no-pie -Wl,-z,now"),
        ("", "-fcf-protection -Wl,-z,ibtplt"),
        ("", "-fuse-ld=lld"),
        ("", "-fuse-ld=mold"),
        ("", "-m32"),
        ("", "-m32 -no-pie -fno-pie"),
        ("aarch64-linux-gnu-", ""),
        ("aarch64-linux-gnu-", "-no-pie -mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt"),
        ("s390x-linux-gnu-", ""),
    ] {
        root.run(&format!("{prefix}gcc {flags} a.c -o prog"));
        let listing =
            root.run(&format!("{prefix}objdump -dCw -j .plt -j .plt.sec -j .plt.got prog"));
        let (mut label, mut addresses, mut expected) = (None, Vec::new(), Vec::new());
        for line in listing.lines() {
            if let Some((_, name)) = line.strip_suffix(">:").and_then(|head| head.split_once('<')) {
                // mold has symbols of its own for them.
                let name =
                    name.replace("$pltgot", "@plt").replace("$plt", "@plt").replace("()", "");
                label = Some(name.replace("_ZN5shape4areaEv", "shape::area"))
                    .filter(|name| name.ends_with("@plt"));
            } else if let Some((address, _)) = line.split_once(":\t") {
                addresses.push(hex(address.trim()));
                expected.push(label.clone());
            }
        }
        assert!(expected.contains(&Some("puts@plt".to_owned())), "{listing}");
        has_demangled |= expected.contains(&Some("shape::area@plt".to_owned()));
        root.run(&format!("{prefix}strip prog"));
        let found = names(&root, &addresses).into_iter();
        let found: Vec<_> =
            found.map(|name| Some(name).filter(|name| !name.starts_with("[prog+"))).collect();
        assert_eq!(found, expected, "{prefix}gcc {flags}");
    }
    assert!(has_demangled);
}

#[test]
fn the_stub_of_an_indirect_function_has_that_name() {
    let source = r#"
        static int plain(void) { return 0; }
        static void *choose(void) { return plain; }
        int work(void) __attribute__((ifunc("choose")));
        int main(void) { return work(); }
    "#;
    let root = Root::with(&[("a.c", source)]);
    for flags in ["", "-static", "-m32"] {
        let call = root.run(&format!(
            "gcc {flags} a.c -o prog; objdump --disassemble=main prog | grep call | tail -1"
        ));
        let target = call.split("call").nth(1).unwrap().split_whitespace().next().unwrap();
        assert_eq!(names(&root, &[hex(target)]), ["work@plt"], "{flags}");
    }
}
