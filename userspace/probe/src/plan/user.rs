// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes of a spec in a program or a library.

use super::call_keys::Tag;
use super::forwarding::Forwarding;
use super::function::FunctionPlanner;
use super::{wants_types, Followed, Outcome, Plan, Planner};
use crate::error::{Error, Result};
use crate::names::listed;
use crate::probe::Need;
use crate::program::Program;
use crate::selection::Selection;
use crate::spec::{Site, Spec};
use crate::variables::{CallingConvention, Prologue};

impl Program {
    /// The probes that `spec` stands for in this object.
    pub fn plan(&self, spec: &Spec) -> Result<Plan> {
        let arch = self.arch.ok_or(Error::NotProbeable)?;
        if spec.site == Site::Tracepoint {
            return self.plan_usdt(spec, arch);
        }
        let mut selection = self.select(&spec.function)?;
        let dwarf = match wants_types(spec, true).then(|| self.dwarf()).transpose() {
            Err(error) if wants_types(spec, false) => return Err(error),
            other => other.ok().flatten().flatten(),
        };
        let mut planner = Planner::new(spec, dwarf, None)?;
        // To be timed, a call needs a return too.
        let site = if spec.usage.is_timed { &Site::Return } else { &spec.site };
        planner.plan.warnings = caveats(&mut selection, site)?;
        planner.plan.may_miss_inlined = !selection.is_described;

        let Selection { functions, inlined, is_glob, .. } = &selection;
        let need = if *is_glob { Need::Wanted } else { Need::Essential };
        let mut first_refusal = None;
        for (function, forwarding) in functions.iter().zip(&self.forwarding(functions)?) {
            let prologue = &self.prologue(arch, function)?;
            let mut own = FunctionPlanner {
                program: self,
                arch,
                function,
                prologue,
                convention: &self.convention(arch, function, prologue),
                forwarding,
                inlined: None,
                need,
                planner: &mut planner,
            };
            match own.probes(&spec.site) {
                Err(refusal @ Error::NotBoundary { .. }) if need == Need::Wanted => {
                    planner.warn(refusal.to_string());
                    first_refusal.get_or_insert(refusal);
                }
                probes => planner.plan.probes.extend(probes?),
            }
            if spec.usage.is_timed {
                planner.plan.followed.push(Followed {
                    start: planner.plan.probes.len() - 1,
                    function: function.clone(),
                    arch,
                    is_go: self.is_go(function.code.start),
                    tag: Tag::new(spec.usage.number, forwarding.group),
                    outcome: Outcome::StartTime,
                });
            }
        }
        let (mut host, mut prologue) = (None, Prologue::default());
        for (index, call) in inlined.iter().enumerate().filter(|_| *site == Site::Entry) {
            if host.replace(&call.host.code) != Some(&call.host.code) {
                prologue = self.prologue(arch, &call.host)?;
            }
            let mut own = FunctionPlanner {
                program: self,
                arch,
                function: &call.host,
                prologue: &prologue,
                convention: &CallingConvention::Inlined { is_go: self.is_go(call.address()) },
                forwarding: &Forwarding { group: functions.len() + index, ..Forwarding::default() },
                inlined: Some(call),
                need: Need::Wanted,
                planner: &mut planner,
            };
            let probes = own.entry(call.address(), &call.repeats)?;
            planner.plan.probes.extend(probes);
        }
        match first_refusal {
            Some(refusal) if planner.plan.probes.is_empty() => Err(refusal),
            _ => planner.finish(),
        }
    }
}

/// How the hits at `site` differ from the calls of `selection`. It is an error if there can be none.
fn caveats(selection: &mut Selection, site: &Site) -> Result<Vec<String>> {
    let mut warnings = std::mem::take(&mut selection.warnings);
    if !selection.in_vdso.is_empty() && (!selection.is_glob || selection.functions.is_empty()) {
        return Err(Error::InVdso(listed(selection.in_vdso.iter().cloned())));
    }
    warnings.extend(selection.vdso_problem());
    if selection.inlined.is_empty() {
        return Ok(warnings);
    }
    let names = listed(selection.inlined.iter().map(|call| call.name.clone()));
    let hosts = listed(selection.inlined.iter().map(|call| call.host.name.clone()));
    let inlined = format!("calls of {names} are inlined in {hosts}");
    match site {
        Site::Entry => warnings.push(format!(
            "{inlined}; they are probed there, but the compiler may have merged or moved some"
        )),
        _ if selection.functions.is_empty() => return Err(Error::OnlyInlined { names, hosts }),
        _ => warnings.push(format!("{inlined}; they have only the site entry, so they are missed")),
    }
    Ok(warnings)
}
