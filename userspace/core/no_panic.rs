// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Calls all of the core with arguments that the compiler knows nothing of, for `scripts/no-panic`.

#![no_std]

#[path = "../../rust_unwind/core/mod.rs"]
mod runwind_core;

use core::hint::black_box;
use core::sync::atomic::AtomicU64;

use runwind_core::address::{Address, SectionOffset};
use runwind_core::arch::{Arch, Architecture, Arm64, S390x, X86_64};
use runwind_core::fetch::store::{Slot, Store};
use runwind_core::fetch::{self, Chain, Field, History, Machine, Operation, Space};
use runwind_core::flat_rules::{FlatRow, FlatRules};
use runwind_core::frame_cache::{CachedFrame, FrameCache};
use runwind_core::goroutine::GoThread;
use runwind_core::interpreter::{self, Definitions, Stop, Thread};
use runwind_core::merge::Merge;
use runwind_core::packed::PackedRule;
use runwind_core::ring::Ring;
use runwind_core::rule::Register;
use runwind_core::rule_cache::{Bucket, RuleCache};
use runwind_core::sframe::{Abi, Error, Header, Section, ShortRow, Source, Width};
use runwind_core::step::{Cursor, Fault, Memory, Registers};
use runwind_core::trace::{place_of, FrameWords, PlacedFrame};
use runwind_core::walk::{walk, walk_linked, CodeMap, Found, Region, Rules};

/// Any value at all. This code is linked, but never run.
fn any<T>() -> T {
    black_box(None).unwrap_or_else(|| loop {})
}

/// Stands for all that the module supplies.
struct Outside;

impl Source for Outside {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Error> {
        black_box((offset, buffer));
        any()
    }
}

impl Memory for Outside {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        black_box((address, buffer));
        any()
    }
}

impl Registers for Outside {
    fn pc(&self) -> Address {
        any()
    }

    fn get(&self, _: Register) -> Option<u64> {
        any()
    }
}

impl Rules<Self> for Outside {
    fn cache(&self) -> RuleCache<'_> {
        any()
    }

    fn find_packed(&self, _: Address) -> Option<PackedRule> {
        any()
    }

    fn is_read_only(&self) -> bool {
        any()
    }

    fn are_absent(&self) -> bool {
        any()
    }

    fn find(&self, _: Address, _: &Self) -> Result<Option<Found>, Error> {
        any()
    }
}

impl CodeMap<Self> for Outside {
    type Rules = Self;

    fn region(&self, _: Address) -> Option<&Region<Self>> {
        any()
    }

    fn runs_v8(&self) -> bool {
        any()
    }

    fn discover(&mut self, _: Address) -> bool {
        any()
    }

    fn may_be_code(&self, _: Address) -> bool {
        any()
    }

    fn hijacked_return(&self, _: Cursor) -> Option<Address> {
        any()
    }
}

impl Machine for Outside {
    fn register(&self, _: u64) -> Option<u64> {
        any()
    }

    fn address(&self) -> u64 {
        any()
    }

    fn flags(&self) -> u64 {
        any()
    }

    fn read(&self, _: Space, address: u64, buffer: &mut [u8]) -> bool {
        black_box((address, buffer));
        any()
    }
}

impl History for Outside {
    fn now(&self) -> u64 {
        any()
    }

    fn keep(&self, _: u64, _: u64) -> bool {
        any()
    }

    fn take(&self, _: u64) -> Option<u64> {
        any()
    }

    fn sample(&self, _: u64, _: u64, _: u64) -> u64 {
        any()
    }
}

impl Thread for Outside {
    fn thread_pointer(&self) -> u64 {
        any()
    }

    fn pc(&self) -> u64 {
        any()
    }

    fn undescribed(&self) -> Option<Cursor> {
        any()
    }

    fn pause(&self) -> bool {
        any()
    }
}

impl Definitions for Outside {
    fn room(&mut self, size: usize) -> Result<&mut [u8], Stop> {
        black_box(size);
        any()
    }

