// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Split DWARF: the object has only a skeleton of each unit, with its lines and addresses. The
//! rest is in the `.dwo` file that the skeleton names, or in a `.dwp` package of such files.

mod files;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use gimli::{DwarfPackageSections, DwarfSections, DwoId};
use once_cell::unsync::OnceCell;
use runwind_elf::Elf;
use rustc_hash::FxHashMap;

use super::{Error, Loader, Purpose, Slice, UnitRef};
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
pub struct SplitUnit<'a> {
    /// The sections that it is in.
    pub dwarf: gimli::Dwarf<Slice<'a>>,
    /// The unit.
    pub unit: gimli::Unit<Slice<'a>>,
}

impl SplitLink {
    fn of(skeleton: UnitRef) -> Option<Self> {
        let path = |bytes: Slice| PathBuf::from(OsStr::from_bytes(bytes.slice()));
        let id = skeleton.dwo_id?;
        let name = path(skeleton.attr_string(skeleton.dwo_name().ok()??).ok()?);
        Some(Self { id, folder: skeleton.comp_dir.map(path).unwrap_or_default(), name })
    }

    fn all_in(dwarf: &gimli::Dwarf<Slice>) -> Vec<Self> {
        if !may_have_skeletons(gimli::Section::reader(&dwarf.debug_abbrev).slice()) {
            return Vec::new();
        }
        readable_units(dwarf).filter_map(|unit| Self::of(unit.unit_ref(dwarf))).collect()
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
    let links =
        |own: DwarfSections<Vec<u8>>| SplitLink::all_in(&own.borrow(|bytes| loader.slice(bytes)));
    loader.sections(holder).map(links).unwrap_or_default()
}

/// The sections of a `.dwo` file, once they have been read.
type LazySections = OnceCell<DwarfSections<Vec<u8>>>;

pub(super) struct SplitSections {
    files: Arc<SplitFiles>,
    package: OnceCell<DwarfPackageSections<Vec<u8>>>,
    /// The map has a place for each skeleton from the start, so that filling one moves no other.
    objects: FxHashMap<DwoId, (SplitLink, LazySections)>,
}

impl SplitSections {
    pub(super) fn new(dwarf: &gimli::Dwarf<Slice>, files: Arc<SplitFiles>) -> Self {
        let links = SplitLink::all_in(dwarf).into_iter();
        let objects = links.map(|link| (link.id, (link, OnceCell::new()))).collect();
        Self { files, package: OnceCell::new(), objects }
    }

    pub(super) fn unit<'a>(
        &'a self,
        loader: &Loader,
        skeleton: UnitRef<'_, 'a>,
    ) -> Result<Option<SplitUnit<'a>>, Error> {
        let Some((link, loaded)) = skeleton.dwo_id.and_then(|id| self.objects.get(&id)) else {
            return Ok(None);
        };
        let dwarf = match self.packaged(loader, link.id, skeleton.dwarf) {
            Ok(Some(dwarf)) => dwarf,
            packaged => {
                // What is wrong with a package says more than that a file is missing.
                let sections = loaded.get_or_try_init(|| self.read_object(loader, link));
                let sections = sections.map_err(|error| packaged.err().unwrap_or(error))?;
                let mut dwarf = sections.borrow(|bytes| loader.slice(bytes));
                dwarf.make_dwo(skeleton.dwarf);
                dwarf
            }
        };
        let mut unit = find_unit(&dwarf, link.id).ok_or_else(|| stale(link))?;
        unit.copy_relocated_attributes(&skeleton);
        Ok(Some(SplitUnit { dwarf, unit }))
    }

    fn packaged<'a>(
        &'a self,
        loader: &Loader,
        id: DwoId,
        parent: &gimli::Dwarf<Slice<'a>>,
    ) -> Result<Option<gimli::Dwarf<Slice<'a>>>, Error> {
        let Some(file) = &self.files.package else { return Ok(None) };
        let load = || DwarfPackageSections::load(|id| loader.section(file, id, id.dwo_name()));
        let package = self.package.get_or_try_init(load)?;
        let package = package.borrow(|bytes| loader.slice(bytes), loader.slice(&[]))?;
        Ok(package.find_cu(id, parent)?)
    }

    fn read_object(
        &self,
        loader: &Loader,
        link: &SplitLink,
    ) -> Result<DwarfSections<Vec<u8>>, Error> {
        let mut problem = Error::SplitFileMissing(text::path(&link.folder.join(&link.name)));
        for file in self.files.objects(link) {
            let sections = DwarfSections::load(|id| loader.section(&file, id, id.dwo_name()))?;
            let mut dwarf = sections.borrow(|bytes| loader.slice(bytes));
            dwarf.file_type = gimli::DwarfFileType::Dwo;
            if find_unit(&dwarf, link.id).is_some() {
                return Ok(sections);
            }
            problem = stale(link);
        }
        Err(problem)
    }
}

fn readable_units<'a, 'd>(
    dwarf: &'d gimli::Dwarf<Slice<'a>>,
) -> impl Iterator<Item = gimli::Unit<Slice<'a>>> + 'd {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || headers.next().ok()?).flat_map(|header| dwarf.unit(header))
}

fn find_unit<'a>(dwarf: &gimli::Dwarf<Slice<'a>>, id: DwoId) -> Option<gimli::Unit<Slice<'a>>> {
    readable_units(dwarf).find(|unit| unit.dwo_id == Some(id))
}

fn stale(link: &SplitLink) -> Error {
    Error::SplitFileStale(text::path(&link.folder.join(&link.name)))
}
