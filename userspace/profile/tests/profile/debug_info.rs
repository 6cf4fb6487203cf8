// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Inlined functions, source lines and debug files, against binutils' addr2line.

use std::path::Path;
use std::time::Duration;

use runwind_profile::{text, RawSample, Sample, Tables};
use runwind_symbols::find_debug_files;

use crate::program::{hex, Root};
use crate::support::{interrupted, returning, BLANK};

pub const PROGRAM: &str = "\
volatile int sink;
static inline __attribute__((always_inline)) void inner(int x) {
    sink += x * 3;
}
static inline __attribute__((always_inline)) void middle(int x) {
    for (int i = 0; i < x; i++)
        inner(i);
}
static __attribute__((noinline)) void hidden(int x) {
    middle(x);
    sink = 1;
}
int main(int count, char **words) {
    hidden(count);
    return sink;
}
";

/// A program, and what addr2line says of each instruction of its own functions.
pub struct Built {
    pub root: Root,
    pub addresses: Vec<u64>,
    /// Such as `inner a.c:3 < hidden a.c:10`.
    pub truth: Vec<String>,
}

impl Built {
    pub fn c(flags: &str) -> Self {
        Self::new("a.c", PROGRAM, "", &format!("gcc -O2 -g {flags}"))
    }

    /// Without `truth`, for builds that addr2line cannot read.
    pub fn compile(file: &str, source: &str, prefix: &str, compiler: &str) -> Self {
        let root = Root::with(&[(file, source)]);
        root.run(&format!("{prefix}{compiler} {file} -o prog"));
        let listing = root.run(&format!(
            r"{prefix}objdump -dw prog | awk '/>:$/ {{ own = /<main>|hidden/ }} own && /:\t/ && !/nop|int3|xchg/ {{ print $1 }}' | tr -d : | tee addresses"
        ));
        Self { root, addresses: listing.lines().map(hex).collect(), truth: Vec::new() }
    }

    pub fn new(file: &str, source: &str, prefix: &str, compiler: &str) -> Self {
        let Self { root, addresses, .. } = Self::compile(file, source, prefix, compiler);
        let answers = root.run(&format!("{prefix}addr2line -afipCse prog <addresses"));
        let answers = answers.replace("\n (inlined by) ", " < ").replace(" at ", " ");
        let tidy = |line: &str| {
            let parts = line.split_once(": ").unwrap().1.split(" < ").map(|part| {
                let (function, place) =
                    part.split(" (discriminator").next().unwrap().rsplit_once(' ').unwrap();
                format!("{} {}", function.split('(').next().unwrap(), place.trim_end_matches(":?"))
            });
            parts.collect::<Vec<_>>().join(" < ")
        };
        let truth: Vec<_> = answers.lines().map(tidy).collect();
        assert!(truth.iter().any(|line| line.matches(" < ").count() >= 2), "{truth:#?}");
        Self { root, addresses, truth }
    }

    /// The same as `truth` from `prog` as it is now, and the warnings.
    pub fn found(&self) -> (Vec<String>, Vec<String>) {
        let (symbolizer, samples) = self.root.sample("prog", &self.addresses);
        (
            samples.iter().map(|sample| describe(symbolizer.tables(), sample)).collect(),
            symbolizer.warnings(),
        )
    }

    #[track_caller]
    pub fn assert_found(&self, case: &str) {
        assert_eq!(self.found(), (self.truth.clone(), Vec::new()), "{case}");
    }

    /// Returns the warnings.
    #[track_caller]
    pub fn assert_unnamed(&self) -> Vec<String> {
        let (found, warnings) = self.found();
        assert!(
            found.iter().all(|line| line.starts_with("[prog+") && line.ends_with("] ?")),
            "{found:#?}"
        );
        warnings
    }

    pub fn split(self) -> Self {
        self.root.run("objcopy --only-keep-debug prog prog.debug; strip prog; objcopy --add-gnu-debuglink=prog.debug prog");
        self
    }

    pub fn build_id(&self) -> String {
        self.root.run("readelf -n prog | sed -n 's/.*Build ID: //p'").trim().to_owned()
    }

    fn path_by_build_id(&self) -> String {
        let id = self.build_id();
        format!("usr/lib/debug/.build-id/{}/{}.debug", &id[..2], &id[2..])
    }
}

pub fn describe(tables: &Tables, sample: &Sample) -> String {
    let frame = tables.frames_of(sample).next().unwrap();
    let places = tables.places(frame).map(|place| {
        let line = text::source_line(tables, &place).unwrap_or("?".to_owned());
        format!("{} {line}", text::place_name(tables, frame, &place))
    });
    places.collect::<Vec<_>>().join(" < ")
}

