// SPDX-License-Identifier: GPL-2.0 OR MIT

//! `go tool pprof` finds the program, and the instructions and lines of each object.

use std::sync::Arc;
use std::time::Duration;

use runwind_profile::recording::Reader;
use runwind_profile::{Format, Output, PackedFrame, RawSample, Sample, Symbolizer};

use crate::other_tools::{assert_has, go_pprof, pprof};
use crate::program::{hex, Root};
use crate::support::{create_output, interrupted, object_id, Profile, BLANK};

/// The multiplication is on line 3.
const SOURCE: &str = "\
volatile int sink;
void FUNCTION(int x) {
    sink = x * sink;
}
int main(void) { return 0; }
";
const DYNAMIC_LINKER: &str = "/lib64/ld-linux-x86-64.so.2";

/// Samples of real files, which reach pprof by way of a recording.
struct Sampled {
    root: Root,
    symbolizer: Symbolizer,
    objects: u32,
    samples: Vec<Sample>,
}

impl Sampled {
    fn new() -> Self {
        let (root, symbolizer) = (Root::with(&[("a.c", SOURCE)]), Symbolizer::default());
        Self { root, symbolizer, objects: 0, samples: Vec::new() }
    }

    /// Builds `file` with the function `function`, and gives the address of its multiplication.
    fn build(&self, file: &str, function: &str, flags: &str) -> u64 {
        let listing = self.root.run(&format!(
            "gcc -O2 -g -DFUNCTION={function} {flags} a.c -o {file}
            objdump --disassemble={function} {file} | grep imul | cut -d: -f1"
        ));
        hex(listing.trim())
    }

    fn frame(&mut self, file: &str, address: u64) -> PackedFrame {
        let elf = Arc::new(self.root.elf(file));
        let path = self.root.path(file).into_os_string().into_encoded_bytes();
        self.objects += 1;
        self.symbolizer.add_object(object_id(self.objects), path, Some(elf.clone()));
        interrupted(self.objects, elf.file_offset_of(address).unwrap())
    }

    fn add(&mut self, count: usize, file: &str, address: u64) {
        let user = &[self.frame(file, address)];
        let sample = self.symbolizer.symbolize(&RawSample { user, ..BLANK });
        self.samples.extend(std::iter::repeat_n(sample, count));
    }

    fn add_dynamic_linker(&mut self, count: usize) {
        self.add(count, DYNAMIC_LINKER, self.root.elf(DYNAMIC_LINKER).entry());
    }

    fn pprof(&mut self, report: &str) -> String {
        assert!(self.symbolizer.read_debug_info(Duration::MAX));
        let (tables, path) = (self.symbolizer.tables(), self.root.path("a.data"));
        let mut recording = create_output(&path).unwrap();
        self.samples.iter().for_each(|sample| recording.write(tables, sample).unwrap());
        recording.finish(tables).unwrap();

        let mut reader = Reader::new(std::fs::File::open(path).unwrap()).unwrap();
        let mut output = Output::with_format(&self.root.path("a.pprof"), Format::Pprof).unwrap();
        while let Some(sample) = reader.next_sample().unwrap() {
            output.write(reader.tables(), &sample).unwrap();
        }
        output.finish(reader.tables()).unwrap();
        go_pprof(&self.root, &format!("{report} a.pprof"))
    }
}

#[test]
fn each_kind_of_file_has_its_samples_at_the_right_instruction_and_line() {
    let kinds = [
        "-pie -fPIE",
        "-no-pie",
        "-static-pie",
        "-shared -fPIC",
        "-pie -fPIE -Wl,-z,noseparate-code",
        "-no-pie -Wl,-z,max-page-size=0x10000",
        "-shared -fPIC -Wl,-Ttext-segment=0x7000000",
        // The code does not start at a page, and its address is not its file offset.
        "-shared -fPIC -Wl,--section-start=.init=0x5230",
    ];
    let mut sampled = Sampled::new();
    let mut addresses = Vec::new();
    for (index, flags) in kinds.iter().enumerate() {
        let file = format!("file{index}");
        addresses.push(sampled.build(&file, &format!("work{index}"), flags));
        sampled.add(index + 1, &file, addresses[index]);
    }
    let (instructions, lines) = (sampled.pprof("-disasm work"), sampled.pprof("-list work"));
    for (count, address) in (1..).zip(addresses) {
        assert_has(&instructions, &[&format!("\n{count} {count} {address:x}: IMULL")]);
        assert_has(&lines, &[&format!("\n{count} {count} 3: sink = x * sink;")]);
    }
}

#[test]
fn the_program_is_the_executable_with_the_most_samples() {
    let mut sampled = Sampled::new();
    sampled.add_dynamic_linker(9);
    for (count, file, flags) in
        [(9, "plugin", "-shared -fPIC"), (1, "wrapper", ""), (2, "app.so.1", "")]
    {
        let address = sampled.build(file, "work", flags);
        sampled.add(count, file, address);
    }
    assert!(sampled.pprof("-top").starts_with("File: app.so.1\n"));
}

#[test]
fn a_library_never_passes_for_the_program() {
    let mut sampled = Sampled::new();
    sampled.add_dynamic_linker(1);
    assert_has(&sampled.pprof("-top"), &["File: prog\n"]);

    // Older recordings have only names to go by.
    let mut profile = Profile::of(&[("main", 1)]);
    for object in ["/lib/ld-linux.so.2", "[vdso]", "/lib/a.so"] {
        let user = profile.stack(object, runwind_profile::Method::Table, ["f"]);
        profile.samples.insert(0, Sample { user, weight: 5, ..profile.samples[0].clone() });
    }
    assert_has(&pprof(&profile, "-top"), &["File: prog\n"]);
}

#[test]
fn only_a_mapping_whose_frames_all_have_symbols_claims_functions() {
    let mut sampled = Sampled::new();
    let named = sampled.build("named", "work", "-g0");
    let bare = sampled.build("bare", "work", "-g0");
    sampled.root.run("strip bare");
    sampled.add(1, "named", named);
    sampled.add(1, "bare", bare);
    let raw = sampled.pprof("-raw");
    let claims = |file| raw.lines().find(|line| line.contains(file)).unwrap().ends_with("[FN]");
    assert!(claims("/named ") && !claims("/bare ") && raw.contains(" [bare+0x"), "{raw}");
}
