// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Rules from the function table that every Go program carries, stripped or not.
//!
//! It gives the frame's size at each instruction, so it is exact in prologues and in leaves
//! without a frame, where the frame pointer alone would skip a caller.

use gimli::Endianity;
use runwind_elf::Elf;

use crate::arch::Arch;
use crate::code::Code;
use crate::reader::{Family, Reader};
use crate::rule::{Rule, Value};

/// The magic number of each layout (Go 1.18, and 1.20 on), and where its functions keep flags.
const LAYOUTS: [(u64, usize); 2] = [(0xffff_fff0, 37), (0xffff_fff1, 41)];
/// Where the header has the unit that lengths of code are counted in.
const QUANTUM_FIELD: usize = 6;
/// Where a function keeps the offsets of its name and of its frame sizes.
const NAME_FIELD: usize = 4;
const SIZES_FIELD: usize = 16;
/// The flag of a function that writes SP in a way that the frame sizes do not show.
const WRITES_SP: u8 = 2;
/// `push %rbp; mov %rsp, %rbp`
const FRAME_POINTER_PROLOGUE: &[u8] = &[0x55, 0x48, 0x89, 0xe5];

pub struct GoTable {
    arch: &'static Arch,
    bytes: Vec<u8>,
    flags_field: usize,
    quantum: u8,
    text: u64,
    names: usize,
    sizes: usize,
    functions: usize,
    /// The start of each function and the end of the last, measured from `text`.
    starts: Vec<u32>,
}

struct Function<'a> {
    start: u64,
    name: &'a [u8],
    flags: u8,
    quantum: u8,
    sizes: &'a [u8],
}

fn number(arch: &Arch, bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    let mut endian = arch.endian;
    Some(endian.read_uint(bytes.get(offset..)?.get(..size)?))
}

impl GoTable {
    pub fn read(arch: &'static Arch, elf: &Elf) -> Option<Self> {
        let section = |name| elf.section(name).ok().flatten();
        let bytes = section(".gopclntab").or_else(|| section(".data.rel.ro.gopclntab"))?.bytes;
        let magic = number(arch, &bytes, 0, 4)?;
        let quantum = *bytes.get(QUANTUM_FIELD)?;
        let &(_, flags_field) = LAYOUTS.iter().find(|(known, _)| *known == magic)?;
        let word = usize::from(arch.word);
        let field = |index: usize| number(arch, &bytes, 8 + index * word, word);
        let offset = |index| usize::try_from(field(index)?).ok().filter(|&at| at <= bytes.len());
        let (count, functions) = (offset(0)?, offset(7)?);
        let starts =
            (0..=count).map(|index| Some(number(arch, &bytes, functions + 8 * index, 4)? as u32));
        let text = field(2).filter(|&text| text != 0).or_else(|| {
            // The field is left for the dynamic linker to fill, or is not used.
            let symbols = elf.symbols().ok()?;
            let named = symbols.iter().find(|symbol| symbol.name == b"runtime.text");
            named.map(|symbol| symbol.address).or_else(|| {
                // Only Go's own linker puts Go's code first. Any other adds the C runtime's _init.
                section(".init").is_none().then(|| Some(section(".text")?.address))?
            })
        })?;
        let (names, sizes, starts) = (offset(3)?, offset(6)?, starts.collect::<Option<_>>()?);
        Some(Self { arch, bytes, flags_field, quantum, text, names, sizes, functions, starts })
    }

