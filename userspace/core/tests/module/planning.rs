// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The memory that a hand-off copies.

use std::collections::HashMap;
use std::ops::Range;

use runwind_core::address::Address;
use runwind_core::step::{Context, Cursor, Fault, Memory};

use crate::plan::{Area, Chunk, ChunkList, NoMemory, Planner, Process, StackLimit, ThreadState};
use crate::uapi::rust_unwind_mapping;

const TEXT: Range<u64> = 0x1_0000..0x2_0000;
const GENERATED: Range<u64> = 0x3_0000..0x4_0000;
const HEAP: Range<u64> = 0x100_0000..0x200_0000;
const STACK: Range<u64> = 0x700_0000..0x710_0000;
const INITIAL_SP: u64 = STACK.end - 0x1000;
const COPY_SIZE: u64 = 0x1_0000;
const RED_ZONE: u64 = 128;

impl ChunkList for Vec<Chunk> {
    fn try_push(&mut self, chunk: Chunk) -> Result<(), NoMemory> {
        self.push(chunk);
        Ok(())
    }
}

/// A process with the four mappings above, whose words are 0 unless they are set.
#[derive(Default)]
struct Mock {
    words: HashMap<u64, u64>,
    unreadable_page: u64,
    contended_page: u64,
    reader_is_behind: bool,
}

impl Memory for Mock {
    fn read(&self, Address(address): Address, buffer: &mut [u8]) -> Result<(), Fault> {
        self.next_area(Address(address)).filter(|area| area.start.0 <= address).ok_or(Fault)?;
        buffer.copy_from_slice(&self.words.get(&address).unwrap_or(&0).to_ne_bytes());
        Ok(())
    }
}

impl Process for Mock {
    const PAGE_SIZE: u64 = 0x1000;

    fn word_at_hand(&self, address: Address) -> Option<u64> {
        self.word(address).ok()
    }

    fn next_area(&self, address: Address) -> Option<Area> {
        let range = [TEXT, GENERATED, HEAP, STACK].into_iter().find(|area| area.end > address.0)?;
        let executable = range.start < HEAP.start;
        Some(Area { start: Address(range.start), end: Address(range.end), executable })
    }

    fn fault_in(&self, address: Address) -> Option<bool> {
        let page = address.0 & !0xfff;
        (page != self.contended_page).then_some(page != self.unreadable_page)
    }

    fn is_uretprobe_trampoline(&self, _: Address) -> bool {
        false
    }
}

impl Mock {
    /// The starts and ends of what is copied, and whether a stack was cut.
    fn plan(&self, thread: &ThreadState) -> (Vec<(u64, u64)>, bool) {
        let mappings = [(TEXT, 1), (GENERATED, 0)].map(|(Range { start, end }, object)| {
            rust_unwind_mapping { start, end, object, ..Default::default() }
        });
        let limit = StackLimit::new(COPY_SIZE as u32, self.reader_is_behind);
        let mut chunks = Vec::new();
        let planner = Planner { process: self, thread, limit };
        let is_cut = planner.add_stacks(&mut chunks).unwrap();
        planner.add_generated_code(&mappings, &mut chunks).unwrap();
        chunks.keep_readable_parts(self).unwrap();
        (chunks.iter().map(|chunk| (chunk.start, chunk.end)).collect(), is_cut)
    }
}

fn thread_at(sp: u64) -> ThreadState {
    let top =
        Cursor { pc: Address(TEXT.start), sp: Address(sp), fp: None, context: Context::Thread };
    ThreadState {
        top,
        last: top,
        link_register: None,
        go_register: None,
        compat: false,
        thread_pointer: Address(0),
        initial_sp: Address(INITIAL_SP),
        alternate_stack: (Address(0), 0),
    }
}

/// The copy of the main stack, from `sp` on.
fn main_stack(sp: u64) -> (u64, u64) {
    (sp - RED_ZONE, INITIAL_SP + 8)
}

#[test]
fn the_main_stack_is_copied_from_the_red_zone_to_the_initial_sp() {
    let sp = INITIAL_SP - 0x3000;
    assert_eq!(Mock::default().plan(&thread_at(sp)), (vec![main_stack(sp)], false));
}

#[test]
fn a_deep_stack_is_copied_at_both_ends_up_to_the_limit() {
    let sp = INITIAL_SP - 2 * COPY_SIZE;
    let outermost = (INITIAL_SP + 8 - COPY_SIZE / 16, INITIAL_SP + 8);
    let innermost = (sp - RED_ZONE, sp + COPY_SIZE / 16 * 15);
    assert_eq!(Mock::default().plan(&thread_at(sp)), (vec![outermost, innermost], true));
}

#[test]
fn a_thread_s_stack_ends_at_its_control_block() {
    let (sp, pointer) = (HEAP.start + 0x1000, HEAP.start + 0x5000);
    let thread = ThreadState { thread_pointer: Address(pointer), ..thread_at(sp) };
    assert_eq!(Mock::default().plan(&thread), (vec![(sp - RED_ZONE, pointer)], false));
}

#[test]
fn a_stack_in_the_heap_gets_a_part_of_the_limit_and_less_while_the_reader_is_behind() {
    let sp = HEAP.start + 0x1000;
    for (reader_is_behind, size) in [(false, COPY_SIZE / 8), (true, COPY_SIZE / 64)] {
        let process = Mock { reader_is_behind, ..Mock::default() };
        assert_eq!(process.plan(&thread_at(sp)), (vec![(sp - RED_ZONE, sp + size)], true));
    }
}

