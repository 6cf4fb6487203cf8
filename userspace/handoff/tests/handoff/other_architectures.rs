// SPDX-License-Identifier: GPL-2.0 OR MIT

//! arm64 and s390x: the finisher, and the core over converted tables, against glibc's backtrace().

use std::sync::LazyLock;

use runwind_core::address::{Address, CodeAddress, SectionOffset};
use runwind_core::arch::{Arch, Arm64, Convention, S390x, SignalFrame};
use runwind_core::frame_cache::FrameCache;
use runwind_core::rule::Register;
use runwind_core::rule_cache::RuleCache;
use runwind_core::sframe::{Abi, Error};
use runwind_core::step::{Cursor, Fault, Memory, Registers};
use runwind_core::trace;
use runwind_core::walk::{walk, CodeMap, Found, Region, Rules};
use runwind_elf::{convert, Elf, Table};
use runwind_handoff::{Architecture, End, Finisher, Frame, Method};

use crate::emulated::{word, Run, Trap};

static RUNS: LazyLock<Vec<Run>> = LazyLock::new(|| {
    let builds = [
        (Architecture::Arm64, "-O0"),
        (Architecture::Arm64, "-O2 -mbranch-protection=standard -static"),
        (Architecture::Arm64, "-O2 -mbranch-protection=pac-ret+b-key"),
        (Architecture::S390x, "-O0 -static"),
        (Architecture::S390x, "-O2"),
    ];
    builds.map(|(architecture, flags)| Run::new(architecture, flags)).into()
});

fn addresses(run: &Run, frames: &[Frame]) -> Vec<u64> {
    frames.iter().map(|frame| run.address(frame.object, frame.offset)).collect()
}

/// Checks the finisher at every trap of `run`, and counts the frames that `method` found.
fn check_finisher(run: &Run, with_cfi: bool, tag: u64, method: Method) -> usize {
    let program = if with_cfi { &run.objects[0] } else { &run.without_cfi };
    let mut finisher = Finisher::new(100);
    let count = |trap: &Trap| {
        let finished = run.finish(&mut finisher, trap, program, tag);
        let (found, truth) = (addresses(run, &finished.frames), &trap.truth);
        assert!(
            (&found, finished.end) == (truth, End::Outermost),
            "{}: {finished:x?}, not {truth:x?}",
            run.name
        );
        finished.frames.iter().filter(|frame| frame.method == method).count()
    };
    run.traps.iter().map(count).sum()
}

#[test]
fn the_finisher_is_right_at_every_instruction() {
    for run in RUNS.iter() {
        assert!(check_finisher(run, true, 0, Method::Signal) > 0);
        assert_eq!(run.traps.iter().any(|trap| trap.in_plt), !run.name.contains("-static"));
    }
}

#[test]
fn instructions_stand_in_for_a_programs_cfi() {
    for run in RUNS.iter().filter(|run| !run.name.contains("-static")) {
        assert!(check_finisher(run, false, 0, Method::Inferred) >= run.traps.len());
    }
}

#[test]
fn without_any_cfi_a_stack_is_true_as_far_as_it_goes() {
    for run in RUNS.iter().filter(|run| run.name.contains("-static")) {
        let mut finisher = Finisher::new(100);
        for trap in &run.traps {
            let finished = run.finish(&mut finisher, trap, &run.without_cfi, 0);
            let (found, truth) = (addresses(run, &finished.frames), &trap.truth);
            assert!(
                found.len() > 1 && truth.starts_with(&found),
                "{}: {found:x?}, not {truth:x?}",
                run.name
            );
            assert_eq!(finished.end == End::Outermost, found == *truth, "{}: {truth:x?}", run.name);
        }
    }
}

#[test]
fn its_prologue_leads_out_of_a_function_that_never_returns() {
    for architecture in [Architecture::Arm64, Architecture::S390x] {
        let run = Run::new(architecture, "-O1 -DENDLESS -fomit-frame-pointer");
        assert_eq!(check_finisher(&run, false, 0, Method::FramePointer), 0);
    }
}

