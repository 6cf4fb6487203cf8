// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the module and the collector would make of a stopped thread.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::io::IoSliceMut;
use std::sync::atomic::AtomicU64;

use nix::libc::user_regs_struct;
use nix::sys::ptrace;
use nix::sys::uio::{process_vm_readv, RemoteIoVec};
use nix::unistd::Pid;
use runwind_client::{uapi, Code, Values};
use runwind_core::fetch::{validate_interpreter, Machine, Space};
use runwind_core::interpreter::{
    self, Definitions, Entry, Instruction, KnownCode, Links, Slot, Stop, Thread,
};
use runwind_core::step::Cursor;
use runwind_handoff::End;
use runwind_oracle::{Unwinder, Unwound, Userspace};
use runwind_runtimes::{Interpreter, NativeFrame, NativeStack};
use runwind_symbols::{InterpretedFrame, SourceFunctions};

use crate::notes::Call;

const DEPTH: usize = 1024;
/// Some interpreters have several native frames for each of their own.
const NATIVE_DEPTH: usize = 16 * DEPTH;
const PAGE: u64 = 4096;

/// A frame of either kind.
#[derive(Clone, Debug)]
pub enum Seen {
    Interpreted(Call),
    /// The name of its file, and whether it is the interpreter's own.
    Native(String, bool),
}

pub fn calls(stack: &[Seen]) -> Vec<Call> {
    let calls = stack.iter().filter_map(|frame| match frame {
        Seen::Interpreted(call) => Some(call.clone()),
        Seen::Native(..) => None,
    });
    calls.collect()
}

struct Described {
    interpreter: Interpreter,
    instructions: Vec<Instruction>,
    slots: Vec<Slot>,
    hints: Vec<AtomicU64>,
    defined: u32,
}

impl Described {
    fn new(interpreter: Interpreter) -> Self {
        let steps = interpreter.steps();
        validate_interpreter(&steps, 16).unwrap();
        let mut instructions = vec![Instruction::default(); steps.len()];
        let count = interpreter::compile(&steps, &mut instructions).unwrap();
        instructions.truncate(count);
        let slots = (0..1 << 14).map(|_| Slot::default()).collect();
        let hints = (0..64).map(|_| AtomicU64::default()).collect();
        Self { interpreter, instructions, slots, hints, defined: 0 }
    }
}

pub struct Observer {
    native: Userspace,
    objects: HashMap<u32, Option<Described>>,
    /// How many stacks have had native frames missing.
    pub incomplete: usize,
}

impl Observer {
    pub fn new() -> Self {
        Self {
            native: Userspace::finisher_to_depth(NATIVE_DEPTH),
            objects: HashMap::new(),
            incomplete: 0,
        }
    }

    pub fn mappings_changed(&mut self) {
        self.native.mappings_changed();
    }

    /// The object that has the interpreter, its entries, and why they end.
    fn run_steps(&mut self, process: u32, tid: Pid) -> (u32, Vec<Entry>, Stop) {
        let (space, files) = self.native.mappings(tid.as_raw()).unwrap();
        let mapping = space.code.iter().find(|mapping| {
            let recognise =
                || Interpreter::recognise(&*files.elf(mapping.object)?).map(Described::new);
            let described = self.objects.entry(mapping.object).or_insert_with(recognise);
            described.as_ref().is_some_and(|Described { interpreter, .. }| {
                let start = files.elf(mapping.object).unwrap().address_of(mapping.file_offset);
                interpreter.remapped_code().iter().all(|code| Some(code.start) != start)
            })
        });
        let mapping = mapping.expect("the process has an interpreter");
        let elf = files.elf(mapping.object).unwrap();
        let code = elf.segments().iter().find(|segment| segment.executable).unwrap();
        let bias =
            (mapping.start - mapping.file_offset + code.file_offset).wrapping_sub(code.address);

        let object = mapping.object;
        let Described { interpreter, instructions, slots, hints, defined } =
            self.objects.get_mut(&object).unwrap().as_mut().unwrap();
        let (registers, pages) = (ptrace::getregs(tid).unwrap(), RefCell::default());
        let (native, generated) = (RefCell::new(&mut self.native), OnceCell::new());
        let thread = Stopped { tid, registers, native, generated, bias, pages };
        let known = KnownCode(slots);
        let described =
            interpreter::Interpreter { instructions, known, hints, process, program: 0 };
        let mut sender = Sender { interpreter, defined, values: Vec::new() };
        let mut entries = vec![[0; 2]; 2 * DEPTH + 2];
        let (count, stop) =
            interpreter::walk(&described, &thread, &mut sender, &mut entries, DEPTH);
        entries.truncate(count);
        (object, entries, stop)
    }

