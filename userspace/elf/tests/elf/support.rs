// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Building the files under test.

use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use runwind_core::address::{Address, SectionOffset};
use runwind_core::rule::{Base, Recovery, Register, Rule};
use runwind_core::sframe::Dialect;
use runwind_elf::{convert_with_progress, Coverage, Elf, Error, Table};

pub const LIBC: &str = "/usr/lib/x86_64-linux-gnu/libc.so.6";
pub const LIBCRYPTO: &str = "/usr/lib/x86_64-linux-gnu/libcrypto.so.3";
pub const RSP: Base = Base::Register(Register(7));
pub const RBP: Base = Base::Register(Register(6));

const PROGRAM: &str = r#"
int puts(const char *);
__attribute__((noinline)) int worker(int n) {
    volatile char buffer[300];
    buffer[n] = 0;
    return puts((const char *)buffer) + n;
}
__attribute__((noinline, section("faraway"))) int distant(int n) { return worker(n) + 1; }
int main(int argc, char **argv) { return distant(argc) + 1; }
"#;

/// A temporary folder that starts with a C program, `main.c`.
pub struct Workshop(tempfile::TempDir);

impl Workshop {
    pub fn new() -> Self {
        let workshop = Self(tempfile::tempdir().unwrap());
        // Whatever the umask, a table cache may be inside.
        fs::set_permissions(&workshop.0, PermissionsExt::from_mode(0o700)).unwrap();
        workshop.write("main.c", PROGRAM);
        workshop
    }

    /// A workshop in which `script` has run.
    pub fn after(script: &str) -> Self {
        let workshop = Self::new();
        workshop.run(script);
        workshop
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn run(&self, script: &str) -> String {
        let output =
            Command::new("sh").args(["-ec", script]).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn elf(&self, name: &str) -> Elf {
        open(self.path(name))
    }

    /// The defined symbols of a file, according to nm.
    pub fn symbols(&self, name: &str) -> HashMap<String, Range<u64>> {
        let listing = self.run(&format!("nm -P --defined-only {name}"));
        let symbols = listing.lines().map(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let number = |at| fields.get(at).map_or(0, |field: &&str| hex(field));
            (fields[0].to_owned(), number(2)..number(2) + number(3))
        });
        symbols.collect()
    }

    /// Where a section is in a file, according to readelf.
    pub fn file_range(&self, name: &str, section: &str) -> Range<usize> {
        let listing = self.run(&format!("readelf -SW {name}"));
        let mut fields = listing.split_whitespace().skip_while(|&field| field != section).skip(3);
        let [offset, size] = [(); 2].map(|()| hex(fields.next().unwrap()) as usize);
        offset..offset + size
    }
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).unwrap()
}

pub fn open(path: impl AsRef<Path>) -> Elf {
    Elf::open(File::open(path).unwrap()).unwrap()
}

pub fn convert_as(elf: &Elf, dialect: Dialect) -> Result<(Table, Coverage), Error> {
    convert_with_progress(elf, dialect, &mut |_, _| {})
}

pub fn convert_with_coverage(elf: &Elf) -> Result<(Table, Coverage), Error> {
    convert_as(elf, Dialect::Extended)
}

pub fn rule_at(table: &Table, pc: u64) -> Option<Rule> {
    let code = SectionOffset::between(Address(table.address), Address(pc));
    table.section().unwrap().find(code).unwrap()
}

/// The rule of an x86-64 frame of `size` bytes that has not saved rbp.
pub fn frame(size: i32) -> Rule {
    let (cfa, ra) = (Recovery::Value(RSP, size), Recovery::Saved(Base::Cfa, -8));
    Rule { cfa, ra, fp: Recovery::Retained, ..Rule::OUTERMOST }
}