    fn function(&self, address: u64) -> Option<Function<'_>> {
        let offset = u32::try_from(address.checked_sub(self.text)?).ok()?;
        let next = self.starts.partition_point(|&start| start <= offset);
        let index = next.checked_sub(1).filter(|_| next < self.starts.len())?;
        let field = |at: usize| Some(number(self.arch, &self.bytes, at, 4)? as usize);
        let record = self.functions + field(self.functions + 8 * index + 4)?;
        let name = self.bytes.get(self.names + field(record + NAME_FIELD)?..)?;
        let sizes = field(record + SIZES_FIELD).filter(|&sizes| sizes != 0)?;
        Some(Function {
            start: self.text + u64::from(self.starts[index]),
            name: name.split(|&byte| byte == 0).next()?,
            flags: *self.bytes.get(record + self.flags_field)?,
            quantum: self.quantum,
            sizes: self.bytes.get(self.sizes + sizes..)?,
        })
    }

    pub fn contains(&self, address: u64) -> bool {
        self.function(address).is_some()
    }

    /// Whether the runtime plants a return address in the function at `address`.
    pub fn is_planted(&self, address: u64) -> bool {
        self.function(address).is_some_and(|function| function.name == b"runtime.goexit")
    }

    /// Whether `address` is in Go code that may leave its stack, so that reading it would mislead.
    pub fn leaves_stack(&self, address: u64) -> bool {
        self.function(address).is_some_and(|function| {
            (function.flags & WRITES_SP != 0 && function.name != b"runtime.clone")
                || (function.is_injected() && function.frame_size(address).is_none())
        })
    }

    /// The rule for a frame at `pc`.
    pub fn rule(&self, reader: &Reader, pc: u64, interrupted: bool) -> Option<Rule> {
        let address = pc.checked_sub(u64::from(!interrupted))?;
        let function = self.function(address)?;
        match function.name {
            b"runtime.goexit" | b"runtime.mstart" | b"runtime.rt0_go" => {
                return Some(Rule::OUTERMOST)
            }
            // These two leave the goroutine behind, and call on with an empty system stack.
            b"runtime.mcall" | b"runtime.morestack" if !interrupted => {
                return Some(Rule::OUTERMOST)
            }
            _ => {}
        }
        let size = function.frame_size(address)?;
        let Family::Link(dialect) = &self.arch.family else {
            return self.x86_rule(reader.code, &function, address, size);
        };
        if function.flags & WRITES_SP != 0 && address != function.start {
            // These call the vDSO on the system stack, with their own SP in a register.
            matches!(function.name, b"runtime.nanotime1" | b"runtime.walltime").then_some(())?;
            let rule = reader.instructions.infer(pc, interrupted).into_iter().next()?;
            return Some(Rule { switches_stack: true, ..rule });
        }
        // A function with a frame keeps its return address at SP.
        let (arch, sp) = (self.arch, Value::Register(self.arch.sp, 0));
        let ra = if size == 0 { Value::Register(dialect.link, 0) } else { sp.clone().load() };
        let mut rule = Rule::new(sp.plus(size - arch.sp_off), ra);
        rule.saved.extend(arch.callee_saved.iter().map(|&register| (register, Value::Unknown)));
        if function.is_injected() {
            // The handler has pushed the link register, to have room for the interrupted address.
            rule.saved.push((dialect.link, sp.plus(size).load()));
            (rule.cfa, rule.interrupts) = (rule.cfa.plus(dialect.stack_alignment), true);
        }
        Some(rule)
    }

    fn x86_rule(
        &self,
        code: &dyn Code,
        function: &Function,
        address: u64,
        size: i64,
    ) -> Option<Rule> {
        let arch = self.arch;
        if function.flags & WRITES_SP != 0 && address != function.start {
            if !code.holds(function.start, FRAME_POINTER_PROLOGUE) {
                return None;
            }
            if size != 0 && address >= function.start + FRAME_POINTER_PROLOGUE.len() as u64 {
                return Some(Rule { switches_stack: true, ..arch.frame_pointer_rule() });
            }
        }
        let mut rule = arch.pushed_fp_rule(Value::Register(arch.sp, size + i64::from(arch.word)));
        if size == 0 {
            rule.saved.retain(|(register, _)| *register != arch.fp);
        } else if arch.word != 8 {
            // Go keeps no frame pointer on 32-bit x86.
            rule.saved.iter_mut().for_each(|(_, value)| *value = Value::Unknown);
        }
        rule.interrupts = function.is_injected();
        Some(rule)
    }
}

impl Function<'_> {
    /// Whether a signal handler makes it look as if the interrupted instruction had called this.
    fn is_injected(&self) -> bool {
        matches!(self.name, b"runtime.asyncPreempt" | b"runtime.sigpanic" | b"runtime.sigpanic0")
    }

    /// How far the function has lowered SP at `address`.
    fn frame_size(&self, address: u64) -> Option<i64> {
        let mut steps = gimli::EndianSlice::new(self.sizes, gimli::LittleEndian);
        let mut next = || u32::try_from(gimli::leb128::read::unsigned(&mut steps).ok()?).ok();
        let (mut size, mut end) = (-1i32, self.start);
        while end <= address {
            // Each step is a change of size, with its sign in the lowest bit, and a length.
            let change = next().filter(|&change| change != 0)?;
            size = size.checked_add((change >> 1) as i32 ^ -((change & 1) as i32))?;
            end = end.checked_add(u64::from(next()?) * u64::from(self.quantum))?;
        }
        (size >= 0).then_some(size.into())
    }
}
