// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Libraries inside a zip, as Python's zipfile writes it.

use std::fs::File;

use runwind_elf::Archive;

use crate::support::Workshop;

/// Stores each argument from the start of a page, and prints where.
const PACK: &str = "
import sys, zipfile
with zipfile.ZipFile('app.zip', 'w') as archive:
    for name in sys.argv[1:]:
        entry = zipfile.ZipInfo('lib/' + name)
        header_end = archive.fp.tell() + 30 + len(entry.filename)
        entry.extra = bytes(-header_end % 4096)
        print(header_end + len(entry.extra))
        archive.writestr(entry, open(name, 'rb').read())
";

#[test]
fn each_member_is_found_by_its_code_in_any_order() {
    let workshop = Workshop::after(
        "gcc -shared -fPIC main.c -o one.so; gcc -shared -fPIC -O2 -fuse-ld=lld main.c -o two.so; seq 9000 >text",
    );
    workshop.write("pack.py", PACK);
    let starts = workshop.run("python3 pack.py text one.so two.so");
    let starts: Vec<u64> = starts.lines().map(|line| line.parse().unwrap()).collect();
    for order in [[1, 2], [2, 1]] {
        let mut archive = Archive::open(File::open(workshop.path("app.zip")).unwrap()).unwrap();
        for index in order {
            let name = ["text", "one.so", "two.so"][index];
            let code = workshop.file_range(name, ".text");
            let member = archive.member_at(starts[index] + code.start as u64).unwrap();
            assert_eq!(
                (member.start, &member.name),
                (starts[index], &Some(format!("lib/{name}").into()))
            );
            assert_eq!(
                member.elf.section(".text").unwrap().unwrap().bytes,
                workshop.bytes(name)[code]
            );
            assert!(archive.member_at(starts[0] + 8192).is_none());
        }
        let variables = workshop.file_range("one.so", ".data").start as u64;
        assert!(archive.member_at(starts[1] + variables).is_none());
    }
}