#[test]
fn the_chain_of_frames_leads_out_of_one_whose_prologue_is_out_of_reach() {
    for (architecture, chain) in
        [(Architecture::Arm64, "-fno-omit-frame-pointer"), (Architecture::S390x, "-mbackchain")]
    {
        let run = Run::new(architecture, &format!("-O1 -DENDLESS -DLONG {chain}"));
        assert!(check_finisher(&run, false, 0, Method::FramePointer) > 0);
    }
}

/// Whether a thread at `offset` in `object`, with `value` in every register, has no caller.
fn is_outermost(run: &Run, object: u32, offset: u64, value: u64) -> bool {
    let pc = run.address(object, offset);
    let mut trap =
        Trap { pc, registers: [value; 32], stack: vec![0; 8], truth: Vec::new(), in_plt: false };
    (trap.registers[15], trap.registers[31]) = (0x10000, 0x10000);
    let finished = run.finish(&mut Finisher::new(100), &trap, &run.objects[0], 0);
    (finished.frames.len(), finished.end) == (1, End::Outermost)
}

#[test]
fn only_the_child_has_no_caller_after_a_clone() {
    for run in RUNS.iter().filter(|run| run.name.contains("-static")) {
        let svc: &[u8] =
            if run.architecture == Architecture::S390x { &[0x0a, 0] } else { &[1, 0, 0, 0xd4] };
        let (elf, symbols) = (&run.objects[0], run.objects[0].symbols().unwrap());
        let clone = symbols.iter().find(|symbol| symbol.name == b"__clone3").unwrap().address;
        let index =
            elf.read(clone, 64).unwrap().chunks(svc.len()).position(|code| code == svc).unwrap();
        let after = clone - elf.address_of(0).unwrap() + ((index + 1) * svc.len()) as u64;
        assert!(
            is_outermost(run, 1, after, 0) && !is_outermost(run, 1, after, 1234),
            "{}",
            run.name
        );
    }
}

#[test]
fn the_dynamic_linkers_entry_code_has_no_caller() {
    for run in RUNS.iter().filter(|run| !run.name.contains("-static")) {
        let linker = run.objects.len() - 2;
        let (object, elf) =
            (1..).zip(&run.objects).skip(linker).find(|object| object.1.is_program()).unwrap();
        assert!(is_outermost(run, object, elf.entry(), 0), "{}", run.name);
        assert!(is_outermost(run, object, elf.entry() + 8, 0), "{}", run.name);
    }
}

#[test]
fn a_tag_in_the_stack_pointer_is_ignored() {
    assert!(check_finisher(&RUNS[0], true, 0x5a, Method::Dwarf) > 0);
}

struct Stopped<'a>(&'a Run, &'a Trap);

impl Registers for Stopped<'_> {
    fn pc(&self) -> Address {
        Address(self.1.pc)
    }

    fn get(&self, register: Register) -> Option<u64> {
        self.1.registers.get(usize::from(register.0)).copied()
    }
}

impl Memory for Stopped<'_> {
    fn read(&self, Address(address): Address, buffer: &mut [u8]) -> Result<(), Fault> {
        let Self(run, trap) = self;
        let mut objects = run.mappings.iter().zip(&run.objects);
        let code = objects
            .find(|(mapping, _)| (mapping.start..mapping.end).contains(&address))
            .and_then(|(mapping, elf)| {
                elf.read(
                    elf.address_of(address - mapping.start + mapping.file_offset)?,
                    buffer.len(),
                )
                .ok()
            });
        let bytes =
            code.as_deref().or(trap.stack.get(address.wrapping_sub(run.sp(trap)) as usize..));
        buffer.copy_from_slice(bytes.and_then(|bytes| bytes.get(..buffer.len())).ok_or(Fault)?);
        Ok(())
    }

    fn word(&self, address: Address) -> Result<u64, Fault> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes).map(|()| word(self.0.architecture, &bytes))
    }
}

