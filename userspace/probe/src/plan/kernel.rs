// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The probes of a spec in the kernel.
//!
//! The kernel changes its own code as it boots, so only it can say where an instruction starts. Each
//! offset that could be one is planned, and it refuses the others.

use runwind_core::fetch::Space;

use super::{bare_cfa, offset_matches, wants_types, Moment, Need, Place, Plan, Planner, Probe};
use crate::arch::Arch;
use crate::error::{Error, Result};
use crate::expression::Expression;
use crate::kernel::{Description, KernelSelection};
use crate::names;
use crate::spec::{Site, Spec};
use crate::variables::{Convention, DebugInfo, Prologue, Scene};
use crate::{Kernel, Program};

impl Kernel {
    /// The probes that `spec` stands for.
    pub fn plan(&self, spec: &Spec) -> Result<Plan> {
        let arch = Arch::native().ok_or(Error::NotProbeable)?;
        let KernelSelection { functions, warning, is_glob } = self.functions(&spec.function)?;
        let is_copy = |symbol| !matches!(Convention::of_symbol(symbol), Convention::C);
        let has_copies = functions.iter().any(|(symbol, _)| is_copy(symbol));
        let undescribed = Description::default();
        let description =
            if wants_types(spec, has_copies) { self.description()? } else { &undescribed };
        let Description { program, slide, btf } = description;
        let (program, slide) = (program.as_ref(), *slide);
        let dwarf = program.map(Program::debug_info).transpose()?.flatten();
        let dwarf = dwarf.iter().map(|it| it as &dyn DebugInfo);
        let mut planner =
            Planner::new(spec, dwarf.chain(btf.iter().map(|it| it as &dyn DebugInfo)).collect());

        planner.plan.warnings.extend(warning);
        planner.plan.may_miss_inlined = true;
        let is_glob = is_glob || matches!(spec.site, Site::Offsets(_));
        let need = if is_glob { Need::Wanted } else { Need::Essential };
        for (symbol, code) in functions {
            let (function, size) = (names::shown(symbol), code.end - code.start);
            let linked = code.start.wrapping_sub(slide);
            let described = program.and_then(|it| Some((it, it.function_at(linked)?)));
            let prologue =
                described.map(|(it, function)| it.prologue(arch, &function)).transpose()?;
            let prologue: &Prologue = &prologue.unwrap_or_default();
            for offset in offsets(&spec.site, arch, &function, size)? {
                let (moment, place) = match (&spec.site, offset) {
                    (Site::Return, _) => (Moment::Return, Place::KernelReturn(code.start)),
                    (_, 0) => (Moment::Entry, Place::Kernel(code.start)),
                    _ => (Moment::Offset, Place::Kernel(code.start + offset)),
                };
                let address = linked.wrapping_add(offset);
                let cfa = match moment {
                    Moment::Entry => Some(bare_cfa(arch)),
                    Moment::Offset => {
                        program.and_then(|it| it.cfa_expression(address, Space::Kernel))
                    }
                    _ => None,
                };
                let scene = Scene {
                    arch,
                    symbol,
                    address,
                    view: (moment == Moment::Entry).then_some(0),
                    inlined: None,
                    convention: &Convention::of_symbol(symbol),
                    moment,
                    space: Space::Kernel,
                    is_frameless: offset == 0,
                    cfa,
                    prologue,
                    no_result: None,
                    relocate: &|address| Expression::constant(address.wrapping_add(slide)),
                    find_symbol: &|name| {
                        let size = program
                            .and_then(|program| program.symbols_called(name).pop())
                            .map_or(0, |(_, size)| size);
                        Vec::from_iter(
                            self.address_of(name)
                                .map(|address| (Expression::constant(address), size)),
                        )
                    },
                    advice: "name one that has it with --vmlinux or --btf",
                };
                let (steps, arguments) = planner.arguments(&scene, Vec::new(), Vec::new())?;
                let (function, offset) = (function.clone(), offset as i64);
                let probe = Probe {
                    function,
                    offset,
                    moment,
                    place,
                    steps,
                    arguments,
                    reentry: None,
                    need,
                    substitute: None,
                };
                planner.plan.probes.push(probe);
            }
        }
        planner.finish()
    }
}

fn offsets(site: &Site, arch: &Arch, function: &str, size: u64) -> Result<Vec<u64>> {
    let alignment = arch.mode.alignment();
    match *site {
        Site::Entry | Site::Return => Ok(vec![0]),
        Site::Offset(offset) if offset >= size => Err(Error::Other(format!(
            "+{offset:#x} is beyond {function}, which has {size:#x} bytes"
        ))),
        Site::Offset(offset)
            if arch.mode == runwind_instructions::Mode::Arm64 && offset % alignment != 0 =>
        {
            let before = offset - offset % alignment;
            let nearest =
                [before, before + alignment].into_iter().filter(|&it| it < size).collect();
            Err(Error::NotBoundary { function: function.to_owned(), offset, nearest })
        }
        Site::Offset(offset) => Ok(vec![offset]),
        Site::Offsets(ref glob) => Ok((0..size)
            .step_by(alignment as usize)
            .filter(|&it| offset_matches(glob, it))
            .collect()),
    }
}
