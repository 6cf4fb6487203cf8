// SPDX-License-Identifier: GPL-2.0 OR MIT

//! From hits to samples: each spec is an event, and its arguments are attributes.

use std::sync::Arc;

use runwind_client::{Session, Values};
use runwind_collector::{Namer, Stack};
use runwind_probe::spec::Usage;
use runwind_probe::{word, Followed, Probe, Role};
use runwind_profile::text::{counted, printable};
use runwind_profile::{Attribute, EventId, Sample, Site, Timestamp, Value};

use super::bpf_filters::BpfFilters;
use super::callers::Callers;
use super::calls::{Calls, Entry};
use super::heap::{Heap, Request};

/// A probe that the module has.
pub(super) struct Attached {
    pub usage: Usage,
    pub probe: Probe,
    /// For the entry of a call that is followed to its end: its function, and whether it may end
    /// where no probe is.
    pub followed: Option<Followed>,
    pub is_open_ended: bool,
    /// When it was in place, if that was during the run.
    pub since: u64,
}

/// What the entry of a call has told, besides its sample.
struct Call {
    /// A call of an allocator has one.
    request: Option<Request>,
    is_open_ended: bool,
}

/// The end of a call.
struct Return {
    time: u64,
    outcome: u64,
    /// The probe was there before the call began, so this is surely its return.
    is_certain: bool,
}

/// The probes that are attached, by which their hits are read.
pub struct Hits {
    /// A probe's id is its index.
    pub(super) sites: Vec<Attached>,
    /// The kernel has refused a probe on a return.
    pub(super) lacks_ends: bool,
    pub(super) heap: Heap,
    calls: Calls<Call, Return>,
    callers: Callers,
    bpf_filters: BpfFilters,
    /// Of BPF programs that came during the run.
    late_warning: Option<String>,
    uncertain_calls: u64,
    /// The allocations that may end where no probe is, and have not been seen to.
    open_allocations: u64,
    /// The argument that hits weigh, and how many had no such number.
    weight: Option<(String, u64)>,
    /// For each spec: what the summary says if it has no hits.
    pub(crate) remarks_on_none: Vec<&'static str>,
}

impl Hits {
    pub(super) fn new(session: Arc<Session>, weight: Option<String>) -> Self {
        let (sites, lacks_ends, heap, calls, uncertain_calls, open_allocations, remarks_on_none) =
            Default::default();
        let (callers, weight) = (Callers::new(session), weight.map(|name| (name, 0)));
        Self {
            sites,
            lacks_ends,
            heap,
            calls,
            callers,
            bpf_filters: BpfFilters::default(),
            late_warning: None,
            uncertain_calls,
            open_allocations,
            weight,
            remarks_on_none,
        }
    }

    /// How many probes are attached.
    pub fn site_count(&self) -> usize {
        self.sites.len()
    }

    /// Takes a hit of the probe `id`, and returns any sample that is now whole. `name` makes a
    /// sample of `stack`.
    pub(crate) fn add(
        &mut self,
        stack: &Stack,
        id: u32,
        mut values: Values,
        namer: &mut Namer,
        name: impl FnOnce(&mut Namer) -> Sample,
    ) -> Option<Sample> {
        let &Attached { probe: Probe { role, .. }, since, is_open_ended, .. } =
            self.sites.get(id as usize)?;
        if role.has_stack() && self.heap.is_used() && self.heap.is_nested(stack) {
            return None;
        }
        let sample = role.has_stack().then(|| self.describe(name(namer), id, &mut values, namer));
        let (pid, mut number) = (stack.sample.pid, || word(values.next()));
        let (entry, end) = match (role, sample) {
            (Role::Shown, sample) => return sample,
            (_, Some(mut sample)) => {
                self.follow_caller(stack, id);
                let call = [number()?, number()?];
                if role != Role::Starts {
                    sample.weight = number()?;
                }
                let request = match role {
                    Role::Allocates => Some(Request::Block),
                    Role::Maps => Some(Request::Mapping).inspect(|_| self.heap.note_mapper(stack)),
                    Role::Remaps => Some(Request::Remapping(range(number()?, number()?))),
                    _ => None,
                };
                let is_open_ended = is_open_ended || self.lacks_ends;
                self.open_allocations += u64::from(is_open_ended && request.is_some());
                self.calls
                    .enter(call, Entry { sample, details: Call { request, is_open_ended } })?
            }
            (Role::Frees, None) => {
                self.heap.free(pid, number()?);
                return None;
            }
            (Role::Unmaps, None) => {
                self.heap.unmap(pid, range(number()?, number()?));
                return None;
            }
            (_, None) => {
                let call @ [began, _] = [number()?, number()?];
                let end = Return {
                    time: stack.sample.time,
                    outcome: number()?,
                    is_certain: began >= since,
                };
                self.calls.leave(call, end)?
            }
        };
        self.finish_call(entry, end)
    }

