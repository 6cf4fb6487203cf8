// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Revises frames with what debug information says of them.

mod info;
mod worker;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::Arc;
use std::time::{Duration, Instant};

use runwind_symbols::Warnings;
use rustc_hash::FxHashMap;

use crate::{Frame, Place, Tables};
pub(crate) use info::DebugInfo;
use info::Finding;
use worker::{Answer, Job};
pub(super) use worker::{DebugObject, Lookup};

#[derive(Default)]
pub(super) struct Reviser {
    /// By the address of the object.
    unasked: FxHashMap<usize, (Arc<DebugObject>, Vec<Lookup>)>,
    worker: Option<(Sender<Job>, Receiver<Answer>)>,
    /// Jobs that await their answer.
    open: usize,
    /// Counts the tables that are gone. The worker reads it too.
    generation: Arc<AtomicU64>,
    pub(super) warnings: Warnings,
}

impl Reviser {
    #[inline]
    pub(super) fn note(&mut self, object: &Arc<DebugObject>, lookup: Lookup) {
        if !object.has_no_debug_info() {
            let entry = self.unasked.entry(Arc::as_ptr(object) as usize);
            entry.or_insert_with(|| (object.clone(), Vec::new())).1.push(lookup);
        }
    }

    pub(super) fn forget(&mut self) {
        self.unasked.clear();
        self.generation.fetch_add(1, Relaxed);
    }

    pub(super) fn has_unasked(&self) -> bool {
        !self.unasked.is_empty()
    }

    pub(super) fn ask(&mut self) {
        if self.open == 0 {
            for (object, lookups) in std::mem::take(&mut self.unasked).into_values() {
                self.send(object, lookups, false);
            }
        }
    }

    /// Asks what is left to ask about `object`, after which the worker drops it.
    pub(super) fn finish_with(&mut self, object: Arc<DebugObject>) {
        match self.unasked.remove(&(Arc::as_ptr(&object) as usize)) {
            Some((_, lookups)) => self.send(object, lookups, true),
            None if self.worker.is_some() => self.send(object, Vec::new(), true),
            None => {}
        }
    }

    fn send(&mut self, object: Arc<DebugObject>, lookups: Vec<Lookup>, is_last: bool) {
        if self.worker.is_none() {
            match worker::spawn(self.generation.clone()) {
                Ok(worker) => self.worker = Some(worker),
                Err(error) => self.warnings.add(format!("cannot read debug information: {error}")),
            }
        }
        let job = Job { object, lookups, generation: self.generation.load(Relaxed), is_last };
        if self.worker.as_ref().is_some_and(|(jobs, _)| jobs.send(job).is_ok()) {
            self.open += 1;
        }
    }

    /// Whether all that was asked has been answered.
    pub(super) fn receive(&mut self, tables: &mut Tables, timeout: Duration) -> bool {
        let start = Instant::now();
        while let (1.., Some((_, answers))) = (self.open, &self.worker) {
            let answer = match answers.recv_timeout(timeout.saturating_sub(start.elapsed())) {
                Err(RecvTimeoutError::Timeout) => return false,
                answer => answer.unwrap_or_default(),
            };
            self.open -= 1;
            if let Some(warning) = answer.warning {
                self.warnings.add(warning);
            }
            if answer.generation == self.generation.load(Relaxed) {
                for (lookup, finding) in answer.findings {
                    revise(tables, lookup, finding);
                }
            }
        }
        true
    }
}

fn revise(tables: &mut Tables, lookup: Lookup, Finding { symbol, label, mut lines }: Finding) {
    let Frame { mut function, mut function_start, .. } = *tables.frame(lookup.frame);
    let own_name = lines.last_mut().and_then(|line| line.function.take());
    let label = label.filter(|_| function.is_none() && own_name.is_none());
    let symbol = symbol.or(label).and_then(|(name, address)| {
        Some((name, lookup.position.checked_sub(lookup.address - address)?))
    });
    match (symbol, own_name) {
        // Of two names for one function, people know the one that the object itself has.
        (Some((name, start)), _) if function.is_none() || start != function_start => {
            (function, function_start) = (Some(tables.add_name(&name)), start);
        }
        (_, Some(name)) if function.is_none() => function = Some(tables.add_name(&name)),
        _ => {}
    }
    // The outermost must stay, as it is the frame's own.
    if lines.len() > Place::MOST {
        lines.drain(Place::MOST - 1..lines.len() - 1);
    }
    let place = lines.into_iter().rfold(None, |inlined_at, line| {
        let function = line.function.map(|name| tables.add_name(&name));
        let file = line.file.map(|path| tables.add_name(&path));
        Some(tables.add_place(Place { function, file, line: line.line, first_line: 0, inlined_at }))
    });
    tables.revise_frame(lookup.frame, function, function_start, place);
}
