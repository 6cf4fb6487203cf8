// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the Firefox Profiler paints, and how it merges the symbols of threads.

use std::collections::HashMap;
use std::ops::Range;

use runwind_profile::{
    CodeAddress, Description, Format, Frame, FrameKind, Quantity, Rate, StackEnd, StackId,
    Timestamp,
};
use serde_json::{json, Value};

use crate::debug_info::Built;
use crate::hits::hits;
use crate::other_tools::firefox_stacks;
use crate::support::{create_output, Profile};

const MILLISECOND: u64 = 1_000_000;

fn parsed(profile: &Profile) -> Value {
    serde_json::from_str(&profile.text(Format::Firefox)).unwrap()
}

/// One thread with a sample at each of `running`, and `waits`, all in milliseconds.
fn timeline(
    quantity: Quantity,
    rate: impl Into<Option<Rate>>,
    running: &[u64],
    waits: &[Range<u64>],
) -> Value {
    let mut profile = Profile::of(&[("work", running.len()), ("wait", waits.len())]);
    let start = Some(Timestamp { wall: 1, monotonic: 0 });
    profile.description =
        Description { quantity, rate: rate.into(), start, ..Description::default() };
    let (on_cpu, off_cpu) = profile.samples.split_at_mut(running.len());
    for (sample, time) in on_cpu.iter_mut().zip(running) {
        sample.time = time * MILLISECOND;
        sample.weight = if quantity.is_nanoseconds() { MILLISECOND } else { 1 };
    }
    for (sample, wait) in off_cpu.iter_mut().zip(waits) {
        (sample.time, sample.off_cpu) = (wait.start * MILLISECOND, true);
        sample.weight = (wait.end - wait.start) * MILLISECOND;
    }
    parsed(&profile)
}

/// The milliseconds of `range` that the track shows as busy. Between two samples, its height is the
/// second one's `threadCPUDelta` over the time between them.
fn painted(profile: &Value, range: Range<u64>) -> f64 {
    assert_eq!(profile["meta"]["sampleUnits"]["threadCPUDelta"], "µs");
    let column = |name: &str| {
        let cells = profile["threads"][0]["samples"][name].as_array().unwrap();
        Vec::from_iter(cells.iter().map(|cell| cell.as_f64().unwrap()))
    };
    let (times, deltas) = (column("time"), column("threadCPUDelta"));
    assert!(times.is_sorted() && times.len() == deltas.len());
    let mut area = 0.0;
    for (pair, delta) in times.windows(2).zip(&deltas[1..]) {
        let width = pair[1].min(range.end as f64) - pair[0].max(range.start as f64);
        if width > 0.0 {
            area += width * (delta / 1000.0 / (pair[1] - pair[0])).min(1.0);
        }
    }
    area
}

#[test]
fn an_idle_thread_is_not_painted_as_busy() {
    let bursts = Vec::from_iter((0..=10).chain(1000..=1010));
    for (quantity, rate) in [
        (Quantity::CpuTime, Some(Rate::Frequency(1000))),
        (Quantity::CpuTime, Some(Rate::Period(MILLISECOND))),
        (Quantity::Events, Some(Rate::Period(5000))),
        (Quantity::Hits, Some(Rate::Period(1))),
        (Quantity::Samples, None),
    ] {
        let profile = timeline(quantity, rate, &bursts, &[]);
        let areas = [0..10, 10..1000, 1000..1010].map(|range| painted(&profile, range).round());
        assert_eq!(areas, [10.0, 1.0, 10.0], "{quantity:?}");
    }
}

#[test]
fn a_busy_thread_is_full_at_any_rate() {
    for rate in [Rate::Frequency(50), Rate::Period(20 * MILLISECOND)] {
        let profile = timeline(Quantity::CpuTime, rate, &[0, 20, 40, 60], &[]);
        assert_eq!((painted(&profile, 0..60), &profile["meta"]["interval"]), (60.0, &json!(20)));
    }
}