#[test]
fn each_instruction_has_the_lines_and_inlined_functions_of_addr2line() {
    for (prefix, compiler) in [
        ("", "gcc -O2 -g"),
        ("", "gcc -O2 -gdwarf-4 -no-pie"),
        ("", "gcc -O2 -g -m32"),
        ("", "clang -O1 -gdwarf-4 -fuse-ld=lld"),
        ("aarch64-linux-gnu-", "gcc -O2 -g"),
        ("s390x-linux-gnu-", "gcc -O2 -g -gz"),
    ] {
        Built::new("a.c", PROGRAM, prefix, compiler).assert_found(compiler);
    }
}

#[test]
fn inlined_cpp_and_rust_are_demangled() {
    let cpp =
        PROGRAM.replace("static inline", "namespace shape { inline").replace("3;\n}", "3;\n} }");
    let cpp = cpp.replace("(i);\n}", "(i);\n} }").replace("    middle(x)", "    shape::middle(x)");
    let built = Built::new("a.cc", &cpp, "", "g++ -O2 -g");
    assert!(built
        .truth
        .contains(&"shape::inner a.cc:3 < shape::middle a.cc:7 < hidden a.cc:10".to_owned()));
    built.assert_found("C++");

    let rust = "\
        #![no_std]
        #[inline(always)] fn inner(x: &mut u32) { *x ^= 5; }
        #[inline(always)] fn middle(x: &mut u32) { inner(x) }
        #[no_mangle] pub fn hidden(x: &mut u32) { middle(x) }
        #[panic_handler] fn stop(_: &core::panic::PanicInfo) -> ! { loop {} }";
    for mangling in ["", "-Csymbol-mangling-version=v0"] {
        let built = Built::new(
            "a.rs",
            rust,
            "",
            &format!("rustc -O -g -Cpanic=abort --crate-type cdylib {mangling}"),
        );
        assert_eq!(built.found().0[0], "a::inner a.rs:2 < a::middle a.rs:3 < hidden a.rs:4");
    }
}

#[test]
fn a_return_address_has_the_line_of_its_call() {
    let built = Built::c("");
    let after = built.root.run(
        "objdump -d --disassemble=main prog | grep -A1 'call.*hidden' | tail -1 | cut -d: -f1",
    );
    let (mut symbolizer, samples) = built.root.sample("prog", &[hex(after.trim())]);
    let call =
        symbolizer.symbolize(&RawSample { user: &[returning(1, hex(after.trim()))], ..BLANK });
    assert!(symbolizer.read_debug_info(Duration::MAX));
    assert_eq!(
        [&samples[0], &call].map(|sample| describe(symbolizer.tables(), sample)),
        ["main a.c:15", "main a.c:14"]
    );
}

#[test]
fn new_tables_get_the_same_names_and_none_of_the_old_answers() {
    let built = Built::c("");
    let (mut symbolizer, _) = built.root.sample("prog", &[]);
    for (&address, truth) in built.addresses.iter().zip(&built.truth) {
        symbolizer.symbolize(&RawSample { user: &[interrupted(1, built.addresses[0])], ..BLANK });
        symbolizer.ask_for_debug_info();
        symbolizer.start_afresh();
        let sample = symbolizer.symbolize(&RawSample { user: &[interrupted(1, address)], ..BLANK });
        assert!(symbolizer.await_debug_info(Duration::MAX));
        assert!(describe(symbolizer.tables(), &sample).ends_with(" ?"));
        assert!(symbolizer.read_debug_info(Duration::MAX));
        assert_eq!(&describe(symbolizer.tables(), &sample), truth);
        symbolizer.start_afresh();
    }
}

#[test]
fn compressed_sections_are_read() {
    for kind in ["zlib", "zlib-gnu", "zstd"] {
        let built = Built::c("");
        built.root.run(&format!("objcopy --compress-debug-sections={kind} prog; readelf -tW prog | grep -E 'ZLIB|ZSTD|zdebug_info'"));
        built.assert_found(kind);
    }
}

#[test]
fn debug_files_are_found_in_each_place_and_each_root() {
    let (with_id, without) = (Built::c("").split(), Built::c("-Wl,--build-id=none").split());
    let by_id = with_id.path_by_build_id();
    let linked = ["bin/prog.debug", "bin/.debug/prog.debug", "usr/lib/debug/bin/prog.debug"];
    let cases = linked.iter().flat_map(|&place| [(&with_id, place), (&without, place)]);
    for (built, place) in cases.chain([(&with_id, by_id.as_str())]) {
        for root in ["", "proc/42/root/"] {
            built.root.run(&format!("install -D prog.debug {root}{place}"));
            built.assert_found(place);
            built.root.run(&format!("rm {root}{place}"));
            assert!(built.assert_unnamed().is_empty());
        }
    }
}

