// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The running kernel's symbols, and where its debug information is.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};

use once_cell::unsync::OnceCell;
use runwind_symbols::{kernel_build_id, text, Kallsyms, KERNEL};

use crate::error::{Error, Result};
use crate::names::{self, Pattern};
use crate::program::Program;
use crate::selection::partly_inlined;
use crate::variables::Btf;

const OWN_BTF: &str = "/sys/kernel/btf/vmlinux";

/// The running kernel.
pub struct Kernel {
    symbols: Kallsyms,
    vmlinux: Option<PathBuf>,
    btf: Option<PathBuf>,
    debug_info: OnceCell<KernelDebugInfo>,
}

/// The kernel's debug information, as far as there is any.
#[derive(Default)]
pub(crate) struct KernelDebugInfo {
    /// Its vmlinux.
    pub program: Option<Program>,
    /// The KASLR offset, which is added to the addresses in `program`.
    pub slide: u64,
    pub btf: Option<Btf>,
}

/// What a name or a glob stands for in the kernel.
#[derive(Default)]
pub(crate) struct KernelSelection<'a> {
    /// The symbol and the code of each.
    pub functions: Vec<(&'a [u8], Range<u64>)>,
    pub warning: Option<String>,
    pub is_glob: bool,
}

fn in_file(path: &Path, problem: Error) -> Error {
    Error::InFile { path: text::path(path), problem: problem.into() }
}

impl Kernel {
    /// Reads its symbols. Unless a path is given, its DWARF and BTF are looked for in the usual places.
    pub fn running(vmlinux: Option<PathBuf>, btf: Option<PathBuf>) -> Result<Self> {
        let path = Path::new("/proc/kallsyms");
        let symbols =
            Kallsyms::read(Path::new("/")).map_err(|error| in_file(path, Error::Io(error)))?;
        if symbols.is_empty() {
            return Err(in_file(path, Error::KallsymsHidden));
        }
        Ok(Self { symbols, vmlinux, btf, debug_info: OnceCell::new() })
    }

    pub(crate) fn address_of(&self, name: &str) -> Option<u64> {
        self.symbols.address_of(name.as_bytes())
    }

    /// The functions that a name or a glob stands for.
    pub(crate) fn functions(&self, name: &str) -> Result<KernelSelection<'_>> {
        let all = || self.symbols.functions().filter(|function| !function.is_preamble());
        // No symbol of the kernel's has a wildcard in it, so only the last reading can match.
        let mut selection = KernelSelection::default();
        if let Some(pattern) = Pattern::readings(name).pop() {
            let matching = all().filter(|function| pattern.matches(function.name));
            selection.functions = matching.map(|function| (function.name, function.code)).collect();
            selection.functions.dedup_by_key(|(_, code)| code.clone());
            let symbols = all().map(|function| function.name);
            selection.warning =
                partly_inlined(symbols.filter(|symbol| pattern.matches_remainder(symbol)));
            selection.is_glob = pattern.is_glob;
        }
        if selection.functions.is_empty() {
            let hint = "; it may be inlined everywhere, or in a module that is not loaded";
            return Err(Error::NoFunction { name: names::shown(name.as_bytes()), hint });
        }
        Ok(selection)
    }

    pub(crate) fn debug_info(&self) -> Result<&KernelDebugInfo> {
        self.debug_info.get_or_try_init(|| {
            let (program, slide) = self.vmlinux()?.unzip();
            Ok(KernelDebugInfo { program, slide: slide.unwrap_or(0), btf: self.btf()? })
        })
    }

    fn vmlinux(&self) -> Result<Option<(Program, u64)>> {
        if let Some(path) = &self.vmlinux {
            return self.open_vmlinux(path).map(Some).map_err(|error| in_file(path, error));
        }
        if self.btf.is_some() {
            return Ok(None);
        }
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let release = release.trim();
        let places = [
            format!("/usr/lib/debug/boot/vmlinux-{release}"),
            format!("/usr/lib/debug/lib/modules/{release}/vmlinux"),
            format!("/lib/modules/{release}/build/vmlinux"),
            format!("/boot/vmlinux-{release}"),
        ];
        Ok(places.iter().find_map(|path| self.open_vmlinux(Path::new(path)).ok()))
    }

    fn open_vmlinux(&self, path: &Path) -> Result<(Program, u64)> {
        let program = Program::open(File::open(path).map_err(runwind_elf::Error::from)?)?;
        let running_id = kernel_build_id(Path::new("/"), KERNEL);
        let is_ours = |id: &[u8]| running_id.as_ref().is_none_or(|running| running == id);
        let slide = self.address_of("_stext").zip(program.symbols_called("_stext").pop());
        match slide.filter(|_| program.elf.build_id().is_none_or(is_ours)) {
            Some((running, (linked, _))) => Ok((program, running.wrapping_sub(linked))),
            None => Err(Error::WrongKernel),
        }
    }

    fn btf(&self) -> Result<Option<Btf>> {
        let path = self.btf.as_deref().unwrap_or(Path::new(OWN_BTF));
        match fs::read(path) {
            Ok(bytes) => Btf::parse(&bytes).map(Some).map_err(|error| in_file(path, error)),
            Err(_) if self.btf.is_none() => Ok(None),
            Err(error) => Err(in_file(path, Error::Io(error))),
        }
    }
}
