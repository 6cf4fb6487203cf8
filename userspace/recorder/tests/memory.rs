// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Every output takes bounded memory. No other test can share the process whose heap is counted.

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs::File;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use runwind_profile::recording::Reader;
use runwind_profile::selection::{Criterion, Selector, Survey};
use runwind_profile::{Attribute, Context, Format, Output, Overview, Sample, Scratch, Value};
use runwind_profile::{Description, Detail, Extract, Interval, Metadata, Site, SiteKind};
use runwind_profile::{Summary, Tables};
use runwind_recorder::{LiveView, Sink};
use support::{record, sample, trace, Script};

const SAMPLES_IN_A_BATCH: u64 = 50;

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static POLLS: AtomicU64 = AtomicU64::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: The system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(IN_USE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: The caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: The caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Stacks that differ from their third frame on.
struct Distinct {
    taken: u64,
    count: u64,
    depth: u64,
}

impl Script for Distinct {
    fn read(&mut self) -> Vec<u8> {
        let mut batch = Vec::new();
        if self.is_over() {
            return batch;
        }
        // A backlog would count too, so this keeps only a few batches ahead.
        let due = (POLLS.load(Relaxed) + 4) * SAMPLES_IN_A_BATCH;
        for cookie in self.taken + 1..=due.min(self.count).min(self.taken + SAMPLES_IN_A_BATCH) {
            let offsets = Vec::from_iter(
                (0..self.depth).rev().map(|depth| 1 + (cookie >> (depth % 3 * 8)) % 256),
            );
            batch.extend([sample(cookie, cookie), trace(cookie, 1, 2, &offsets)].concat());
            self.taken = cookie;
        }
        batch
    }

    fn is_over(&self) -> bool {
        self.taken == self.count
    }
}

/// The most KiB that were in use during `work`.
fn peak_kib(work: impl FnOnce()) -> usize {
    PEAK.store(0, Relaxed);
    work();
    PEAK.load(Relaxed) >> 10
}

fn record_distinct(count: u64, depth: u64, output: Output) {
    POLLS.store(0, Relaxed);
    let script = Distinct { taken: 0, count, depth };
    assert_eq!(record(script, output, || _ = POLLS.fetch_add(1, Relaxed)).complete, count);
}

fn discarding(format: Format) -> Output {
    Output::with_format("/dev/null".as_ref(), format).unwrap()
}

/// At the bounds that `record` has. The fewer stacks already fill the tree and the blocks in memory.
fn check_recording(format: Format) {
    let [few, many] = [60_000, 240_000]
        .map(|count| peak_kib(|| record_distinct(count, 250, discarding(format))) >> 10);
    println!("record {format:?}: {few} MiB, then {many} MiB");
    // The further stacks would take 90 MiB. A merge has a buffer for each of its runs.
    assert!(many <= few + 16 && many < 80, "{format:?}: {few} MiB, then {many} MiB");
}

/// A view whose intervals end by their count of samples, and not by a clock.
struct Watching {
    interval: Interval,
    samples: u64,
}

impl LiveView for Watching {
    fn add(&mut self, tables: &Tables, sample: &Sample) -> std::io::Result<()> {
        self.samples += 1;
        self.interval.add(tables, sample)
    }

    fn is_due(&self) -> bool {
        self.samples >= 2000
    }

    fn end_interval(&mut self, tables: &Tables, _: &Summary) -> std::io::Result<()> {
        let ended = std::mem::replace(&mut self.interval, Interval::new(&Scratch::default()));
        let totals = ended.totals(Context { tables, metadata: &Metadata::default() })?;
        assert_eq!(totals.weight, std::mem::take(&mut self.samples));
        Ok(())
    }

    fn respond(&mut self) -> std::io::Result<bool> {
        Ok(true)
    }
}

fn check_live_view() {
    let watch = |count| {
        POLLS.store(0, Relaxed);
        let view = Watching { interval: Interval::new(&Scratch::default()), samples: 0 };
        let (script, sink) = (
            Distinct { taken: 0, count, depth: 250 },
            Sink::live(Description::default(), Box::new(view), None),
        );
        assert_eq!(support::fill(script, sink, || _ = POLLS.fetch_add(1, Relaxed)).complete, count);
    };
    let [few, many] = [20_000, 80_000].map(|count| peak_kib(|| watch(count)));
    println!("a live view: {few} KiB, then {many} KiB");
    // The further stacks would take 60 MiB. An interval ends only between batches, so its size varies.
    assert!(many <= few + (16 << 10), "a live view: {few} KiB, then {many} KiB");
}

/// Makes `sample` a hit, with an argument that no other has.
fn make_hit(sample: &mut Sample) {
    let name = sample.process;
    sample.site = Some(Site { function: name, offset: 0, kind: SiteKind::Entry });
    sample.attributes.push(Attribute { name, value: Value::Hexadecimal(sample.time) });
}

/// What `report` does, with bounds that few stacks reach. Without a format it is the overview.
fn report(recording: File, format: Option<Format>) {
    let scratch = Scratch::new(vec![std::env::temp_dir()], 2 << 20);
    let mut reader = Reader::new(recording).unwrap().with_scratch(&scratch);
    let description = Description::of_probes(vec!["a:f:entry".to_owned()]);
    let mut output =
        format.map(|format| discarding(format).described(description).with_scratch(&scratch));
    let mut overview = Overview::new(&scratch);
    while let Some(mut sample) = reader.next_sample().unwrap() {
        make_hit(&mut sample);
        match &mut output {
            Some(output) => output.write(reader.tables(), &sample).unwrap(),
            None => overview.add(reader.tables(), &sample).unwrap(),
        }
    }
    let tables = reader.tables();
    let context = Context { tables, metadata: &Metadata::default() };
    match output {
        Some(output) => output.finish(tables).unwrap(),
        None => overview.write(context, 20, 1.0, &mut std::io::sink()).unwrap(),
    }
}

/// What `report --ignore REGEX -o part.data` does.
fn select(recording: &std::path::Path) {
    let (scratch, open) =
        (Scratch::new(vec![std::env::temp_dir()], 2 << 20), || File::open(recording).unwrap());
    let (mut reader, mut survey) =
        (Reader::new(open()).unwrap().with_scratch(&scratch), Survey::default());
    while let Some(sample) = reader.next_sample().unwrap() {
        survey.add(&sample);
    }
    let (criteria, metadata) =
        ([Criterion::Ignore(vec!["absent".parse().unwrap()])], reader.metadata().clone());
    let mut selector =
        Selector::new(&criteria, &survey, reader.tables_mut(), &metadata, Detail::default());
    let (mut extract, mut output) = (Extract::new(&scratch), discarding(Format::Recording));
    reader.rewind(open()).unwrap();
    while let Some(mut sample) = reader.next_sample().unwrap() {
        assert!(selector.admits(reader.tables_mut(), &mut sample));
        let copy = extract.copy(reader.tables(), &sample);
        output.write(extract.tables(), &copy).unwrap();
    }
}

fn check_reports() {
    let recordings = [32_000, 128_000].map(|count| {
        let file = tempfile::NamedTempFile::new().unwrap();
        record_distinct(count, 20, Output::with_format(file.path(), Format::Recording).unwrap());
        file
    });
    for format in Format::ALL.map(|(_, format)| Some(format)).into_iter().chain([None]) {
        let peak = |path| peak_kib(|| report(File::open(path).unwrap(), format));
        let [few, many] = recordings.each_ref().map(peak);
        println!("report {format:?}: {few} KiB, then {many} KiB");
        // A merge takes 64 KiB for each of its runs, up to 64 of them.
        assert!(many <= few + (4 << 10), "{format:?}: {few} KiB, then {many} KiB");
    }
    let [few, many] = recordings.each_ref().map(|file| peak_kib(|| select(file.path())));
    println!("a selection: {few} KiB, then {many} KiB");
    assert!(many <= few + (4 << 10), "a selection: {few} KiB, then {many} KiB");
}

#[test]
fn four_times_the_distinct_stacks_take_no_more_memory() {
    check_recording(Format::Recording);
    check_recording(Format::Folded);
    check_reports();
    check_live_view();
}
