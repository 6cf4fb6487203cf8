// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The running kernel's symbols, and where its debug information is.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use once_cell::unsync::OnceCell;
use runwind_symbols::{kernel_build_id, text, Kallsyms, KERNEL};

use crate::error::{Error, Result};
use crate::program::Program;
use crate::variables::Btf;

const OWN_BTF: &str = "/sys/kernel/btf/vmlinux";

/// The running kernel.
pub struct Kernel {
    pub(crate) symbols: Kallsyms,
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

fn in_file(path: &Path, problem: impl Into<Error>) -> Error {
    Error::In { subject: text::path(path), problem: Box::new(problem.into()) }
}

impl Kernel {
    /// Reads its symbols. Unless a path is given, its DWARF and BTF are looked for in the usual places.
    pub fn running(vmlinux: Option<PathBuf>, btf: Option<PathBuf>) -> Result<Self> {
        let path = Path::new("/proc/kallsyms");
        let symbols = Kallsyms::parse(fs::read(path).map_err(|error| in_file(path, error))?);
        if symbols.is_empty() {
            return Err(in_file(path, Error::KallsymsHidden));
        }
        Ok(Self { symbols, vmlinux, btf, debug_info: OnceCell::new() })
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
        let program = Program::open(File::open(path)?)?;
        let running_id = kernel_build_id(Path::new("/"), KERNEL);
        let is_ours = |id: &[u8]| running_id.as_ref().is_none_or(|running| running == id);
        let slide = self.symbols.address_of(b"_stext").zip(program.symbols_called("_stext").pop());
        match slide.filter(|_| program.elf.build_id().is_none_or(is_ours)) {
            Some((running, (linked, _))) => Ok((program, running.wrapping_sub(linked))),
            None => Err(Error::WrongKernel),
        }
    }

    /// A module's BTF lies beside that of vmlinux, under the module's name.
    pub(crate) fn btf_of_module(&self, base: &Btf, module: &[u8]) -> Result<Option<Btf>> {
        let path = self
            .btf
            .as_deref()
            .unwrap_or(Path::new(OWN_BTF))
            .with_file_name(OsStr::from_bytes(module));
        match fs::read(&path) {
            Ok(bytes) => base.with_module(&bytes).map(Some).map_err(|error| in_file(&path, error)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(in_file(&path, error)),
        }
    }

    fn btf(&self) -> Result<Option<Btf>> {
        let path = self.btf.as_deref().unwrap_or(Path::new(OWN_BTF));
        match fs::read(path) {
            Ok(bytes) => Btf::parse(bytes).map(Some).map_err(|error| in_file(path, error)),
            Err(_) if self.btf.is_none() => Ok(None),
            Err(error) => Err(in_file(path, error)),
        }
    }
}