#[test]
fn links_are_followed_inside_the_root_and_a_fifo_is_passed_over() {
    let built = Built::c("").split();
    let place = format!("proc/42/root/{}", built.path_by_build_id());
    built.root.run(&format!(
        "mkdir -p $(dirname {place}) bin; mkfifo bin/prog.debug; ln -s $PWD/prog.debug {place}"
    ));
    built.assert_unnamed();
    built.root.run(&format!("mv prog.debug proc/42/root/real; ln -sf /real {place}"));
    built.assert_found("an absolute link");

    let roots = [built.root.path("proc/42/root")];
    let files = find_debug_files(&built.root.elf("prog"), Path::new("/bin/prog"), &roots);
    assert!(files
        .separate
        .unwrap()
        .symbols()
        .unwrap()
        .iter()
        .any(|symbol| symbol.name == b"hidden"));
}

#[test]
fn the_debug_file_of_another_build_is_refused() {
    for flags in ["", "-Wl,--build-id=none"] {
        let built = Built::c(flags).split();
        built.root.run(&format!("mkdir bin; gcc -O1 -g {flags} a.c -o bin/prog.debug"));
        assert_eq!(built.assert_unnamed(), ["/bin/prog: /bin/prog.debug is from another build"]);
    }
}

#[test]
fn what_dwz_moved_to_a_shared_file_is_found_or_missed_aloud() {
    let built = Built::c("");
    built.root.run("cp prog twin; dwz -m shared -M /usr/lib/debug/.dwz/shared prog twin");
    let built = built.split();
    // Debian's stripped programs keep the link, though they have no DWARF.
    built.root.run("objcopy --dump-section .gnu_debugaltlink=link twin");
    built.root.run("objcopy -R .gnu_debugaltlink --add-section .gnu_debugaltlink=link prog");
    assert!(built.assert_unnamed().is_empty());

    built.root.run("install -D prog.debug bin/prog.debug");
    let (found, warnings) = built.found();
    assert_ne!(found, built.truth);
    assert_eq!(
        warnings,
        ["/bin/prog: part of its DWARF is in /usr/lib/debug/.dwz/shared, which was not found"]
    );
    built.root.run("install -D shared usr/lib/debug/.dwz/shared");
    built.assert_found("dwz");
}

#[test]
fn a_label_in_a_debug_file_reaches_as_far_as_the_next_function() {
    let source = ".type bare, STT_FUNC; bare: nop; nop
        .cfi_startproc; nop; .cfi_endproc
        .section .note.GNU-stack";
    let root = Root::with(&[("a.c", PROGRAM), ("b.s", source)]);
    root.run("gcc -O2 a.c b.s -o prog; objcopy --only-keep-debug prog prog.debug");
    let bare = hex(root.run("nm prog | sed -n 's/ t bare$//p'").trim());
    root.run(
        "strip prog; objcopy --add-gnu-debuglink=prog.debug prog; mkdir bin; mv prog.debug bin",
    );
    let (symbolizer, samples) = root.sample("prog", &[bare, bare + 1, bare + 2]);
    let tables = symbolizer.tables();
    let name = |sample| {
        let function = tables.frames_of(sample).next().unwrap().function;
        function.map(|name| tables.name(name))
    };
    let bare = Some(&b"bare"[..]);
    assert_eq!(samples.iter().map(name).collect::<Vec<_>>(), [bare, bare, None]);
}

#[test]
fn mini_debug_info_gives_names() {
    let built = Built::c("").split();
    built.root.run("objcopy -S -K hidden -K main prog.debug mini; xz mini; objcopy --add-section .gnu_debugdata=mini.xz prog");
    let own_function =
        |it: &String| format!("{} ?", it.rsplit(" < ").next().unwrap().split(' ').next().unwrap());
    assert_eq!(built.found(), (built.truth.iter().map(own_function).collect(), Vec::new()));

    built
        .root
        .run("truncate -s -100 mini.xz; objcopy --update-section .gnu_debugdata=mini.xz prog");
    assert!(built.assert_unnamed()[0].contains("cannot read its debug symbols"));
}

#[test]
fn damaged_dwarf_costs_no_symbol() {
    let built = Built::c("");
    let whole = std::fs::read(built.root.path("prog")).unwrap();
    let offset = |name| {
        hex(built.root.run(&format!("objdump -h prog | awk '/ {name} / {{ print $6 }}'")).trim())
    };
    let dwarf = offset(".debug_aranges") as usize..offset(".debug_loclists") as usize;
    let (mut random, mut warned) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..300 {
        let mut bytes = whole.clone();
        (0..3).for_each(|_| bytes[random.usize(dwarf.clone())] = random.u8(..));
        std::fs::write(built.root.path("prog"), bytes).unwrap();
        let (found, warnings) = built.found();
        let is_named = |it: &String| {
            ["main ", "hidden "]
                .iter()
                .any(|name| it.rsplit(" < ").next().unwrap().starts_with(name))
        };
        assert!(found.iter().all(is_named), "{found:#?}");
        warned += warnings.len();
    }
    assert!(warned > 0);
}
