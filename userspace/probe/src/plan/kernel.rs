// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes of a spec in the kernel.
//!
//! The kernel changes its own code as it boots, so only it can say where an instruction starts. Each
//! offset that could be one is planned, and it refuses the others.

use std::collections::hash_map::{Entry, HashMap};

use runwind_core::fetch::Space;
use runwind_elf::Architecture;
use runwind_instructions::Mode;
use runwind_steps::Expression;
use runwind_symbols::{KernelFunction, SiteKind};

use super::call_keys::{CallKey, Tag};
use super::{offset_matches, wants_types, Outcome, Plan, Planner};
use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::kernel::{Kernel, KernelDebugInfo};
use crate::names::{self, Change, Pattern};
use crate::probe::{Need, Place, Probe, Role};
use crate::program::Program;
use crate::selection::{no_function, partly_inlined};
use crate::spec::{Site, Spec};
use crate::variables::{CallingConvention, Prologue, SiteContext};

impl Kernel {
    /// The probes that `spec` stands for.
    pub fn plan(&self, spec: &Spec) -> Result<Plan> {
        let arch = Arch::of(Architecture::NATIVE).ok_or(Error::NotProbeable)?;
        // No symbol of the kernel's has a wildcard in it, so only the last reading can match.
        let pattern = Pattern::readings(&spec.function).pop().expect("a name has a reading");
        let all = || self.symbols.functions().filter(|function| !function.is_preamble());
        let mut functions: Vec<_> =
            all().filter(|function| pattern.matches(function.name)).collect();
        functions.dedup_by_key(|function| function.code.clone());
        if functions.is_empty() {
            let hint = "; it may be inlined everywhere, or in a module that is not loaded";
            return Err(no_function(&spec.function, hint, all().map(|function| function.name)));
        }
        let has_copies = functions.iter().any(|own| names::original(own.name).1 != Change::None);
        let none = KernelDebugInfo::default();
        let KernelDebugInfo { program, slide, btf } =
            if wants_types(spec, has_copies) { self.debug_info()? } else { &none };
        let (program, slide, space) = (program.as_ref(), *slide, Space::Kernel);
        let dwarf = program.map(Program::dwarf).transpose()?.flatten();
        let mut of_modules = HashMap::new();
        for module in functions.iter().filter_map(KernelFunction::module) {
            if let Entry::Vacant(new) = of_modules.entry(module) {
                new.insert(
                    btf.as_ref()
                        .map(|base| self.btf_of_module(base, module))
                        .transpose()?
                        .flatten(),
                );
            }
        }
        let mut planner = Planner::new(spec, dwarf, btf.as_ref())?;
        let of_vmlinux = planner.sources.clone();

        planner.plan.warnings.extend(partly_inlined(&pattern, all().map(|function| function.name)));
        planner.plan.may_miss_inlined = true;
        let is_glob = pattern.is_glob || matches!(spec.site, Site::Offsets(_));
        let need = if is_glob { Need::Wanted } else { Need::Essential };
        let find_symbol = &|name: &str| {
            let in_vmlinux = program.and_then(|program| program.symbols_called(name).pop());
            let size = in_vmlinux.map_or(0, |(_, size)| size);
            let address = self.symbols.address_of(name.as_bytes());
            Vec::from_iter(address.map(|at| (Expression::constant(at), size)))
        };
        for (index, found) in functions.into_iter().enumerate() {
            // vmlinux may have another function of the same name.
            planner.sources = match found.module() {
                Some(module) => of_modules[module].iter().map(|btf| btf as _).collect(),
                None => of_vmlinux.clone(),
            };
            let KernelFunction { name: symbol, code, .. } = found;
            let (function, size) = (names::shown(symbol), code.end - code.start);
            let linked = code.start.wrapping_sub(slide);
            let prologue = &match program.zip(program.and_then(|own| own.function_at(linked))) {
                Some((program, function)) => program.prologue(arch, &function)?,
                None => Prologue::default(),
            };
            for offset in offsets(&spec.site, arch, &function, size)? {
                let (kind, place) = match (&spec.site, offset) {
                    (Site::Return, _) => (SiteKind::Return, Place::KernelReturn(code.start)),
                    (_, 0) => (SiteKind::Entry, Place::Kernel(code.start)),
                    _ => (SiteKind::Offset, Place::Kernel(code.start + offset)),
                };
                let address = linked.wrapping_add(offset);
                let cfa = match kind {
                    SiteKind::Entry => Some(arch.bare_cfa()),
                    SiteKind::Offset => program.and_then(|own| own.cfa_expression(address, space)),
                    _ => None,
                };
                let site = SiteContext {
                    arch,
                    symbol,
                    address,
                    view: (kind == SiteKind::Entry).then_some(0),
                    inlined: None,
                    convention: &CallingConvention::of_symbol(symbol),
                    kind,
                    space,
                    is_frameless: offset == 0,
                    cfa,
                    prologue,
                    no_result: None,
                    relocate: &|address| Expression::constant(address.wrapping_add(slide)),
                    find_symbol,
                    advice: "name one that has it with --vmlinux or --btf",
                    is_in_trace_entry: false,
                };
                // A return probe replaces the return address, so that is no part of the key.
                let key = |cfa| CallKey::new(Tag::new(spec.usage.number, index), cfa, 0.into());
                let (role, guard, last) = if spec.usage.is_timed {
                    let steps = key(arch.cfa_after_return()).end(arch, Outcome::StartTime);
                    let end = Probe::new(
                        function.clone(),
                        SiteKind::Return,
                        Place::KernelReturn(code.start),
                        steps,
                    );
                    planner.plan.probes.push(Probe { role: Role::Ends, need, ..end });
                    (
                        Role::Starts,
                        key(arch.bare_cfa()).forget(),
                        key(arch.bare_cfa()).start_timing(),
                    )
                } else {
                    (Role::Shown, Vec::new(), Vec::new())
                };
                let (steps, arguments) = planner.arguments(&site, guard, &last)?;
                planner.plan.probes.push(Probe {
                    offset: offset as i64,
                    arguments,
                    role,
                    need,
                    has_vague_refusal: kind == SiteKind::Offset && arch.has_one_refusal,
                    ..Probe::new(function.clone(), kind, place, steps)
                });
            }
        }
        planner.finish()
    }
}

fn offsets(site: &Site, arch: &Arch, function: &str, size: u64) -> Result<Vec<u64>> {
    let alignment = Mode::of(arch.architecture).alignment();
    match *site {
        Site::Entry | Site::Return => Ok(vec![0]),
        Site::Tracepoint => Ok(Vec::new()),
        Site::Offset(offset) if offset >= size => {
            Err(Error::BeyondFunction { function: function.to_owned(), offset, size })
        }
        Site::Offset(offset) if arch.has_fixed_length && offset % alignment != 0 => {
            let before = offset - offset % alignment;
            let nearest =
                [before, before + alignment].into_iter().filter(|&start| start < size).collect();
            Err(Error::NotBoundary { function: function.to_owned(), offset, nearest })
        }
        Site::Offset(offset) => Ok(vec![offset]),
        Site::Offsets(ref glob) => Ok((0..size)
            .step_by(alignment as usize)
            .filter(|&offset| offset_matches(glob, offset))
            .collect()),
    }
}
