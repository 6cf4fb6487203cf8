// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Modules and BPF programs that come and go, in a `/proc` and `/sys` of the test's own.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use runwind_profile::{RawSample, Symbolizer};
use runwind_symbols::{clock, BpfPrograms, KernelSymbols};

use crate::program::Root;
use crate::support::{names, BLANK};

const AREA: u64 = 0xffff_ffff_c000_0000;
/// Several of the watcher's looks.
const A_WHILE: Duration = Duration::from_millis(500);

struct Kernel(Root);

impl Kernel {
    fn new() -> Self {
        let kernel = Self(Root::with(&[]));
        kernel.0.run("mkdir -p proc sys/module");
        kernel.set(&[]);
        kernel
    }

    /// Each symbol has its offset in the area, its name and its module.
    fn set(&self, symbols: &[(u64, &str, &str)]) {
        let mut kallsyms = "ffffffff81000000 T schedule\nffffffff81001000 T _etext\n".to_owned();
        let mut modules = String::new();
        for (offset, name, module) in symbols {
            let address = AREA + offset;
            kallsyms += &format!("{address:x} t {name}\t[{module}]\n");
            if *module != "bpf" && !modules.contains(module) {
                modules += &format!("{module} 65536 0 - Live {address:#x} (O)\n");
            }
        }
        for (name, text) in [("proc/kallsyms", kallsyms), ("proc/modules", modules)] {
            fs::write(self.0.path("new"), text).unwrap();
            fs::rename(self.0.path("new"), self.0.path(name)).unwrap();
        }
    }

    /// The time in the middle of a while with these symbols.
    fn run_with(&self, symbols: &[(u64, &str, &str)]) -> u64 {
        self.set(symbols);
        middle_of_a_while()
    }
}

fn middle_of_a_while() -> u64 {
    sleep(A_WHILE / 2);
    let time = clock::now();
    sleep(A_WHILE / 2);
    time
}

fn name(symbolizer: &mut Symbolizer, offset: u64, time: u64) -> String {
    names(symbolizer, RawSample { kernel: &[AREA + offset], time, ..BLANK }).remove(0)
}

#[test]
fn a_module_that_is_loaded_later_has_its_own_names() {
    let (kernel, first) =
        (Kernel::new(), [(0, "first_open", "first"), (0x1800, "first_last", "first")]);
    kernel.set(&first);
    let mut symbolizer = Symbolizer::with_root(kernel.0.path(""));
    let found = [0x1400, 0x1810, 0x2010].map(|offset| name(&mut symbolizer, offset, clock::now()));
    assert_eq!(found, ["first_open", "first_last", "[kernel]"]);
    kernel.set(&[first[0], first[1], (0x2000, "second_open", "second")]);
    assert_eq!(name(&mut symbolizer, 0x2010, clock::now()), "second_open");
}

#[test]
fn a_sample_has_the_module_of_its_own_time_however_late_it_is_named() {
    let kernel = Kernel::new();
    let mut symbolizer = Symbolizer::with_root(kernel.0.path(""));
    let before = kernel.run_with(&[]);
    let first = kernel.run_with(&[(0, "first_open", "first")]);
    let second = kernel.run_with(&[(0, "second_open", "second")]);
    // Another build has the same name, size and address.
    kernel.set(&[(0, "rebuilt_open", "second")]);
    kernel.0.run("mkdir sys/module/second");
    let rebuilt = middle_of_a_while();
    let after = kernel.run_with(&[]);
    let found = [before, first, second, rebuilt, after, first]
        .map(|time| name(&mut symbolizer, 0x10, time));
    assert_eq!(
        found,
        ["[kernel]", "first_open", "second_open", "rebuilt_open", "[kernel]", "first_open"]
    );
}

#[derive(Clone, Default)]
struct Programs(Arc<Mutex<BTreeMap<u32, Range<u64>>>>);

impl BpfPrograms for Programs {
    fn ids(&self) -> Vec<u32> {
        self.0.lock().unwrap().keys().copied().collect()
    }

    fn code(&self, wanted: u32) -> Vec<Range<u64>> {
        Vec::from_iter(self.0.lock().unwrap().get(&wanted).cloned())
    }
}

#[test]
fn a_bpf_program_has_its_own_size_and_time() {
    let (kernel, programs) = (Kernel::new(), Programs::default());
    let symbols = KernelSymbols::new(kernel.0.path(""), Some(Box::new(programs.clone())));
    let run_only = |id, name| {
        kernel.set(&[(0, name, "bpf"), (0x1000, "bpf_trampoline_1", "bpf")]);
        *programs.0.lock().unwrap() = [(id, AREA..AREA + 0x40)].into();
        middle_of_a_while()
    };
    let (first, second) = (run_only(1, "bpf_prog_01_first"), run_only(2, "bpf_prog_02_second"));
    let name = |(offset, time)| {
        let function = symbols.loaded(AREA + offset, time);
        function.map_or(String::new(), |function| String::from_utf8_lossy(&function.name).into())
    };
    // A seccomp filter, which has no symbol, can follow a program.
    let found = [(0x3f, first), (0x3f, second), (0x40, second), (0x1010, second), (0x2010, second)]
        .map(name);
    assert_eq!(found, ["bpf_prog_01_first", "bpf_prog_02_second", "", "bpf_trampoline_1", ""]);
}