    fn send(&mut self, address: u64, size: usize) -> Result<u32, Stop> {
        black_box((address, size));
        any()
    }
}

fn decode(source: impl Source) {
    let _ = black_box(Header::read(&source, any(), any()));
    let section = Section::new(source, any());
    let _ = black_box((section.validate(), section.find(any()), section.header()));
    section.rows(&any()).for_each(|row| _ = black_box(row));
}

fn unwind<A: Arch>() {
    let (frame_cache, frames) = any::<(&mut FrameCache<&mut [CachedFrame]>, &mut [FrameWords])>();
    black_box(walk::<A, _, _>(&Outside, &Outside, &mut Outside, frame_cache, frames));
    let (placed, mut links) = any::<(&mut [PlacedFrame], interpreter::Links<'_>)>();
    black_box(links.exist());
    black_box(walk_linked::<A, _, _>(
        &Outside,
        &Outside,
        &mut Outside,
        frame_cache,
        placed,
        |at| links.record_for(at.sp.0),
    ));
    let flat = FlatRules::new::<A>(any::<&Section<&[u8]>>(), any::<&mut [FlatRow]>());
    black_box((flat.map(|flat| flat.find(any())), FlatRules::<&mut [FlatRow]>::capacity(any())));
}

fn decoder() {
    decode(Outside);
    decode(any::<&[u8]>());
    let _ = black_box((Section::parse(any()), ShortRow::new(any()).map(ShortRow::info)));
    black_box((SectionOffset::between(any(), any()).address(any()), Width::bytes(any())));
}

fn walks() {
    unwind::<X86_64>();
    unwind::<Arm64>();
    unwind::<S390x>();
    black_box(any::<Architecture>().convention().entry_cfa());
    black_box(Abi::of(any()));
    black_box((RuleCache::bucket_count(any()), RuleCache::new(any::<&[Bucket]>(), any(), any())));
    any::<RuleCache<'_>>().copy_from(any());
    black_box((FrameCache::new(any::<&mut [CachedFrame]>()), place_of(any())));
    black_box(runwind_core::trace::shared_depth::<FrameWords>(any(), any()));
    black_box(GoThread::find(any::<[u64; 2]>(), &|address| Memory::word(&Outside, address).ok()));
    black_box(any::<&GoThread>().structures().map(black_box).last());
}

fn steps() {
    let _ = black_box((Operation::from_code(any()), fetch::validate(any(), any(), any())));
    black_box((
        fetch::run(any(), &Outside, &Outside, any()),
        fetch::split(any()),
        fetch::needs_store(any()),
    ));
    let store = any::<Store<&[Slot], &[AtomicU64]>>();
    black_box((store.keep(any(), any(), any(), |_| any()), store.take(any(), any())));
    black_box((
        store.sample(any(), any(), any(), any()),
        Slot::default(),
        fetch::store::Owner::default(),
    ));
    let _ = black_box(fetch::validate_interpreter(any(), any()));
    black_box((any::<Field>().operand(), any::<Chain>().operand()));
    let _ = black_box((interpreter::compile(any(), any()), interpreter::Instruction::default()));
    black_box(interpreter::walk(any(), &Outside, &mut Outside, any(), any()));
}

fn ring() {
    let ring = black_box(Ring::new(any::<&[AtomicU64]>()));
    if let Some(mut reservation) = black_box(ring.reserve(any(), any(), any())) {
        reservation.append(any());
        black_box(reservation.defer());
        reservation.commit(any());
    }
    black_box((ring.used(), ring.settle(any()), ring.peek()));
    black_box(ring.front(any()).map(|span| (span.parts(), span.words().max())));
    ring.pop(any());
    let mut merge = black_box(Merge::new(any::<&[Ring<&[AtomicU64]>]>(), any(), any()));
    black_box((merge.peek(), merge.is_drained()));
    merge.pop(any());
}

#[no_mangle]
fn everything() {
    black_box([decoder, walks, steps, ring]);
}

/// An overflow check, which the script must find.
#[no_mangle]
fn planted() -> u64 {
    any::<u64>() + 1
}
