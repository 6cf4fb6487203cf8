// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Recordings with chosen samples, of programs that a test has built.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use runwind_core::trace;
use runwind_elf::Elf;
use runwind_profile::{
    pack_frame, CodeAddress, Description, Format, Frame, FrameKind, Language, Losses, Method,
    ObjectId, Output, Place, Quantity, Rate, RawSample, Sample, StackId, Symbolizer,
};

use crate::sframe::Shell;

pub const KERNEL_TEXT: u64 = 0xffff_ffff_8100_0000;

pub struct Recording {
    folder: PathBuf,
    symbolizer: Symbolizer,
    object_count: u32,
    samples: Vec<Sample>,
    pub description: Description,
    pub losses: Losses,
}

pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim().trim_start_matches("0x"), 16).expect(text)
}

/// The addresses of a function, by nm.
pub fn symbol(shell: &Shell, program: &str, name: &str) -> std::ops::Range<u64> {
    let line = shell.run(&format!("nm -S {program} | grep ' {name}$'"));
    let [start, size] = [0, 1].map(|field| hex(line.split(' ').nth(field).unwrap()));
    start..start + size
}

impl Recording {
    pub fn new(shell: &Shell) -> Self {
        Self {
            folder: shell.0.path().to_owned(),
            symbolizer: Symbolizer::default(),
            object_count: 0,
            samples: Vec::new(),
            description: Description::starting_now(
                "cpu-clock",
                Quantity::CpuTime,
                Rate::Frequency(1000),
            ),
            losses: Losses::default(),
        }
    }

    /// The frame at a link-time address of `program`, named as `record` names it.
    pub fn native(&mut self, program: &str, address: CodeAddress) -> Frame {
        let path = self.folder.join(program);
        let elf = Arc::new(Elf::open(File::open(&path).unwrap()).unwrap());
        let call = address.for_lookup();
        let offset = elf.file_offset_of(call).unwrap() + (address.value() - call);
        self.object_count += 1;
        let (object, interrupted) = (self.object_count, call == address.value());
        let name = path.into_os_string().into_encoded_bytes();
        self.symbolizer.add_object(ObjectId::new(object).unwrap(), name, Some(elf));
        let user =
            &[pack_frame(trace::Frame { offset, object, method: Method::Table, interrupted })];
        let sample = self.symbolizer.symbolize(&RawSample { user, ..RawSample::BLANK });
        assert!(self.symbolizer.read_debug_info(Duration::MAX));
        *self.symbolizer.tables().frames_of(&sample).next().unwrap()
    }

    /// A frame 8 bytes into a function that no file has.
    pub fn named(&mut self, kind: FrameKind, name: impl AsRef<[u8]>, start: u64) -> Frame {
        let tables = self.symbolizer.tables_mut();
        let is_kernel = kind == FrameKind::Kernel;
        Frame {
            function: Some(tables.add_name(name.as_ref())),
            object: is_kernel.then(|| tables.add_name(b"[kernel]")),
            build_id: is_kernel.then(|| tables.add_name(&[0xab; 20])),
            function_start: start,
            ..Frame::new(kind, CodeAddress::Instruction(start + 8), None)
        }
    }

    /// A call of a Python function that is defined on the first of `lines`, and runs the second.
    pub fn python(&mut self, name: &str, file: &str, [first_line, line]: [u32; 2]) -> Frame {
        let (tables, path) = (self.symbolizer.tables_mut(), self.folder.join(file));
        let file = Some(tables.add_name(path.as_os_str().as_encoded_bytes()));
        let kind = FrameKind::Interpreted(Some(Language::Python));
        Frame {
            function: Some(tables.add_name(name.as_bytes())),
            place: Some(tables.add_place(Place { file, line, first_line, ..Place::default() })),
            ..Frame::new(kind, CodeAddress::Return(0), None)
        }
    }

    /// Adds a complete sample of process 42, a millisecond after the last. The innermost frame is first.
    pub fn add(&mut self, comm: impl AsRef<[u8]>, frames: &[Frame]) -> &mut Sample {
        let tables = self.symbolizer.tables_mut();
        let [mut kernel, mut user] = [StackId::EMPTY; 2];
        for &frame in frames.iter().rev() {
            let stack = if frame.kind == FrameKind::Kernel { &mut kernel } else { &mut user };
            let frame = tables.add_frame(frame);
            *stack = tables.add_stack(*stack, frame);
        }
        let time = (1001 + self.samples.len() as u64) * 1_000_000;
        let raw = RawSample { time, pid: 42, tid: 42, ..RawSample::BLANK };
        self.samples.push(Sample::new(&raw, tables.add_name(comm.as_ref()), kernel, user));
        self.samples.last_mut().unwrap()
    }

    /// Writes `runwind.data`.
    pub fn save(&self) {
        let output = Output::with_format(&self.folder.join("runwind.data"), Format::Recording);
        let (mut output, tables) =
            (output.unwrap().described(self.description.clone()), self.symbolizer.tables());
        self.samples.iter().for_each(|sample| output.write(tables, sample).unwrap());
        output.set_losses(self.losses);
        output.finish(tables).unwrap();
    }
}
