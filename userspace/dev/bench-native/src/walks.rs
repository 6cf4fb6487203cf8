// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The benchmarks of the core beside its peers.

use anyhow::{ensure, Result};
use runwind_core::walk::DEFAULT_DEPTH;
use serde_json::{json, Value};

use crate::chain::{self, Build, Chain};
use crate::object::Object;
use crate::race::{race, Entry, Forget, Workload};
use crate::replay::{Image, Recording, Replay};
use crate::sample::Sample;
use crate::unwinders::{Core, FramePointers, Framehop, Libunwind, Unwinder};

const NO_FRAME_POINTERS: &str = "-fomit-frame-pointer";
const WALKS_PER_BATCH: usize = 50;
const WARM_ROUNDS: usize = 30_000;
const COLD_ROUNDS: usize = 200;
const REPLAY_ROUNDS: usize = 15;
const REPLAY_BATCH_SIZE: usize = 16;
/// One sample in this many is also walked with empty caches.
const COLD_REPLAY_STEP: usize = 50;
const PLACEMENT_ATTEMPTS: usize = 32;

struct Contenders {
    core: Core,
    libunwind: Libunwind,
    framehop: Framehop,
    core_without_frame_cache: Core,
    core_already_converted: Core,
}

impl Contenders {
    fn new(objects: &[Object], images: &[Image], depth: usize) -> Result<Self> {
        Ok(Self {
            core: Core::new(objects, depth)?,
            libunwind: Libunwind::new(images, depth)?,
            framehop: Framehop::new(objects, depth)?,
            core_without_frame_cache: Core::new(objects, depth)?.without_frame_cache(),
            core_already_converted: Core::new(objects, depth)?.already_converted(),
        })
    }

    fn for_chain(chain: &Chain) -> Result<Self> {
        Self::new(&chain.objects()?, &[], chain::DEPTH)
    }

    /// The core and its peers, and a variant of the core that tells where its time goes.
    fn on<'a>(&'a mut self, workload: &'a dyn Workload, forget: Forget) -> Vec<Entry<'a>> {
        let variant = match forget {
            Forget::Never => &mut self.core_without_frame_cache,
            Forget::EachRound | Forget::EachBatch => &mut self.core_already_converted,
        };
        let (core, libunwind, framehop) = (&mut self.core, &mut self.libunwind, &mut self.framehop);
        vec![(core, workload), (libunwind, workload), (framehop, workload), (variant, workload)]
    }

    fn cold(&mut self, chain: &Chain) -> Result<Value> {
        let (walks, forget) = (chain.walks(1), Forget::EachBatch);
        race("empty caches", &mut self.on(&walks, forget), forget, COLD_ROUNDS)
    }

    /// The depth of `sample`, or the name of the first unwinder that fails on it.
    fn agreed_depth(&mut self, sample: &Sample) -> Result<usize, &'static str> {
        let depth = self.core.unwind(sample);
        if !self.core.was_complete() {
            return Err("core_incomplete");
        }
        let addresses = self.core.addresses(depth);
        let agrees = |peer: &mut dyn Unwinder| {
            let depth = peer.unwind(sample);
            peer.addresses(depth) == addresses
        };
        match (agrees(&mut self.libunwind), agrees(&mut self.framehop)) {
            (true, true) => Ok(depth),
            (false, true) => Err("libunwind_differs"),
            (true, false) => Err("framehop_differs"),
            (false, false) => Err("both_peers_differ"),
        }
    }
}

/// Loads the chain where no two frames share a slot of framehop's cache, if there is such a
/// place. Otherwise chance would decide whether framehop is warm.
fn place(build: &Build, copies: usize) -> Result<Chain> {
    let mut tried = Vec::new();
    for _ in 0..PLACEMENT_ATTEMPTS {
        let chain = build.load(copies)?;
        let mut framehop = Framehop::new(&chain.objects()?, chain::DEPTH)?;
        chain.walks(1).run(0, &mut framehop)?;
        framehop.take_misses();
        chain.walks(1).run(0, &mut framehop)?;
        if framehop.take_misses() == Some(0) {
            return Ok(chain);
        }
        // It stays loaded, so that the next one lands elsewhere.
        tried.push(chain);
    }
    build.load(copies)
}

