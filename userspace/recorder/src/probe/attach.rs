// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Attaches planned probes, and deals with those that the kernel refuses.

use std::fs::File;
use std::num::NonZeroUsize;

use anyhow::{bail, ensure, Context, Result};
use runwind_client::{Errno, Session, Step};
use runwind_collector::FileMapping;
use runwind_core::arch::Architecture;
use runwind_instructions::Mode;
use runwind_probe::spec::Site;
use runwind_probe::{offset_text, Error, Need, Place, Probe, Reentry, SiteKind, Spec};

use super::{name_of, Planned};

/// A probe whose id is its index.
pub(super) struct Attached {
    pub spec: usize,
    pub probe: Probe,
}

/// The index of a spec, and the warning that the kernel has refused one of its probes.
pub(super) type Refusal = (usize, String);

/// Returns the probes that are attached, and those that are not.
pub(super) fn attach(
    session: &Session,
    specs: &[Spec],
    mut planned: Vec<Planned>,
) -> Result<(Vec<Attached>, Vec<Refusal>)> {
    // At one address, the probe that came last runs first. An entry has to run before the return of
    // a function of one instruction, and before the kernel replaces a return address.
    planned.sort_by_key(|planned| specs[planned.spec].site != Site::Return);
    let mut attacher = Attacher { session, attached: Vec::new(), warnings: Vec::new() };
    for Planned { spec: index, file, plan } in planned {
        let name = name_of(&specs[index]);
        let before = attacher.attached.len();
        let mapping = file.map(|(_, file)| map_whole(file)).transpose();
        let mapping = mapping.with_context(|| format!("{name}: cannot map the file"))?;
        let base = mapping.as_ref().map_or(0, FileMapping::address);
        let needs_one = specs[index].site != Site::Return
            || plan.probes.iter().any(|probe| probe.need != Need::Optional);
        for probe in plan.probes {
            attacher.add(index, probe, base).with_context(|| name.clone())?;
        }
        ensure!(
            attacher.attached.len() > before || !needs_one,
            "{name}: there is no instruction that can be probed"
        );
    }
    Ok((attacher.attached, attacher.warnings))
}

struct Attacher<'a> {
    session: &'a Session,
    attached: Vec<Attached>,
    warnings: Vec<Refusal>,
}

impl Attacher<'_> {
    /// `base` is where the probe's file is mapped.
    fn add(&mut self, spec: usize, probe: Probe, base: u64) -> Result<()> {
        let place = match probe.place {
            Place::File(offset) => runwind_client::Place::User(base + offset),
            Place::Kernel(address) => runwind_client::Place::Kernel(address),
            Place::KernelReturn(address) => runwind_client::Place::KernelReturn(address),
        };
        let steps = probe.steps.iter().map(|step| Step {
            operation: step.operation as u32,
            reserved: 0,
            operand: step.operand,
        });
        let Err(error) =
            self.session.attach(place, self.attached.len() as u32, &steps.collect::<Vec<_>>())
        else {
            self.attached.push(Attached { spec, probe });
            return Ok(());
        };
        let Probe { function, offset, kind, reentry, need, substitute, .. } = probe;
        let at = format!("{function}{}", offset_text(offset));
        let is_exit = matches!(kind, SiteKind::Return | SiteKind::TailCall);
        let missed = match reentry {
            Some(Reentry::Announces(_)) => ", so a call may count several times",
            _ if is_exit => ", so returns would be missed",
            _ => "",
        };
        let is_kernel_offset = kind == SiteKind::Offset && matches!(probe.place, Place::Kernel(_));
        let errno = if is_kernel_offset { kernel_refusal(&error) } else { error.errno() };
        match (errno, substitute, need) {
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
                let nearest = self.nearest_in_kernel(probe.place, offset as u64);
                return Err(Error::NotBoundary { function, offset: offset as u64, nearest }.into());
            }
            (Some(Errno::EOPNOTSUPP | Errno::EILSEQ), ..) => {}
            _ => return Err(error).context(at),
        }
        Ok(())
    }

    /// Only the kernel knows where its instructions start, so it is asked. The run ends after this.
    fn nearest_in_kernel(&self, place: Place, offset: u64) -> Vec<u64> {
        let Place::Kernel(address) = place else { return Vec::new() };
        let is_start = |other: &u64| {
            let place = runwind_client::Place::Kernel(address - offset + other);
            match self.session.attach(place, u32::MAX, &[]) {
                Ok(()) => true,
                Err(error) => kernel_refusal(&error) != Some(Errno::EILSEQ),
            }
        };
        let longest = Mode::MAX_LENGTH as u64;
        let before = (offset.saturating_sub(longest)..offset).rfind(is_start);
        let after = (offset + 1..offset + longest).find(is_start);
        before.into_iter().chain(after).collect()
    }
}

/// s390x's kernel has one answer for the middle of an instruction and for the few that it will not probe.
fn kernel_refusal(error: &runwind_client::Error) -> Option<Errno> {
    match error.errno() {
        Some(Errno::EOPNOTSUPP) if Architecture::NATIVE == Some(Architecture::S390x) => {
            Some(Errno::EILSEQ)
        }
        other => other,
    }
}

fn map_whole(file: File) -> Result<FileMapping> {
    let size = NonZeroUsize::try_from(file.metadata()?.len() as usize)?;
    Ok(FileMapping::new(file, size)?)
}
