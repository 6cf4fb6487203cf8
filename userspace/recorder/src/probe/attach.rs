// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Attaches planned probes, and deals with those that the kernel refuses.

use std::collections::HashSet;
use std::fs::File;
use std::num::NonZeroUsize;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use anyhow::{bail, ensure, Context, Result};
use runwind_client::{Errno, ProbeOptions, Session};
use runwind_collector::FileMapping;
use runwind_instructions::Mode;
use runwind_probe::spec::{Site, Usage};
use runwind_probe::{offset_text, Error, Need, Place, Probe, Role, SiteKind};

use super::hits::Attached;
use super::{Hits, Planned, Probes};
use crate::Observer;

const SEE_WARNING: &str = "see the warning above";
/// The room for sampled blocks, of which about 900,000 can be live; and for the calls that are under way.
const HEAP_KEYS: u32 = 1 << 21;
const CALL_KEYS: u32 = 1 << 18;

impl Probes {
    /// Attaches them, and warns of each that the kernel refuses.
    pub fn attach(mut self, session: &Arc<Session>, observer: &mut dyn Observer) -> Result<Hits> {
        let is_timed = self.specs.iter().any(|spec| spec.usage.is_timed);
        let key_count =
            if self.specs.is_empty() { HEAP_KEYS } else { u32::from(is_timed) * CALL_KEYS };
        let mut hits = Hits::new(session.clone(), self.weight.take());
        hits.remarks_on_none = (0..self.specs.len()).map(|at| self.remark_on_none(at)).collect();
        let mut attacher = Attacher { session, hits, key_count, warnings: Vec::new() };
        // At one address, the probe that came last runs first. An entry has to run before the return
        // of a function of one instruction, and before the kernel replaces a return address.
        let is_exit = |planned: &Planned| {
            planned.followed_code.is_some()
                || planned.spec.is_some_and(|spec| self.specs[spec].site == Site::Return)
        };
        let mut planned = Vec::from_iter(
            std::mem::take(&mut self.planned)
                .into_iter()
                .map(|planned| (is_exit(&planned), planned)),
        );
        planned.sort_by_key(|&(is_exit, _)| !is_exit);
        let mut placed = HashSet::new();
        for (is_exit, mut planned) in planned {
            let (name, before) = (self.name_of(&planned), attacher.hits.site_count());
            if let (Some((_, file)), None, true) = (&planned.file, planned.spec, is_exit) {
                // Several allocators may end in the same code.
                let status = file.metadata()?;
                let is_new = |probe: &Probe| {
                    placed.insert((status.dev(), status.ino(), probe.place, probe.role))
                };
                planned.plan.probes.retain(is_new);
            }
            let is_wanted = planned.plan.probes.iter().any(|probe| probe.need != Need::Optional);
            let (spec, needs_one) = (planned.spec, is_wanted || !is_exit && planned.spec.is_some());
            attacher
                .add_all(spec.map(|spec| self.specs[spec].usage).unwrap_or_default(), planned)
                .with_context(|| name.clone())?;
            let has_one = attacher.hits.site_count() > before;
            ensure!(has_one || !needs_one, "{name}: there is no instruction that can be probed");
            attacher.warnings.extend(attacher.hits.check_bpf_filters(before));
            for warning in attacher.warnings.drain(..) {
                observer.warn(&format!("{name}: {warning}"));
                spec.inspect(|&spec| attacher.hits.remarks_on_none[spec] = SEE_WARNING);
            }
        }
        // Beside other events, a spec's index is not that of its event.
        if self.specs.iter().zip(0..).any(|(spec, index)| spec.usage.number != index) {
            attacher.hits.remarks_on_none.clear();
        }
        Ok(attacher.hits)
    }

    /// What it means for a spec to have no hits.
    fn remark_on_none(&self, spec: usize) -> &'static str {
        let plans =
            || self.planned.iter().filter(|own| own.spec == Some(spec)).map(|own| &own.plan);
        if plans().any(|plan| !plan.warnings.is_empty()) {
            SEE_WARNING
        } else if self.specs[spec].condition.is_some() {
            "never reached while its condition held"
        } else if plans().any(|plan| plan.may_miss_inlined) {
            "never reached; calls that were inlined are not seen here"
        } else {
            "never reached"
        }
    }
}

struct Attacher<'a> {
    session: &'a Session,
    hits: Hits,
    key_count: u32,
    warnings: Vec<String>,
}

