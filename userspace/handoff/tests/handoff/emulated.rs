// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Runs traps.c for another architecture under QEMU, and reads what it writes.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use runwind_elf::Elf;
use runwind_handoff::{Architecture, Chunk, Finished, Finisher, Mapping, Snapshot};

pub struct Trap {
    pub pc: u64,
    pub registers: [u64; 32],
    pub stack: Vec<u8>,
    /// The addresses of its frames, according to glibc.
    pub truth: Vec<u64>,
    pub in_plt: bool,
}

pub struct Run {
    pub name: String,
    pub architecture: Architecture,
    /// Object N is at index N - 1 of both. The program is the first.
    pub mappings: Vec<Mapping>,
    pub objects: Vec<Arc<Elf>>,
    pub without_cfi: Arc<Elf>,
    pub traps: Vec<Trap>,
}

pub fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn open(path: &Path) -> Arc<Elf> {
    Arc::new(Elf::from_bytes(std::fs::read(path).unwrap()).unwrap())
}

pub fn word(architecture: Architecture, bytes: &[u8]) -> u64 {
    let read =
        if architecture == Architecture::S390x { u64::from_be_bytes } else { u64::from_le_bytes };
    read(*bytes.first_chunk().unwrap())
}

impl Run {
    pub fn new(architecture: Architecture, flags: &str) -> Self {
        let (cpu, link) =
            if architecture == Architecture::S390x { ("s390x", 14) } else { ("aarch64", 30) };
        let folder = tempfile::tempdir().unwrap();
        let (program, bare) = (folder.path().join("traps"), folder.path().join("bare"));
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/handoff/traps.c");
        let tool = |name| Command::new(format!("{cpu}-linux-gnu-{name}"));
        output(tool("gcc").args(flags.split(' ')).args([source, "-o"]).arg(&program));
        output(
            tool("objcopy")
                .args(["-R", ".eh_frame", "-R", ".eh_frame_hdr"])
                .args([&program, &bare]),
        );
        let plt = open(&program).section(".plt").unwrap().filter(|_| !flags.contains("-static"));
        let plt = plt.map(|plt| [plt.address, plt.bytes.len() as u64]);
        let root = format!("/usr/{cpu}-linux-gnu");
        let mut qemu = Command::new(format!("qemu-{cpu}"));
        let written = output(
            qemu.args(["-L", &root]).arg(&program).args(plt.iter().flatten().map(u64::to_string)),
        );

        let mut rest = &written[..];
        let mut next = || {
            let size = word(architecture, rest.split_off(..8)?);
            rest.split_off(..size as usize)
        };
        let words = |bytes: &[u8]| -> Vec<_> {
            bytes.chunks(8).map(|bytes| word(architecture, bytes)).collect()
        };
        let (mut mappings, mut objects, mut traps) = (Vec::new(), Vec::new(), Vec::<Trap>::new());
        let mut vdso = 0..0;
        while let [start, end, file_offset] = words(next().unwrap())[..] {
            let name = Path::new(std::str::from_utf8(next().unwrap()).unwrap()).file_name();
            objects.push(match (name, next().unwrap()) {
                (None, _) => open(&program),
                (Some(name), []) => open(&Path::new(&root).join("lib").join(name)),
                (_, image) => {
                    vdso = start..end;
                    Arc::new(Elf::from_bytes(image.to_vec()).unwrap())
                }
            });
            mappings.push(Mapping {
                start,
                end,
                file_offset,
                object: objects.len() as u32,
                section: None,
            });
        }
        while let Some(state) = next().map(words) {
            let (pc, registers): (_, [u64; 32]) = (state[0], state[1..].try_into().unwrap());
            let mut truth: Vec<_> =
                words(next().unwrap()).into_iter().skip_while(|&address| address != pc).collect();
            let in_plt =
                plt.is_some_and(|[start, size]| pc.wrapping_sub(mappings[0].start + start) < size);
            if in_plt {
                // A stub has no CFI for glibc to use. Its caller's last trap was at the call.
                let call = traps.iter().rfind(|trap| !trap.in_plt).unwrap();
                truth = [&[pc, registers[link]], &call.truth[1..]].concat();
            }
            let in_vdso = |address: &u64| vdso.contains(address);
            if truth.last().is_some_and(in_vdso) {
                // glibc stops at QEMU's trampoline for s390x's older kind of signal frame. The
                // deepest handler so far was over the same callers.
                let handlers = traps.iter().filter(|trap| in_vdso(&trap.truth[1]));
                truth.extend(&handlers.max_by_key(|trap| trap.truth.len()).unwrap().truth[2..]);
            }
            traps.push(Trap { pc, registers, stack: next().unwrap().to_vec(), truth, in_plt });
        }
        assert!(traps.len() > 80, "{cpu} {flags}: {} traps", traps.len());
        Self {
            name: format!("{cpu} {flags}"),
            architecture,
            mappings,
            objects,
            without_cfi: open(&bare),
            traps,
        }
    }

    pub fn sp(&self, trap: &Trap) -> u64 {
        trap.registers[if self.architecture == Architecture::S390x { 15 } else { 31 }]
    }

    pub fn address(&self, object: u32, offset: u64) -> u64 {
        let Some(mapping) = self.mappings.iter().find(|mapping| mapping.object == object) else {
            return offset;
        };
        mapping.start - mapping.file_offset + offset
    }

    /// Finishes `trap` with `program` as the program's file, and with `tag` in SP's top byte.
    pub fn finish(
        &self,
        finisher: &mut Finisher,
        trap: &Trap,
        program: &Arc<Elf>,
        tag: u64,
    ) -> Finished {
        let (address, mut registers) = (self.sp(trap), trap.registers);
        registers[31] |= tag << 56;
        let signs = self.architecture == Architecture::Arm64;
        let snapshot = Snapshot {
            architecture: self.architecture,
            pc: trap.pc,
            registers,
            known_registers: u32::MAX,
            initial_sp: address + trap.stack.len() as u64 - 8,
            return_address_mask: u64::MAX >> if signs { 16 } else { 0 },
            hijacks: &[],
            stack_cut: false,
            walked: None,
            mappings: &self.mappings,
            memory: &[Chunk { address, bytes: &trap.stack }],
        };
        let elf =
            |object: u32| if object == 1 { program } else { &self.objects[object as usize - 1] };
        finisher.finish(&snapshot, &mut |object| Some(elf(object).clone()))
    }
}