    /// The frames of the thread `tid` of `process`, innermost first.
    pub fn stack(&mut self, process: u32, tid: Pid) -> Vec<Seen> {
        let (object, entries, stop) = self.run_steps(process, tid);
        let links = Some(Links(&entries)).filter(|links| links.exist());
        let Unwound { finished, stack_pointers, files, .. } =
            self.native.stack(tid.as_raw(), links).unwrap();
        let frames = finished.frames.iter().zip(stack_pointers);
        let frames = Vec::from_iter(frames.map(|(frame, &sp)| NativeFrame {
            object: frame.object,
            offset: frame.address().for_lookup(),
            sp,
        }));
        let native = NativeStack { frames: &frames, is_complete: finished.end == End::Outermost };
        self.incomplete += usize::from(!native.is_complete);

        let interpreter = &self.objects[&object].as_ref().unwrap().interpreter;
        let entries = Vec::from_iter(
            entries.iter().map(|&[position, code]| uapi::rust_unwind_entry { position, code }),
        );
        let mut placed = Vec::new();
        interpreter.place(object, native, Some((&entries, stop as u32)), &mut placed);

        let interpreted = placed.iter().map(|placed| {
            (placed.callee_count, Seen::Interpreted(call(interpreter, placed.frame)))
        });
        let native = frames.iter().enumerate().map(|(index, frame)| {
            let file = files.name(frame.object).unwrap_or_default().rsplit('/').next().unwrap();
            (
                index,
                Seen::Native(
                    file.to_owned(),
                    interpreter.owns(
                        object,
                        frame,
                        placed.iter().any(|placed| placed.callee_count == index),
                    ),
                ),
            )
        });
        let mut all = Vec::from_iter(interpreted.chain(native));
        all.sort_by_key(|&(index, _)| index);
        all.into_iter().map(|(_, frame)| frame).collect()
    }
}

fn call(interpreter: &Interpreter, frame: InterpretedFrame) -> Call {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    match frame {
        InterpretedFrame::Call { function, line } => {
            let function = interpreter.get(function).unwrap();
            Call { name: text(&function.name), file: text(&function.file), line }
        }
        InterpretedFrame::Omitted(reason) => {
            Call { name: format!("[{reason:?}]"), file: String::new(), line: 0 }
        }
    }
}

struct Stopped<'a> {
    tid: Pid,
    registers: user_regs_struct,
    native: RefCell<&'a mut Userspace>,
    generated: OnceCell<Option<Cursor>>,
    bias: u64,
    pages: RefCell<HashMap<u64, Option<Vec<u8>>>>,
}

/// `size` bytes of the memory of `tid`.
pub fn read(tid: Pid, address: u64, size: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    let remote = RemoteIoVec { base: address as usize, len: bytes.len() };
    let length = process_vm_readv(tid, &mut [IoSliceMut::new(&mut bytes)], &[remote]).ok()?;
    (length == bytes.len()).then_some(bytes)
}

impl Machine for Stopped<'_> {
    fn register(&self, number: u64) -> Option<u64> {
        let r = &self.registers;
        let all = [
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
            r.r12, r.r13, r.r14, r.r15,
        ];
        all.get(number as usize).copied()
    }

    fn address(&self) -> u64 {
        self.bias
    }

    fn flags(&self) -> u64 {
        0
    }

    fn read(&self, _: Space, address: u64, buffer: &mut [u8]) -> bool {
        let (mut pages, mut address, mut rest) = (self.pages.borrow_mut(), address, buffer);
        while !rest.is_empty() {
            let start = address / PAGE * PAGE;
            let Some(page) = pages.entry(start).or_insert_with(|| read(self.tid, start, PAGE))
            else {
                return false;
            };
            let size = rest.len().min((start + PAGE - address) as usize);
            rest.split_off_mut(..size)
                .unwrap()
                .copy_from_slice(&page[(address - start) as usize..][..size]);
            address += size as u64;
        }
        true
    }
}

impl Thread for Stopped<'_> {
    fn thread_pointer(&self) -> u64 {
        self.registers.fs_base
    }

    fn pc(&self) -> u64 {
        self.registers.rip
    }

    fn undescribed(&self) -> Option<Cursor> {
        *self.generated.get_or_init(|| {
            let mut native = self.native.borrow_mut();
            native.stack(self.tid.as_raw(), Some(Links::default())).unwrap().generated
        })
    }
}

struct Sender<'a> {
    interpreter: &'a Interpreter,
    defined: &'a mut u32,
    values: Vec<u8>,
}

impl Definitions for Sender<'_> {
    fn room(&mut self, size: usize) -> Result<&mut [u8], Stop> {
        self.values.resize(size, 0);
        Ok(&mut self.values)
    }

    fn send(&mut self, address: u64, size: usize) -> Result<u32, Stop> {
        *self.defined += 1;
        let fields =
            uapi::rust_unwind_code { number: *self.defined, address, ..Default::default() };
        self.interpreter.define(Code { fields, values: Values::new(&self.values[..size]) });
        Ok(*self.defined)
    }
}