/// Attaches `probe`, whose file is mapped at `base`.
pub(super) fn attach(
    session: &Session,
    probe: &Probe,
    id: u32,
    base: u64,
    key_count: u32,
) -> runwind_client::Result<()> {
    let place = match probe.place {
        Place::File(offset) => runwind_client::Place::User(base + offset),
        Place::Kernel(address) => runwind_client::Place::Kernel(address),
        Place::KernelReturn(address) => runwind_client::Place::KernelReturn(address),
        Place::Tracepoint(id) => runwind_client::Place::Tracepoint(id),
    };
    let semaphore = probe.semaphore.map_or(0, |offset| base + offset);
    let options = ProbeOptions { no_stack: !probe.role.has_stack(), semaphore, key_count };
    session.attach_with(place, id, &runwind_steps::encode(&probe.steps), options)
}

impl Attacher<'_> {
    fn add_all(&mut self, usage: Usage, planned: Planned) -> Result<()> {
        let Planned { spec, file, plan, open_ended, followed_code } = planned;
        let mapping =
            file.map(|(_, file)| map_whole(file)).transpose().context("cannot map the file")?;
        let base = mapping.as_ref().map_or(0, FileMapping::address);
        let mut followed = plan.followed.into_iter().peekable();
        for (index, probe) in plan.probes.into_iter().enumerate() {
            let followed = followed.next_if(|followed| followed.start == index);
            let is_open_ended = open_ended.contains(&index);
            self.add(Attached { usage, probe, followed, is_open_ended, since: 0 }, base)?;
        }
        if let Some(mapping) = mapping.filter(|_| spec.is_none()) {
            let (object, _) = self.session.find_object(base)?;
            self.hits.heap.add_allocator(object, mapping, followed_code.unwrap_or_default());
        }
        Ok(())
    }

    /// `base` is where the probe's file is mapped.
    fn add(&mut self, site: Attached, base: u64) -> Result<()> {
        let id = self.hits.site_count() as u32;
        let Err(error) = attach(self.session, &site.probe, id, base, self.key_count) else {
            self.hits.sites.push(site);
            return Ok(());
        };
        let probe = site.probe.clone();
        let Probe { offset, kind, role, need, .. } = probe;
        self.hits.lacks_ends |= role == Role::Ends;
        let offset_shown =
            if kind == SiteKind::Tracepoint { String::new() } else { offset_text(offset) };
        let at = format!("{}{offset_shown}", probe.function);
        let is_exit = matches!(kind, SiteKind::Return | SiteKind::TailCall);
        let missed = match role {
            Role::Announces => ", so a call may count several times",
            _ if is_exit => ", so returns would be missed",
            _ => "",
        };
        match (refusal(&error, &probe), probe.substitute.clone(), need) {
            (Some(Errno::EOPNOTSUPP), Some(substitute), _) => {
                self.add(Attached { probe: Probe { offset, ..*substitute }, ..site }, base)?
            }
            (Some(Errno::EOPNOTSUPP), None, Need::Essential) => {
                bail!("the kernel will not probe {at}{missed}")
            }
            (Some(Errno::EOPNOTSUPP), None, Need::Wanted) => {
                let missed = missed.replace("would be", "are");
                self.warnings.push(format!("the kernel will not probe {at}{missed}"));
            }
            (Some(Errno::EILSEQ), _, Need::Essential) => {
                let (offset, nearest) = (offset as u64, self.nearest_in_kernel(&probe));
                bail!(Error::NotBoundary { function: probe.function, offset, nearest })
            }
            (Some(Errno::EOPNOTSUPP | Errno::EILSEQ), ..) => {}
            _ => return Err(error).context(at),
        }
        Ok(())
    }

    /// Only the kernel knows where its instructions start, so it is asked. The run ends after this.
    fn nearest_in_kernel(&self, probe: &Probe) -> Vec<u64> {
        let Place::Kernel(address) = probe.place else { return Vec::new() };
        let offset = probe.offset as u64;
        let is_start = |other: &u64| {
            let place = runwind_client::Place::Kernel(address - offset + other);
            let error = self.session.attach(place, u32::MAX, &[]).err();
            error.is_none_or(|error| refusal(&error, probe) != Some(Errno::EILSEQ))
        };
        let longest = Mode::MAX_LENGTH as u64;
        let before = (offset.saturating_sub(longest)..offset).rfind(is_start);
        let after = (offset + 1..offset + longest).find(is_start);
        before.into_iter().chain(after).collect()
    }
}

fn refusal(error: &runwind_client::Error, probe: &Probe) -> Option<Errno> {
    match error.errno() {
        Some(Errno::EOPNOTSUPP) if probe.has_vague_refusal => Some(Errno::EILSEQ),
        other => other,
    }
}

pub(super) fn map_whole(file: File) -> Result<FileMapping> {
    let size = NonZeroUsize::try_from(file.metadata()?.len() as usize)?;
    Ok(FileMapping::new(file, size)?)
}