pub fn warm() -> Result<Value> {
    let chain = place(&Build::new(&[NO_FRAME_POINTERS])?, 1)?;
    let with_pointers = Build::new(&["-fno-omit-frame-pointer"])?.load(1)?;
    let (walks, reference) = (chain.walks(WALKS_PER_BATCH), with_pointers.walks(WALKS_PER_BATCH));
    let mut contenders = Contenders::for_chain(&chain)?;
    let mut frame_pointers = FramePointers::new(chain::LENGTH);
    let mut entries = contenders.on(&walks, Forget::Never);
    entries.push((&mut frame_pointers, &reference));
    race("warm", &mut entries, Forget::Never, WARM_ROUNDS)
}

pub fn cold() -> Result<Value> {
    let chain = Build::new(&[NO_FRAME_POINTERS])?.load(1)?;
    Contenders::for_chain(&chain)?.cold(&chain)
}

fn warm_and_cold(chain: &Chain) -> Result<Value> {
    let mut contenders = Contenders::for_chain(chain)?;
    let walks = chain.walks(WALKS_PER_BATCH);
    let warm =
        race("warm", &mut contenders.on(&walks, Forget::Never), Forget::Never, WARM_ROUNDS / 4)?;
    Ok(json!({ "warm": warm, "cold": contenders.cold(chain)? }))
}

pub fn thousands_of_rows() -> Result<Value> {
    const ROWS: usize = 4000;
    let build = Build::new(&[NO_FRAME_POINTERS, &format!("-DROWS={ROWS}")])?;
    let mut figures = warm_and_cold(&place(&build, 1)?)?;
    figures["rows_per_function"] = ROWS.into();
    Ok(figures)
}

pub fn library_per_frame() -> Result<Value> {
    const LIBRARIES: usize = 8;
    let mut figures = warm_and_cold(&place(&Build::new(&[NO_FRAME_POINTERS])?, LIBRARIES)?)?;
    figures["libraries"] = LIBRARIES.into();
    Ok(figures)
}

pub fn gxx_replay() -> Result<Value> {
    let Recording { objects, images, stacks: all } = &Recording::of_gxx()?;
    let mut contenders = Contenders::new(objects, images, DEFAULT_DEPTH as usize)?;
    let (mut stacks, mut left_out) = (Vec::new(), json!({}));
    for stack in all {
        match contenders.agreed_depth(&stack.sample) {
            Ok(depth) => stacks.push((stack, depth)),
            Err(reason) => left_out[reason] = (left_out[reason].as_u64().unwrap_or(0) + 1).into(),
        }
    }
    let (count, frames) = (stacks.len(), stacks.iter().map(|(_, depth)| depth).sum::<usize>());
    println!("  {count} stacks with {frames} frames; left out: {left_out}");
    ensure!(count >= REPLAY_BATCH_SIZE, "too few samples");
    ensure!(count * 100 >= all.len() * 99, "the unwinders agree on under 99% of the stacks");

    let whole = Replay { stacks: &stacks, batch_size: REPLAY_BATCH_SIZE };
    let few: Vec<_> = stacks.iter().copied().step_by(COLD_REPLAY_STEP).collect();
    let singly = Replay { stacks: &few, batch_size: 1 };
    let mut run = |title, replay: &Replay, forget| {
        race(title, &mut contenders.on(replay, forget), forget, REPLAY_ROUNDS)
    };
    Ok(json!({
        "stacks": count,
        "frames": frames,
        "stacks_left_out": left_out,
        "first_pass": run("first pass", &whole, Forget::EachRound)?,
        "warm": run("later passes", &whole, Forget::Never)?,
        "cold": run("empty caches", &singly, Forget::EachBatch)?,
    }))
}
