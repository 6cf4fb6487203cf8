// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The sections that a session holds for objects. Sleeping contexts only.

use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::uaccess::UserSliceReader;

use super::budget::{Budget, Charge};
use crate::arch::Native;
use crate::runwind_core::address::{Address, FileOffset, SectionOffset};
use crate::runwind_core::arch::Arch;
use crate::runwind_core::rule_cache::Bucket;
use crate::runwind_core::sframe::{self, Dialect, Header, Section, Source};
use crate::runwind_core::trace::Method;
use crate::runwind_core::walk::Found;
use crate::sys::file::Inode;
use crate::sys::user_memory::{InPlace, Metered, UserMemory};
use crate::sys::{charged, errno, filled};

pub(crate) type Lookup = Result<Option<Found>, sframe::Error>;

/// The header of a section that is well formed, and for this architecture.
pub(crate) fn validate(source: impl Source, size: u64, dialect: Dialect) -> Result<Header> {
    let errno = |error| match error {
        sframe::Error::Unreadable => EFAULT,
        sframe::Error::BadMagic => ENOEXEC,
        sframe::Error::UnknownVersion(_) | sframe::Error::UnknownFlags(_) => {
            errno!(EPROTONOSUPPORT)
        }
        sframe::Error::UnknownAbi(_) => errno!(EMEDIUMTYPE),
        sframe::Error::Truncated => errno!(ENODATA),
        sframe::Error::BadFunction | sframe::Error::BadRow | sframe::Error::ScanLimit => {
            errno!(EBADMSG)
        }
    };
    let header = Header::read(&source, size, dialect).map_err(errno)?;
    if header.abi != Native::ABI {
        return Err(errno!(EMEDIUMTYPE));
    }
    Section::new(source, header).validate().map_err(errno)?;
    Ok(header)
}

/// An empty rule cache of `count` buckets, and a charge for it and the `T` that will hold it.
pub(crate) fn new_buckets<T>(
    budget: &Arc<Budget>,
    count: usize,
) -> Result<(KVVec<Bucket>, Charge)> {
    let size = count.saturating_mul(size_of::<Bucket>()).saturating_add(size_of::<T>());
    let charge = Charge::for_request(budget, size)?;
    Ok((filled(count, charged(), Bucket::default)?, charge))
}

/// An executable part of a file.
pub(crate) struct Segment {
    pub(crate) file_offset: FileOffset,
    pub(crate) size: u64,
    /// Its virtual address minus the section's.
    pub(crate) section_offset: i64,
}

/// A section that is still in the caller's memory, and whose size is within the limit.
pub(crate) struct UserSection {
    pub(crate) bytes: UserSliceReader,
    pub(crate) segments: KVec<Segment>,
    pub(crate) file_offset: FileOffset,
}

/// A section, and how its object's file maps onto it.
pub(crate) struct ObjectSection {
    pub(super) header: Header,
    segments: KVec<Segment>,
    pub(super) size: u64,
    /// None are kept of a section that is read in place. kmalloc would round up to a power of two.
    bytes: VVec<u8>,
    file_offset: FileOffset,
    _charge: Charge,
}

impl ObjectSection {
    /// Copies and checks a table.
    pub(crate) fn uploaded(budget: &Arc<Budget>, section: UserSection) -> Result<Self> {
        Self::copied(budget, section, Dialect::Extended)
    }

    fn copied(budget: &Arc<Budget>, section: UserSection, dialect: Dialect) -> Result<Self> {
        let UserSection { bytes: reader, segments, file_offset } = section;
        let _charge = Self::charge(budget, segments.len(), reader.len())?;
        let mut bytes = VVec::with_capacity(reader.len(), charged())?;
        reader.read_all(&mut bytes, charged())?;
        let size = bytes.len() as u64;
        let header = validate(bytes.as_slice(), size, dialect)?;
        Ok(Self { header, segments, size, bytes, file_offset, _charge })
    }

    fn charge(budget: &Arc<Budget>, segment_count: usize, size: usize) -> Result<Charge> {
        let segments = segment_count.saturating_mul(size_of::<Segment>());
        let pages = size.checked_next_multiple_of(PAGE_SIZE).ok_or(EFBIG)?;
        let parts = [segments, pages].into_iter();
        Charge::for_request(budget, parts.fold(size_of::<Self>(), usize::saturating_add))
    }

    /// Checks a section, and keeps only its header.
    pub(crate) fn in_place(budget: &Arc<Budget>, section: UserSection) -> Result<Self> {
        let copy = Self::copied(budget, section, Dialect::Standard)?;
        let _charge = Self::charge(budget, copy.segments.len(), 0)?;
        Ok(Self { bytes: VVec::new(), _charge, ..copy })
    }

    /// A section that is read in place, of which only the `start` is checked: each lookup checks
    /// what it reads. `None` means that it is malformed, or for another architecture.
    pub(super) fn found(
        budget: &Arc<Budget>,
        start: &[u8],
        (file_offset, size): (FileOffset, u64),
        segments: KVec<Segment>,
    ) -> Result<Option<Self>> {
        let header = Header::read(&start, size, Dialect::Standard).ok();
        let Some(header) = header.filter(|header| header.abi == Native::ABI) else {
            return Ok(None);
        };
        let _charge = Self::charge(budget, segments.len(), 0)?;
        Ok(Some(Self { header, segments, size, bytes: VVec::new(), file_offset, _charge }))
    }

    pub(super) fn locate(&self, code: FileOffset) -> Option<SectionOffset> {
        self.segments.iter().find_map(|segment| {
            let inside =
                code.0.checked_sub(segment.file_offset.0).filter(|&at| at < segment.size)?;
            segment.section_offset.checked_add_unsigned(inside).map(SectionOffset)
        })
    }

    /// The table, if it was uploaded.
    pub(super) fn table(&self) -> Section<&[u8]> {
        Section::new(self.bytes.as_slice(), self.header)
    }

    pub(super) fn find_uploaded(&self, code: FileOffset, memory: &UserMemory<'_>) -> Lookup {
        let Some(offset) = self.locate(code) else {
            return Ok(None);
        };
        let rule =
            Section::new(Metered(self.bytes.as_slice(), memory), self.header).find(offset)?;
        Ok(rule.map(|rule| Found { rule, method: Method::Table, cacheable: true }))
    }

    pub(super) fn find_in_place(&self, code: &Code, memory: &UserMemory<'_>) -> Lookup {
        let Some(offset) = self.locate(code.file_offset) else {
            return Ok(None);
        };
        let address = Address(code.address.0.wrapping_sub(offset.0 as u64));
        let version = memory.space.version();
        let rule =
            Section::new(Metered(InPlace { memory, address }, memory), self.header).find(offset);

        // Checked after the read, so that another thread cannot have changed it in between: what a
        // process does to its own copy must not reach others through the cache.
        let vma = memory.space.vma(address).ok_or(sframe::Error::Unreadable)?;
        if vma.inode() != code.inode
            || address.0.wrapping_sub(vma.file_base().0) != self.file_offset.0
        {
            return Err(sframe::Error::Unreadable);
        }
        let unchanged = !vma.written && version.is_some() && version == memory.space.version();
        let cacheable = unchanged && self.size <= vma.end.0.saturating_sub(address.0);
        Ok(rule?.map(|rule| Found { rule, method: Method::InPlace, cacheable }))
    }
}

/// An instruction of an object, in one process.
pub(crate) struct Code {
    pub(crate) address: Address,
    pub(crate) file_offset: FileOffset,
    pub(crate) inode: Option<Inode>,
}
