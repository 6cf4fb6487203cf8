// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The unwind data that a session holds for one object. Sleeping contexts only.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::uaccess::UserSliceReader;

use super::budget::{Budget, Charge};
use crate::arch::Native;
use crate::limits;
use crate::runwind_core::address::{Address, FileOffset, SectionOffset};
use crate::runwind_core::arch::Arch;
use crate::runwind_core::rule_cache::{Bucket, RuleCache};
use crate::runwind_core::sframe::{self, Dialect, Header, Section, Source};
use crate::runwind_core::trace::Method;
use crate::runwind_core::walk::Found;
use crate::sys::file::Inode;
use crate::sys::user_memory::{InPlace, Metered, UserMemory};
use crate::sys::vma::Stamp;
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
    header: Header,
    segments: KVec<Segment>,
    size: u64,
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

    fn locate(&self, code: FileOffset) -> Option<SectionOffset> {
        self.segments.iter().find_map(|segment| {
            let inside =
                code.0.checked_sub(segment.file_offset.0).filter(|&at| at < segment.size)?;
            segment.section_offset.checked_add_unsigned(inside).map(SectionOffset)
        })
    }

    fn find_uploaded(&self, code: FileOffset, memory: &UserMemory<'_>) -> Lookup {
        let Some(offset) = self.locate(code) else {
            return Ok(None);
        };
        let rule =
            Section::new(Metered(self.bytes.as_slice(), memory), self.header).find(offset)?;
        Ok(rule.map(|rule| Found { rule, method: Method::Table, cacheable: true }))
    }

    fn find_in_place(&self, code: &Code, memory: &UserMemory<'_>) -> Lookup {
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
    /// Its mapping, if the bytes around it were the file's when that was looked up.
    pub(crate) pristine: Option<Stamp>,
}

/// An object's sections.
#[derive(Clone, Default)]
pub(crate) struct Sections {
    pub(crate) in_place: Option<Arc<ObjectSection>>,
    pub(crate) table: Option<Arc<ObjectSection>>,
}

/// An object's sections and their cache. A change replaces all of it, so no rule goes stale.
pub(crate) struct ObjectRules {
    pub(crate) sections: Sections,
    pub(crate) buckets: KVVec<Bucket>,
    /// How many rules have been offered to the cache, as long as that can grow.
    offered: AtomicUsize,
    /// The object has other rules by now. The change of [`Objects::version`] that follows orders it.
    ///
    /// [`Objects::version`]: super::objects::Objects::version
    pub(crate) is_replaced: AtomicBool,
    _charge: Charge,
}

impl ObjectRules {
    pub(crate) fn new(budget: &Arc<Budget>, sections: Sections) -> Result<Option<Arc<Self>>> {
        let present = [&sections.in_place, &sections.table].into_iter().flatten();
        let Some(row_count) = present.map(|section| section.header.row_count).max() else {
            return Ok(None);
        };
        Self::with_buckets(budget, sections, RuleCache::bucket_count(row_count)).map(Some)
    }

    fn with_buckets(budget: &Arc<Budget>, sections: Sections, count: usize) -> Result<Arc<Self>> {
        let ((buckets, _charge), (offered, is_replaced)) =
            (new_buckets::<Self>(budget, count)?, Default::default());
        Ok(Arc::new(Self { sections, buckets, offered, is_replaced, _charge }, charged())?)
    }

    pub(crate) fn count_offered_rule(&self) {
        if self.buckets.len() < limits::MAX_CACHE_BUCKETS {
            self.offered.fetch_add(1, Relaxed);
        }
    }

    /// Whether the cache is so full that rules begin to drive each other out.
    pub(crate) fn is_crowded(&self) -> bool {
        self.offered.load(Relaxed) > self.buckets.as_flattened().len() / 2
    }

    /// These rules with a larger cache, which has what the old one had.
    pub(crate) fn enlarged(&self, budget: &Arc<Budget>) -> Result<Arc<Self>> {
        // After a failure, the next attempt is as far off as this one was.
        let offered = self.offered.swap(0, Relaxed);
        let count = self.buckets.len().saturating_mul(2);
        let larger = Self::with_buckets(budget, self.sections.clone(), count)?;
        let cache = |buckets| RuleCache::new(buckets, Address(0), Address(0));
        cache(&larger.buckets).copy_from(cache(&self.buckets));
        larger.offered.store(if count < limits::MAX_CACHE_BUCKETS { offered } else { 0 }, Relaxed);
        Ok(larger)
    }

    /// The memory that the table and the cache take.
    pub(crate) fn size(&self) -> u64 {
        let table = self.sections.table.as_ref().map_or(0, |table| table.size);
        table.saturating_add(size_of_val(self.buckets.as_slice()) as u64)
    }

    /// The section comes first. The table fills its holes, and stands in if it cannot be read.
    pub(crate) fn find(&self, code: &Code, memory: &UserMemory<'_>) -> Lookup {
        let Sections { in_place, table } = &self.sections;
        let first =
            in_place.as_ref().map_or(Ok(None), |section| section.find_in_place(code, memory));
        match (first, table) {
            (Ok(Some(_)), _) | (_, None) => first,
            (_, Some(table)) => match table.find_uploaded(code.file_offset, memory) {
                Ok(None) => first,
                second => second,
            },
        }
    }
}