#[test]
fn a_wait_is_blank_from_its_start_to_its_end() {
    // The second wait comes in two pieces, and a tick has landed just within the third.
    let waits = [4..10, 13..100, 100..200, 202..300];
    let running = [0, 1, 2, 3, 11, 12, 201, 203, 301];
    let profile = timeline(Quantity::WallTime, Rate::Frequency(1000), &running, &waits);
    assert_eq!(waits.clone().map(|wait| painted(&profile, wait)), [0.0; 4]);
    let runs = [0..4, 10..13, 200..202, 300..301];
    assert_eq!(runs.map(|run| painted(&profile, run)), [4.0, 3.0, 2.0, 1.0]);
    let weights = profile["threads"][0]["samples"]["weight"].as_array().unwrap();
    assert_eq!(weights.iter().map(|weight| weight.as_u64().unwrap()).sum::<u64>(), 9 + 291);

    let profile = timeline(Quantity::OffCpuTime, None, &[], &waits);
    assert_eq!(painted(&profile, 0..300), 0.0);
}

/// By library and address, which must give one name in all threads.
fn symbols(profile: &Value) -> HashMap<(u64, u64), &str> {
    let mut names = HashMap::new();
    for thread in profile["threads"].as_array().unwrap() {
        let table = &thread["nativeSymbols"];
        for row in 0..table["length"].as_u64().unwrap() as usize {
            let [library, address, name] =
                ["libIndex", "address", "name"].map(|column| table[column][row].as_u64().unwrap());
            let name = thread["stringArray"][name as usize].as_str().unwrap();
            assert!(address < 1 << 31);
            assert_eq!(*names.entry((library, address)).or_insert(name), name);
        }
    }
    names
}

#[test]
fn a_function_has_one_address_of_its_own_in_all_threads() {
    let mut profile = Profile::of(&[("left", 1), ("right", 1), ("right;left", 1)]);
    for (name, address) in [("read", 0xffff_ffff_8100_0000), ("write", 0xffff_ffff_8100_0010)] {
        let [function, object] =
            [name, "[kernel]"].map(|name| Some(profile.tables.add_name(name.as_bytes())));
        let frame = profile.tables.add_frame(Frame {
            function,
            object,
            ..Frame::new(FrameKind::Kernel, CodeAddress::Instruction(address), None)
        });
        let kernel = profile.tables.add_stack(StackId::EMPTY, frame);
        profile.add(1, "prog", StackId::EMPTY, kernel, StackEnd::NoUserStack);
    }
    for (sample, tid) in profile.samples.iter_mut().zip(1..) {
        sample.tid = tid;
    }
    assert_eq!(symbols(&parsed(&profile)).len(), 4);
}

#[test]
fn the_address_of_a_symbol_is_the_one_that_nm_gives() {
    let built = Built::c("-pie -fPIE -Wl,--section-start=.init=0x5230");
    let (symbolizer, samples) = built.root.sample("prog", &built.addresses[..1]);
    let mut output = create_output(&built.root.path("a.json")).unwrap();
    output.write(symbolizer.tables(), &samples[0]).unwrap();
    output.finish(symbolizer.tables()).unwrap();
    let profile = serde_json::from_str(&built.root.run("cat a.json")).unwrap();
    let [((_, address), name)] = Vec::from_iter(symbols(&profile))[..] else { panic!("{profile}") };
    assert!(built.root.run("nm prog").contains(&format!("{address:016x} T {name}\n")), "{profile}");
}

#[test]
fn each_hit_is_a_marker_and_each_spec_a_root() {
    let profile = parsed(&hits());
    let thread = &profile["threads"][0];
    assert_eq!(
        firefox_stacks(thread)[1..],
        ["[probe: ./prog:take:entry];main;take", "[probe: ./prog:take:return];main;take"]
    );
    let markers = &thread["markers"];
    let name = &thread["stringArray"][markers["name"][0].as_u64().unwrap() as usize];
    assert_eq!(
        json!([markers["length"], name, markers["data"][0]]),
        json!([3, "./prog:take:entry", {"type": "hit", "site": "take+0x0, entry", "args": "s=4321 pid=-1"}])
    );
}
