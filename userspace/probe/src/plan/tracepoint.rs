// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes of a spec that names the kernel's tracepoints, or a program's USDT probes.

use runwind_core::fetch::Space;
use runwind_elf::Architecture;
use runwind_steps::Expression;
use runwind_symbols::SiteKind;

use super::{Plan, Planner};
use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::probe::{Need, Place, Probe};
use crate::program::Program;
use crate::spec::Spec;
use crate::tracefs::{matching, Tracefs};
use crate::variables::{CallingConvention, Fields, Prologue, SiteContext};

impl Tracefs {
    /// The probes that `spec` stands for.
    pub fn plan(&self, spec: &Spec) -> Result<Plan> {
        let arch = Arch::of(Architecture::NATIVE).ok_or(Error::NotProbeable)?;
        let tracepoints =
            self.matching(&spec.function)?.into_iter().map(|name| self.tracepoint(name));
        let tracepoints = tracepoints.collect::<Result<Vec<_>>>()?;
        let fields =
            Vec::from_iter(tracepoints.iter().map(|tracepoint| tracepoint.variables(arch)));
        let mut planner = Planner::new(spec, None, None)?;
        for (tracepoint, fields) in tracepoints.iter().zip(&fields) {
            let space = if tracepoint.is_system_call() { Space::User } else { Space::Kernel };
            let site = Site { arch, name: &tracepoint.name, address: 0, space, program: None };
            planner.add_tracepoint(site, fields, Place::Tracepoint(tracepoint.id), None)?;
        }
        planner.finish()
    }
}

impl Program {
    pub(super) fn plan_usdt(&self, spec: &Spec, arch: &'static Arch) -> Result<Plan> {
        let mut probes = self.usdt_probes()?;
        let names = Vec::from_iter(probes.iter().map(|probe| probe.name.clone()));
        if names.is_empty() {
            return Err(Error::NoUsdtProbes);
        }
        let wanted = matching(&spec.function, &names, "USDT probe")?;
        // A linker leaves the notes of the code that it has discarded.
        probes.retain(|probe| {
            wanted.contains(&&*probe.name) && self.elf.code_segment(probe.address).is_some()
        });
        let fields = Vec::from_iter(probes.iter().map(|probe| probe.variables(arch, self)));
        let mut planner = Planner::new(spec, None, None)?;
        for (probe, fields) in probes.iter().zip(&fields) {
            let (name, address) = (&probe.name, probe.address);
            let site = Site { arch, name, address, space: Space::User, program: Some(self) };
            let semaphore = probe.semaphore.map(|address| self.data_offset(address)).transpose()?;
            planner.add_tracepoint(
                site,
                fields,
                Place::File(self.file_offset(address)?),
                semaphore,
            )?;
        }
        planner.finish()
    }
}

struct Site<'a> {
    arch: &'static Arch,
    name: &'a str,
    address: u64,
    /// Where pointers lead.
    space: Space,
    program: Option<&'a Program>,
}

impl<'a> Planner<'a> {
    fn add_tracepoint(
        &mut self,
        site: Site,
        fields: &'a Fields,
        place: Place,
        semaphore: Option<u64>,
    ) -> Result<()> {
        let Site { arch, name, address, space, program } = site;
        let relocate = &|target| Expression::relocated(target, address);
        let site = SiteContext {
            arch,
            symbol: name.as_bytes(),
            address,
            view: None,
            inlined: None,
            convention: &CallingConvention::Unknown("no function is called here"),
            kind: SiteKind::Tracepoint,
            space,
            is_frameless: false,
            cfa: None,
            prologue: &Prologue::default(),
            no_result: None,
            relocate,
            find_symbol: &|name| {
                program.map_or(Vec::new(), |program| program.symbols_from(address, name))
            },
            advice: "",
            is_in_trace_entry: program.is_none(),
        };
        self.sources = vec![fields];
        let (steps, arguments) = self.arguments(&site, Vec::new(), &[])?;
        let need = if self.spec.function == name { Need::Essential } else { Need::Wanted };
        let probe = Probe::new(name.to_owned(), SiteKind::Tracepoint, place, steps);
        self.plan.probes.push(Probe { arguments, semaphore, need, ..probe });
        Ok(())
    }
}
