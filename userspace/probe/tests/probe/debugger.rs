// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs a program of any architecture with its probes, without the module. QEMU's debugger stub
//! stops at each, and the module's own interpreter runs their steps.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use runwind_client::Value as Fetched;
use runwind_core::fetch::{self, History, Machine, Space, Status, VALUE_BYTES};
use runwind_elf::Elf;
use runwind_probe::{Place, Plan, Probe, Program, SiteKind, Spec};
use tempfile::TempDir;

use crate::support::{build_in_folder, TESTS};

pub const CPUS: [&str; 3] = ["x86_64", "aarch64", "s390x"];
/// Where the stub lists each register of x86-64's, by its DWARF number.
const X86_ORDER: [usize; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// A program, or a library beside a program `main` that raises SIGTRAP once it has loaded that.
pub struct Built {
    pub program: Program,
    /// What its script printed.
    pub output: String,
    folder: TempDir,
    cpu: &'static str,
}

/// gcc and clang, for each architecture.
pub fn compilers() -> impl Iterator<Item = (&'static str, String)> {
    let both = |cpu| [format!("{cpu}-linux-gnu-gcc"), format!("clang --target={cpu}-linux-gnu")];
    CPUS.into_iter().flat_map(move |cpu| both(cpu).map(|compiler| (cpu, compiler)))
}

impl Built {
    /// `script` runs with a copy of the test programs' sources, and leaves a file `out`.
    pub fn new(cpu: &'static str, script: &str) -> Self {
        let (folder, program, output) =
            build_in_folder(&format!("cp {TESTS}/programs/* .\n{script}"));
        Self { program, output, folder, cpu }
    }

    pub fn plan(&self, spec: &str) -> Plan {
        self.plan_numbered(spec, 0)
    }

    fn plan_numbered(&self, text: &str, number: usize) -> Plan {
        let mut spec: Spec = format!("out:{text}").parse().unwrap();
        spec.usage.number = number as u32;
        self.program.plan(&spec).unwrap_or_else(|error| panic!("{text}: {error}"))
    }

    /// The hits of each spec, which lacks its OBJECT. A hit is its values, with blanks between them,
    /// after `tail` if it is a tail call.
    pub fn hits<const N: usize>(&self, specs: [&str; N]) -> [Vec<String>; N] {
        let plans: [_; N] = std::array::from_fn(|number| self.plan_numbered(specs[number], number));
        let stub = Stub::start(self);
        let elf = Elf::open(File::open(self.folder.path().join("out")).unwrap()).unwrap();
        let mut probes = BTreeMap::<u64, Vec<(usize, &Probe)>>::new();
        for (spec, plan) in plans.iter().enumerate() {
            for probe in &plan.probes {
                let Place::File(offset) = probe.place else { unreachable!() };
                let address = stub.bias + elf.address_of(offset).unwrap();
                probes.entry(address).or_default().push((spec, probe));
            }
        }
        for address in probes.keys() {
            assert_eq!(stub.ask(&format!("Z0,{address:x},1")), "OK");
        }
        let (mut hits, keys) = (specs.map(|_| Vec::new()), Keys::default());
        loop {
            let stop = stub.ask("c");
            if !stop.starts_with("T05") {
                assert_eq!(stop, "W00");
                return hits;
            }
            let thread = Thread { registers: bytes_of(&stub.ask("g")), stub: &stub };
            // As in the kernel, the probe that came last runs first.
            for &(spec, probe) in probes[&thread.address()].iter().rev() {
                let mut room = [0; VALUE_BYTES];
                let Some(size) = fetch::run(&probe.steps, &thread, &keys, &mut room) else {
                    continue;
                };
                let mut values = values_in(&room[..size]).into_iter();
                let shown =
                    probe.arguments.iter().map(|argument| argument.value(&mut values).to_string());
                let mark = (probe.kind == SiteKind::TailCall).then(|| "tail".to_owned());
                hits[spec].push(mark.into_iter().chain(shown).collect::<Vec<_>>().join(" "));
            }
            stub.ask("s");
        }
    }
}

#[derive(Default)]
pub struct Keys(RefCell<BTreeMap<u64, u64>>);

impl History for Keys {
    fn now(&self) -> u64 {
        unreachable!("no call is timed")
    }

    fn keep(&self, key: u64, word: u64) -> bool {
        self.0.borrow_mut().insert(key, word);
        true
    }

    fn take(&self, key: u64) -> Option<u64> {
        self.0.borrow_mut().remove(&key)
    }

    fn sample(&self, _: u64, _: u64, _: u64) -> u64 {
        unreachable!("no hit is sampled")
    }
}

fn bytes_of(hex: &str) -> Vec<u8> {
    (0..hex.len() / 2).map_while(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).ok()).collect()
}