    fn finish_call(
        &mut self,
        Entry { sample, details }: Entry<Call>,
        end: Return,
    ) -> Option<Sample> {
        match details.request {
            Some(request) if end.is_certain => {
                self.open_allocations -= u64::from(details.is_open_ended);
                self.heap.allocate(sample, request, end.outcome)
            }
            // A start before the entry is that of an earlier call, as the module had no room.
            None if end.is_certain && end.outcome >= sample.time => Some(Sample {
                time: end.outcome,
                weight: end.time.saturating_sub(end.outcome),
                ..sample
            }),
            _ => {
                self.uncertain_calls += 1;
                None
            }
        }
    }

    /// Adds to a sample what its probe and its arguments say.
    fn describe(
        &mut self,
        mut sample: Sample,
        id: u32,
        values: &mut Values,
        namer: &mut Namer,
    ) -> Sample {
        let (Attached { usage, probe, .. }, tables) =
            (&self.sites[id as usize], namer.symbolizer.tables_mut());
        if self.heap.is_used() {
            return sample;
        }
        (sample.event, sample.weight) = (EventId(usage.number), usage.period.unwrap_or(1));
        sample.site = Some(Site {
            function: tables.add_name(probe.function.as_bytes()),
            offset: probe.offset,
            kind: probe.kind,
        });
        sample.attributes.extend(probe.arguments.iter().map(|argument| Attribute {
            name: tables.add_name(argument.name.as_bytes()),
            value: argument.value(values),
        }));
        if let Some((name, unweighed)) = &mut self.weight {
            let index = probe.arguments.iter().position(|argument| argument.name == *name);
            let weight = index.and_then(|index| match sample.attributes[index].value {
                Value::Unsigned(number) | Value::Hexadecimal(number) => Some(number),
                Value::Signed(number) => number.try_into().ok(),
                _ => None,
            });
            *unweighed += u64::from(weight.is_none());
            sample.weight = weight.unwrap_or(0);
        }
        sample
    }

    fn follow_caller(&mut self, stack: &Stack, id: u32) -> Option<()> {
        let Attached { usage, ref followed, is_open_ended, .. } = self.sites[id as usize];
        let followed = followed.as_ref().filter(|_| is_open_ended || self.lacks_ends)?;
        let probe =
            self.callers.follow(stack, id, followed, is_open_ended, self.sites.len() as u32)?;
        let since = Timestamp::now().monotonic;
        self.sites.push(Attached { usage, probe, followed: None, is_open_ended: false, since });
        Some(())
    }

    /// Warns of what may hide the hits of the probes from the id `first` on.
    pub(super) fn check_bpf_filters(&mut self, first: usize) -> Option<String> {
        self.bpf_filters.check(&self.sites[first..])
    }

    /// The module is about to stop. A probe that is attached after that would stay.
    pub(crate) fn before_stop(&mut self) {
        self.callers.session = None;
        self.late_warning = self.check_bpf_filters(0);
    }

    /// The samples that wait for a return, or for the end of the run.
    pub(crate) fn held(&mut self) -> impl Iterator<Item = &mut Sample> {
        self.calls.held().chain(self.heap.held())
    }

    /// Forgets the calls that are under way, and returns the samples of what is live.
    pub(crate) fn give_up(&mut self) -> Vec<Sample> {
        self.calls.give_up();
        self.heap.take_live()
    }

    /// An allocator's call that is passed on by a tail call has two entries, so those do not count.
    pub(crate) fn untimed_calls(&self) -> u64 {
        if self.heap.is_used() {
            0
        } else {
            self.calls.unreturned + self.uncertain_calls
        }
    }

    /// What the user must know about the samples, of which so many were `lost`.
    pub(crate) fn warnings(&self, lost: u64) -> Vec<String> {
        let unweighed = self.weight.iter().filter(|&&(_, count)| count > 0).map(|(name, count)| {
            format!(
                "{} was negative or unreadable in {}, which weigh nothing",
                printable(name.as_bytes()),
                counted(*count, "hit")
            )
        });
        let unprobed = self.heap.unprobed().into_iter().map(|path| {
            format!("the allocator in {path} was not probed, so only its mappings count; attach with -p once it runs")
        });
        let lost = (self.heap.is_used() && lost > 0).then(|| {
            "some allocations are missing, and some freed blocks may count as live; raise -c or --ring".to_owned()
        });
        let open = (self.open_allocations > 0).then(|| {
            let calls = counted(self.open_allocations, "sampled allocation");
            format!(
                "{calls} may be missing, as the allocator left by a jump that no probe followed"
            )
        });
        unweighed.chain(unprobed).chain(lost).chain(open).chain(self.late_warning.clone()).collect()
    }
}

fn range(start: u64, length: u64) -> std::ops::Range<u64> {
    start..start.saturating_add(length)
}