/// An object, its table, and where its first byte is.
struct Converted<'a>(&'a Elf, Table, u64);

impl<M> Rules<M> for Converted<'_> {
    fn cache(&self) -> RuleCache<'_> {
        RuleCache::NONE
    }

    fn find(&self, address: Address, _: &M) -> Result<Option<Found>, Error> {
        let Self(elf, table, base) = self;
        let code = Address(elf.address_of(address.0 - base).unwrap());
        let rule = table.section()?.find(SectionOffset::between(Address(table.address), code))?;
        Ok(rule.map(|rule| Found { rule, method: trace::Method::Table, cacheable: false }))
    }
}

struct Regions<'a>(Vec<Region<Converted<'a>>>);

impl<'a, M> CodeMap<M> for Regions<'a> {
    type Rules = Converted<'a>;

    fn region(&self, address: Address) -> Option<&Region<Converted<'a>>> {
        self.0.iter().find(|region| region.contains(address))
    }
}

/// The traps outside the PLT at which the core's walk, as `A`, is not complete and true.
fn core_mistakes<A: Arch>(run: &Run) -> Vec<String> {
    let regions = run.mappings.iter().zip(&run.objects).map(|(mapping, elf)| {
        let (start, end, base) =
            (Address(mapping.start), Address(mapping.end), mapping.start - mapping.file_offset);
        let rules = Converted(elf, convert(elf).unwrap(), base);
        Region { start, end, object: mapping.object, object_base: Address(base), rules }
    });
    let mut regions = Regions(regions.collect());
    let mistake = |trap: &Trap| {
        let mut frames =
            [Frame { offset: 0, object: 0, method: Method::Registers, interrupted: false }; 64];
        let thread = Stopped(run, trap);
        let outcome = walk::<A, _, _>(
            &thread,
            &thread,
            &mut regions,
            &mut FrameCache::new(Vec::new()),
            &mut frames,
        );
        let found = addresses(run, &frames[..outcome.depth]);
        let right = outcome.end == trace::End::Outermost && found == trap.truth;
        (!right).then(|| format!("{found:x?} {:?}, not {:x?}", outcome.end, trap.truth))
    };
    run.traps.iter().filter(|trap| !trap.in_plt).filter_map(mistake).collect()
}

#[test]
fn the_core_is_right_over_converted_tables() {
    for run in RUNS.iter() {
        let mistakes = match run.architecture {
            Architecture::S390x => core_mistakes::<S390x>(run),
            _ => core_mistakes::<Arm64>(run),
        };
        assert_eq!(mistakes.first(), None, "{}: {} mistakes", run.name, mistakes.len());
    }
}

/// s390x, but with the caller's SP at the CFA.
struct WithoutSpOff;

impl Arch for WithoutSpOff {
    const ABI: Abi = S390x::ABI;
    const CONVENTION: &'static Convention = S390x::CONVENTION;
    const SP_OFF: i64 = 0;
    const SP_ALIGNMENT_MASK: u64 = S390x::SP_ALIGNMENT_MASK;

    fn guess_caller(cursor: &Cursor, memory: &impl Memory) -> Option<Cursor> {
        S390x::guess_caller(cursor, memory)
    }

    fn signal_trampoline(pc: CodeAddress, memory: &impl Memory) -> Option<SignalFrame> {
        S390x::signal_trampoline(pc, memory)
    }

    fn signal_slot(register: Register) -> Option<i32> {
        S390x::signal_slot(register)
    }
}

#[test]
fn every_s390x_stack_is_wrong_without_sp_off() {
    let run = RUNS.last().unwrap();
    let traps = run.traps.iter().filter(|trap| !trap.in_plt);
    assert_eq!(core_mistakes::<WithoutSpOff>(run).len(), traps.count());
}