fn values_in(mut bytes: &[u8]) -> Vec<Fetched<'_>> {
    let mut values = Vec::new();
    while let Some((header, rest)) = bytes.split_first_chunk::<8>() {
        let [status, length] =
            [0, 4].map(|at| u32::from_ne_bytes(header[at..][..4].try_into().unwrap()));
        let value = &rest[..length as usize];
        values.push(match status {
            _ if status == Status::Whole as u32 => Fetched::Whole(value),
            _ if status == Status::Cut as u32 => Fetched::Cut(value),
            _ => Fetched::Fault,
        });
        bytes = &rest[value.len().next_multiple_of(8)..];
    }
    values
}

struct Stub {
    qemu: Child,
    socket: RefCell<BufReader<UnixStream>>,
    cpu: &'static str,
    /// What is added to link-time addresses.
    bias: u64,
}

impl Stub {
    fn start(Built { folder, cpu, .. }: &Built) -> Self {
        let is_library = folder.path().join("main").exists();
        let path = folder.path().join("stub");
        let _ = fs::remove_file(&path);
        let mut qemu = Command::new(format!("qemu-{cpu}"));
        qemu.arg("-g").arg(&path).arg(if is_library { "./main" } else { "./out" });
        // The stub cannot pass on the signals with which Go preempts a thread.
        qemu.env("GODEBUG", "asyncpreemptoff=1").current_dir(folder).stdout(Stdio::null());
        let qemu = qemu.spawn().unwrap();
        let connect = |_| {
            std::thread::sleep(Duration::from_millis(5));
            UnixStream::connect(&path).ok()
        };
        let socket = (0..12_000).find_map(connect).expect("QEMU listens");
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let mut stub = Self { qemu, socket: RefCell::new(BufReader::new(socket)), cpu, bias: 0 };
        if is_library {
            stub.ask("c");
            let maps = fs::read_to_string(format!("/proc/{}/maps", stub.qemu.id())).unwrap();
            let first = maps.lines().find(|line| line.ends_with("/out")).unwrap();
            stub.bias = u64::from_str_radix(first.split('-').next().unwrap(), 16).unwrap();
        }
        stub
    }

    fn ask(&self, question: &str) -> String {
        let socket = &mut *self.socket.borrow_mut();
        let sum = question.bytes().fold(0, u8::wrapping_add);
        socket.get_mut().write_all(format!("${question}#{sum:02x}").as_bytes()).unwrap();
        let mut answer = Vec::new();
        socket.skip_until(b'$').unwrap();
        socket.read_until(b'#', &mut answer).unwrap();
        socket.read_exact(&mut [0; 2]).unwrap();
        // After its last answer, QEMU does not wait for this.
        let _ = socket.get_mut().write_all(b"+");
        String::from_utf8_lossy(&answer).trim_end_matches('#').to_owned()
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}

struct Thread<'a> {
    registers: Vec<u8>,
    stub: &'a Stub,
}

impl Thread<'_> {
    /// The word that the stub lists at the index for x86-64, for arm64 or for s390x.
    fn word(&self, [x86, arm64, s390x]: [usize; 3]) -> u64 {
        let bytes = |index: usize| {
            let mut word = [0; 8];
            word.iter_mut().zip(&self.registers[8 * index..]).for_each(|(to, from)| *to = *from);
            word
        };
        match self.stub.cpu {
            "x86_64" => u64::from_le_bytes(bytes(x86)),
            "aarch64" => u64::from_le_bytes(bytes(arm64)),
            _ => u64::from_be_bytes(bytes(s390x)),
        }
    }
}

impl Machine for Thread<'_> {
    fn register(&self, number: u64) -> Option<u64> {
        let number = number as usize;
        Some(self.word([X86_ORDER[number % 16], number, number + 2]))
    }

    fn address(&self) -> u64 {
        self.word([16, 32, 1])
    }

    fn flags(&self) -> u64 {
        self.word([17, 33, 0])
    }

    fn read(&self, _: Space, address: u64, buffer: &mut [u8]) -> bool {
        let mut bytes = bytes_of(&self.stub.ask(&format!("m{address:x},{:x}", buffer.len())));
        // The interpreter takes numbers in the host's byte order. A string is read up to the end of
        // a block of 64 bytes, so the programs keep theirs at the start of one.
        if self.stub.cpu == "s390x" && buffer.len() <= 8 {
            bytes.reverse();
        }
        let is_read = bytes.len() == buffer.len();
        if is_read {
            buffer.copy_from_slice(&bytes);
        }
        is_read
    }
}