#[test]
fn the_stack_beneath_a_handler_on_the_alternate_stack_is_copied_too() {
    let (start, size, interrupted) = (HEAP.start, 0x4000, INITIAL_SP - 0x100);
    let (frame, sp) = (start + 0x3000, start + 0x2000);
    let words = [(frame + 16, start), (frame + 32, size), (frame + 160, interrupted)].into();
    let thread = ThreadState { alternate_stack: (Address(start), size), ..thread_at(sp) };
    let (chunks, _) = Mock { words, ..Mock::default() }.plan(&thread);
    assert_eq!(chunks, [(sp - RED_ZONE, start + size), main_stack(interrupted)]);
}

#[test]
fn frame_pointers_lead_to_the_stack_of_a_coroutine_s_caller() {
    let (sp, outer) = (HEAP.end - 0x1000, INITIAL_SP - 0x100);
    let mut thread = thread_at(sp);
    thread.top.fp = Some(sp);
    let mut process = Mock::default();
    process.words.extend([(sp, outer), (sp + 8, TEXT.start)]);
    assert_eq!(process.plan(&thread).0, [(sp - RED_ZONE, HEAP.end)]);
    // Only a record with a return address counts.
    process.words.insert(outer + 8, TEXT.start);
    assert_eq!(process.plan(&thread).0, [(sp - RED_ZONE, HEAP.end), main_stack(outer)]);
}

#[test]
fn generated_code_is_copied_at_the_pc_and_where_the_stack_points() {
    let (sp, pc, caller) = (INITIAL_SP - 0x100, GENERATED.start + 8, GENERATED.end - 0x100);
    let mut thread = thread_at(sp);
    thread.top.pc = Address(pc);
    let words = [(sp, TEXT.start + 0x800), (sp + 8, caller), (sp + 16, caller)].into();
    let (chunks, _) = Mock { words, ..Mock::default() }.plan(&thread);
    assert_eq!(
        chunks,
        [main_stack(sp), (GENERATED.start, pc + 2048), (caller - 16, GENERATED.end)]
    );
}

#[test]
fn a_copy_skips_a_contended_page_and_ends_at_an_unreadable_one() {
    let sp = INITIAL_SP - 0x5000 + RED_ZONE;
    let (contended_page, unreadable_page) = (INITIAL_SP - 0x4000, INITIAL_SP - 0x1000);
    let process = Mock { contended_page, unreadable_page, ..Mock::default() };
    let expected = [(sp - RED_ZONE, contended_page), (contended_page + 0x1000, unreadable_page)];
    assert_eq!(process.plan(&thread_at(sp)).0, expected);
}

#[test]
fn the_code_that_registers_and_copied_words_point_to_is_found() {
    let sp = INITIAL_SP - 0x100;
    let on_stack = [HEAP.start + 8, 7, TEXT.start + 1, u64::MAX, GENERATED.end, TEXT.end + 8];
    let process = Mock { words: (sp..).step_by(8).zip(on_stack).collect(), ..Mock::default() };
    let pointers = |thread: &ThreadState| {
        let planner = Planner { process: &process, thread, limit: StackLimit::new(1, false) };
        let (registers, mut found) =
            ([sp, (TEXT.start + 2) << 32, GENERATED.start + 3], Vec::new());
        let note = |Address(pointer)| {
            found.push(pointer);
            Ok::<_, NoMemory>(())
        };
        let chunks = [Chunk { start: sp, end: INITIAL_SP }];
        planner.visit_code_pointers(registers.into_iter(), &chunks, note).unwrap();
        found
    };
    let expected = [GENERATED.start + 3, TEXT.start + 1, GENERATED.end - 1];
    assert_eq!(pointers(&thread_at(sp)), expected);
    // A word of a 32-bit program holds two pointers.
    let compat = pointers(&ThreadState { compat: true, ..thread_at(sp) });
    assert_eq!(compat, [&[TEXT.start + 2], &expected[..]].concat());
}

#[test]
fn ocaml_has_its_fibres_and_the_stack_of_its_thread_copied() {
    let (state, inner, outer) = (HEAP.start, HEAP.start + 0x1000, HEAP.start + 0x8000);
    let (inner_top, outer_top, c_sp) = (inner + 0x400, outer + 0x4000, INITIAL_SP - 0x200);
    let (inner_sp, outer_sp) = (inner_top - 0x100, outer_top - 0x80);
    let domain = [(state + 40, inner), (state + 48, inner_top - 16), (state + 64, c_sp)];
    let fibres = [
        (inner + 16, inner_top),
        (inner_top + 24, outer),
        (outer, outer_sp),
        (outer + 16, outer_top),
    ];
    let mut process = Mock { words: domain.into_iter().chain(fibres).collect(), ..Mock::default() };
    let parent = [(outer_sp, outer_top + 32), (outer, outer + 8)];

    let in_ocaml = ThreadState { go_register: Some(state), ..thread_at(inner_sp) };
    let own = [(inner_sp, inner_top + 32), (inner, inner + 8)];
    assert_eq!(process.plan(&in_ocaml), ([&own[..], &parent, &[main_stack(c_sp)]].concat(), false));

    let thread_pointer = HEAP.end - 0x1000;
    process.words.insert(thread_pointer - 8, state);
    let in_c = ThreadState { thread_pointer: Address(thread_pointer), ..thread_at(c_sp - 64) };
    let expected = [&[(inner, inner_top + 32)], &parent[..], &[main_stack(c_sp - 64)]].concat();
    assert_eq!(process.plan(&in_c), (expected, false));

    // Without a handler on the fibre, the structure is something else.
    process.words.insert(state + 48, inner_top + 8);
    assert_eq!(process.plan(&in_c).0, [main_stack(c_sp - 64)]);
}
