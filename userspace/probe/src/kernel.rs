// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The running kernel's symbols, and where its debug information is.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};

use runwind_profile::text::printable;

use crate::error::{Error, Result};
use crate::names::{self, Pattern};
use crate::variables::Btf;
use crate::Program;

const OWN_BTF: &str = "/sys/kernel/btf/vmlinux";
/// kallsyms has no sizes. This keeps a module's last symbol from claiming all that follows it.
const LARGEST_FUNCTION: u64 = 128 << 10;
/// Symbols in the text that start no function: padding, marks, and the ends of sections.
const NOT_FUNCTIONS: [&str; 6] = ["__pfx_", "__cfi_", "$", ".L", "_stext", "_etext"];

/// The running kernel.
pub struct Kernel {
    /// By address: its name, and whether it is code.
    symbols: Vec<(u64, String, bool)>,
    vmlinux: Option<PathBuf>,
    btf: Option<PathBuf>,
    described: OnceCell<Description>,
}

/// The kernel's debug information, as far as there is any.
#[derive(Default)]
pub(crate) struct Description {
    /// The file that it was built as.
    pub program: Option<Program>,
    /// What to add to the addresses in that.
    pub slide: u64,
    pub btf: Option<Btf>,
}

fn about(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::Other(format!("{}: {problem}", printable(path.as_os_str().as_encoded_bytes())))
}

impl Kernel {
    /// Reads its symbols. Unless a path is given, its DWARF and BTF are looked for in the usual places.
    pub fn running(vmlinux: Option<PathBuf>, btf: Option<PathBuf>) -> Result<Self> {
        let path = Path::new("/proc/kallsyms");
        let text = fs::read(path).map_err(|error| about(path, error))?;
        let text = String::from_utf8_lossy(&text);
        let symbols = text.lines().filter_map(|line| {
            let mut fields = line.split_ascii_whitespace();
            let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|&it| it != 0)?;
            let is_code = matches!(fields.next()?, "t" | "T" | "w" | "W");
            Some((address, fields.next()?.to_owned(), is_code))
        });
        let mut symbols: Vec<_> = symbols.collect();
        if symbols.is_empty() {
            return Err(about(
                path,
                "it hides the addresses; run as root, with kernel.kptr_restrict below 2",
            ));
        }
        symbols.sort_by_key(|it| it.0);
        Ok(Self { symbols, vmlinux, btf, described: OnceCell::new() })
    }

    pub(crate) fn address_of(&self, name: &str) -> Option<u64> {
        self.symbols.iter().find(|it| it.1 == name).map(|it| it.0)
    }

    /// The symbols and the code of the functions that a name or a glob stands for.
    pub(crate) fn functions(&self, name: &str) -> Result<Vec<(&[u8], Range<u64>)>> {
        let pattern = Pattern::new(name);
        let mut functions: Vec<(&[u8], Range<u64>)> = Vec::new();
        for (index, (start, symbol, is_code)) in self.symbols.iter().enumerate() {
            if *is_code
                && pattern.matches(symbol.as_bytes())
                && !NOT_FUNCTIONS.iter().any(|prefix| symbol.starts_with(prefix))
                && functions.last().is_none_or(|last| last.1.start != *start)
            {
                let next =
                    self.symbols[index..].iter().find(|it| it.0 > *start && !it.1.starts_with('$'));
                let end =
                    next.map_or(u64::MAX, |it| it.0).min(start.saturating_add(LARGEST_FUNCTION));
                functions.push((symbol.as_bytes(), *start..end));
            }
        }
        if functions.is_empty() {
            let hint = "; it may be inlined everywhere, or in a module that is not loaded".into();
            return Err(Error::NoFunction { name: names::shown(name.as_bytes()), hint });
        }
        Ok(functions)
    }

    pub(crate) fn description(&self) -> Result<&Description> {
        if let Some(description) = self.described.get() {
            return Ok(description);
        }
        let (program, slide) = self.vmlinux()?.unzip();
        let description = Description { program, slide: slide.unwrap_or(0), btf: self.btf()? };
        Ok(self.described.get_or_init(|| description))
    }

    fn vmlinux(&self) -> Result<Option<(Program, u64)>> {
        if let Some(path) = &self.vmlinux {
            return self.open_vmlinux(path).map(Some).map_err(|error| about(path, error));
        }
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let release = release.trim();
        let places = [
            format!("/usr/lib/debug/boot/vmlinux-{release}"),
            format!("/usr/lib/debug/lib/modules/{release}/vmlinux"),
            format!("/lib/modules/{release}/build/vmlinux"),
            format!("/boot/vmlinux-{release}"),
        ];
        Ok(places
            .iter()
            .filter(|_| self.btf.is_none())
            .find_map(|path| self.open_vmlinux(Path::new(path)).ok()))
    }

    fn open_vmlinux(&self, path: &Path) -> Result<(Program, u64)> {
        let program = Program::open(File::open(path).map_err(runwind_elf::Error::from)?)?;
        let notes = fs::read("/sys/kernel/notes").unwrap_or_default();
        let is_ours = |id: &[u8]| notes.is_empty() || notes.windows(id.len()).any(|it| it == id);
        let slide = self.address_of("_stext").zip(program.symbol("_stext"));
        match slide.filter(|_| program.elf.build_id().is_none_or(is_ours)) {
            Some((running, (linked, _))) => Ok((program, running.wrapping_sub(linked))),
            None => Err(Error::Other("it is not the kernel that is running".into())),
        }
    }

    fn btf(&self) -> Result<Option<Btf>> {
        let path = self.btf.as_deref().unwrap_or(Path::new(OWN_BTF));
        match fs::read(path) {
            Ok(bytes) => Btf::parse(&bytes).map(Some).map_err(|error| about(path, error)),
            Err(_) if self.btf.is_none() => Ok(None),
            Err(error) => Err(about(path, error)),
        }
    }
}
