// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Attaches planned probes, and deals with those that the kernel refuses.

use std::fs::File;
use std::num::NonZeroUsize;

use anyhow::{bail, ensure, Context, Result};
use runwind_client::{Errno, Session};
use runwind_collector::FileMapping;
use runwind_instructions::Mode;
use runwind_probe::spec::Site;
use runwind_probe::{offset_text, Error, Need, Place, Probe, Reentry, SiteKind};

use super::{name_of, Hits, Planned, Probes};
use crate::Observer;

const SEE_WARNING: &str = "see the warning above";

impl Probes {
    /// Attaches them, and warns of each that the kernel refuses.
    pub fn attach(self, session: &Session, observer: &mut dyn Observer) -> Result<Hits> {
        let mut attacher = Attacher { session, hits: Hits::default(), warnings: Vec::new() };
        attacher.hits.remarks_on_none =
            (0..self.specs.len()).map(|at| self.remark_on_none(at)).collect();
        let Self { specs, mut planned } = self;
        // At one address, the probe that came last runs first. An entry has to run before the return
        // of a function of one instruction, and before the kernel replaces a return address.
        planned.sort_by_key(|planned| specs[planned.spec].site != Site::Return);
        for Planned { spec: index, file, plan } in planned {
            let (name, before) = (name_of(&specs[index]), attacher.hits.site_count());
            let mapping = file.map(|(_, file)| map_whole(file)).transpose();
            let mapping = mapping.with_context(|| format!("{name}: cannot map the file"))?;
            let base = mapping.as_ref().map_or(0, FileMapping::address);
            let needs_one = specs[index].site != Site::Return
                || plan.probes.iter().any(|probe| probe.need != Need::Optional);
            for probe in plan.probes {
                attacher.add(index, probe, base).with_context(|| name.clone())?;
            }
            let has_one = attacher.hits.site_count() > before;
            ensure!(has_one || !needs_one, "{name}: there is no instruction that can be probed");
        }
        for (spec, warning) in attacher.warnings {
            observer.warn(&format!("{}: {warning}", name_of(&specs[spec])));
            attacher.hits.remarks_on_none[spec] = SEE_WARNING;
        }
        Ok(attacher.hits)
    }

    /// What it means for a spec to have no hits.
    fn remark_on_none(&self, spec: usize) -> &'static str {
        let plans = || self.planned.iter().filter(|own| own.spec == spec).map(|own| &own.plan);
        if plans().any(|plan| !plan.warnings.is_empty()) {
            SEE_WARNING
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
    /// Each with the index of its spec.
    warnings: Vec<(usize, String)>,
}

impl Attacher<'_> {
    /// `base` is where the probe's file is mapped.
    fn add(&mut self, spec: usize, probe: Probe, base: u64) -> Result<()> {
        let place = match probe.place {
            Place::File(offset) => runwind_client::Place::User(base + offset),
            Place::Kernel(address) => runwind_client::Place::Kernel(address),
            Place::KernelReturn(address) => runwind_client::Place::KernelReturn(address),
        };
        let steps = runwind_steps::encode(&probe.steps);
        let id = self.hits.site_count() as u32;
        let Err(error) = self.session.attach(place, id, &steps) else {
            self.hits.sites.push((spec, probe));
            return Ok(());
        };
        let Probe { offset, kind, reentry, need, .. } = probe;
        let at = format!("{}{}", probe.function, offset_text(offset));
        let is_exit = matches!(kind, SiteKind::Return | SiteKind::TailCall);
        let missed = match reentry {
            Some(Reentry::Announces(_)) => ", so a call may count several times",
            _ if is_exit => ", so returns would be missed",
            _ => "",
        };
        match (refusal(&error, &probe), probe.substitute.clone(), need) {
            (Some(Errno::EOPNOTSUPP), Some(substitute), _) => {
                self.add(spec, Probe { offset, ..*substitute }, base)?
            }
            (Some(Errno::EOPNOTSUPP), None, Need::Essential) => {
                bail!("the kernel will not probe {at}{missed}")
            }
            (Some(Errno::EOPNOTSUPP), None, Need::Wanted) => {
                let missed = missed.replace("would be", "are");
                self.warnings.push((spec, format!("the kernel will not probe {at}{missed}")));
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

fn map_whole(file: File) -> Result<FileMapping> {
    let size = NonZeroUsize::try_from(file.metadata()?.len() as usize)?;
    Ok(FileMapping::new(file, size)?)
}
