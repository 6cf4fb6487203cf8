// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Split DWARF: the object has only a skeleton of each unit, with its lines and addresses. The
//! rest is in the `.dwo` file that the skeleton names, or in a `.dwp` package of such files.

mod files;

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{DwarfPackage, DwoId};
use runwind_elf::Elf;

use super::{Dwarf, Error, Loader, Purpose, Slice};
use crate::text;
pub(crate) use files::SplitFiles;

/// What a skeleton says of the file with the rest of its unit.
struct SplitLink {
    id: DwoId,
    /// `DW_AT_comp_dir`, which `name` is relative to.
    folder: PathBuf,
    name: PathBuf,
}

/// A unit that was split off, with the addresses of its skeleton.
pub(super) struct SplitUnit<'a> {
    pub dwarf: Dwarf<'a>,
    pub unit: gimli::Unit<Slice<'a>>,
}

impl SplitLink {
    fn of(skeleton: gimli::UnitRef<Slice>) -> Option<Self> {
        let path = |bytes: Slice| PathBuf::from(OsStr::from_bytes(bytes.slice()));
        let id = skeleton.dwo_id?;
        let name = path(skeleton.attr_string(skeleton.dwo_name().ok()??).ok()?);
        Some(Self { id, folder: skeleton.comp_dir.map(path).unwrap_or_default(), name })
    }
}

/// Spares all other objects a pass over their units. A skeleton's abbreviation has the tag
/// `DW_TAG_skeleton_unit` and is the first of its table, or has the attribute `DW_AT_GNU_dwo_name`.
fn may_have_skeletons(abbreviations: &[u8]) -> bool {
    abbreviations.windows(2).any(|pair| matches!(pair, [0x01, 0x4a] | [0xb0, 0x42]))
}

/// The links of all the skeletons in `holder`.
fn split_links(holder: &Elf) -> Vec<SplitLink> {
    let section = |name| holder.section(name).ok().flatten();
    if !section(".debug_abbrev").is_some_and(|section| may_have_skeletons(&section.bytes)) {
        return Vec::new();
    }
    let loader = Loader::new(holder, Purpose::Lines);
    let Ok(dwarf) = loader.dwarf(holder) else { return Vec::new() };
    let units = dwarf.units().flatten().flat_map(|header| dwarf.unit(header));
    units.filter_map(|unit| SplitLink::of(unit.unit_ref(&dwarf))).collect()
}

/// Reads the units that one object's skeletons stand for.
pub(super) struct SplitLoader<'a> {
    loader: &'a Loader,
    files: Arc<SplitFiles>,
    package: OnceCell<Result<DwarfPackage<Slice<'a>>, Arc<Error>>>,
}

impl<'a> SplitLoader<'a> {
    pub fn new(loader: &'a Loader, files: Arc<SplitFiles>) -> Self {
        Self { loader, files, package: OnceCell::new() }
    }

    /// `None` for a unit that is no skeleton.
    pub fn unit(
        &self,
        skeleton: gimli::UnitRef<Slice<'a>>,
    ) -> Result<Option<Box<SplitUnit<'a>>>, Error> {
        let Some(link) = SplitLink::of(skeleton) else { return Ok(None) };
        let path = text::path(&link.folder.join(&link.name));
        let found = |dwarf: Dwarf<'a>| {
            let mut units = dwarf.units().flatten().flat_map(|header| dwarf.unit(header));
            let mut unit = units.find(|unit| unit.dwo_id == Some(link.id))?;
            unit.copy_relocated_attributes(&skeleton);
            Some(Box::new(SplitUnit { dwarf, unit }))
        };
        // What is wrong with a package says more than that a file is missing.
        let mut problem = match self.packaged(link.id, skeleton.dwarf) {
            Ok(Some(dwarf)) => return found(dwarf).map(Some).ok_or(Error::SplitFileStale(path)),
            packaged => packaged.err(),
        };
        for file in self.files.objects(&link) {
            let mut dwarf = Dwarf::load(|id| self.loader.section(&file, id, id.dwo_name()))?;
            dwarf.make_dwo(skeleton.dwarf);
            if let Some(unit) = found(dwarf) {
                return Ok(Some(unit));
            }
            problem.get_or_insert(Error::SplitFileStale(path.clone()));
        }
        Err(problem.unwrap_or(Error::SplitFileMissing(path)))
    }

    fn packaged(&self, id: DwoId, parent: &Dwarf<'a>) -> Result<Option<Dwarf<'a>>, Error> {
        let Some(file) = &self.files.package else { return Ok(None) };
        let package = self.package.get_or_init(|| {
            let section = |id: gimli::SectionId| self.loader.section(file, id, id.dwo_name());
            Ok(DwarfPackage::load(section, Slice::new(&[], self.loader.endian))?)
        });
        Ok(package.as_ref().map_err(Arc::clone)?.find_cu(id, parent)?)
    }
}
