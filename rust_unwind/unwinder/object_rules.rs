// SPDX-License-Identifier: GPL-2.0 OR MIT

//! An object's sections, and the caches before them. Sleeping contexts only.
//!
//! The caches begin small. They grow once an object has had so many slow lookups that this pays.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use kernel::prelude::*;
use kernel::sync::Arc;

use super::budget::{Budget, Charge};
use super::interpreter::Interpreter;
use super::tables::{new_buckets, Code, Lookup, ObjectSection};
use crate::arch::Native;
use crate::limits;
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::flat_rules::{FlatRow, FlatRules};
use crate::runwind_core::packed::PackedRule;
use crate::runwind_core::ring::CacheLine;
use crate::runwind_core::rule_cache::{Bucket, RuleCache};
use crate::sys::charged;
use crate::sys::user_memory::UserMemory;

/// About this many rows can be decoded in the time of one lookup.
const ROWS_PER_LOOKUP: usize = 8;

/// kmalloc would round them up to a power of two.
type Rows = FlatRules<VVec<FlatRow>>;

#[derive(Clone, Default)]
pub(crate) struct Sections {
    pub(crate) in_place: Option<Arc<ObjectSection>>,
    pub(crate) table: Option<Arc<ObjectSection>>,
    pub(crate) interpreter: Option<Arc<Interpreter>>,
    /// That interpreter is V8.
    pub(crate) is_v8: bool,
}

impl Sections {
    /// The table, and the rows that it would take, if it may be decoded ahead.
    fn flattenable(&self) -> Option<(&ObjectSection, usize)> {
        let table = self.table.as_deref().filter(|_| self.in_place.is_none())?;
        Some((table, Rows::capacity(&table.header)))
            .filter(|&(_, rows)| rows <= limits::MAX_FLAT_ROWS)
    }
}

/// A table's rules, decoded ahead.
struct Flat {
    rules: Rows,
    charge: Charge,
}

impl Flat {
    fn new(budget: &Arc<Budget>, table: &ObjectSection, rows: usize) -> Result<Arc<Self>> {
        let charge = Charge::for_request(budget, rows.saturating_mul(size_of::<FlatRow>()))?;
        let rules = Rows::new::<Native>(
            &table.table(),
            VVec::from_elem(FlatRow::default(), rows, charged())?,
        );
        Ok(Arc::new(Self { rules: rules.ok_or(EINVAL)?, charge }, charged())?)
    }
}

/// A change replaces all of it, so no rule goes stale.
pub(crate) struct ObjectRules {
    pub(crate) sections: Sections,
    pub(crate) buckets: KVVec<Bucket>,
    flat: Option<Arc<Flat>>,
    /// The counts of lookups at which to double the rule cache and to decode the table, if ever.
    enlarge_at: usize,
    flatten_at: usize,
    /// The lookups that have given the cache a rule. It is apart from what warm walks read.
    lookups: KBox<CacheLine<AtomicUsize>>,
    /// The object has other rules by now. The change of the objects' version that follows orders it.
    pub(crate) is_replaced: AtomicBool,
    _charge: Charge,
}

impl ObjectRules {
    pub(crate) fn new(budget: &Arc<Budget>, sections: Sections) -> Result<Option<Arc<Self>>> {
        let present = [&sections.in_place, &sections.table].into_iter().flatten();
        let row_count = present.map(|section| section.header.row_count).max();
        let Some(row_count) = row_count.or(sections.interpreter.as_ref().map(|_| 0)) else {
            return Ok(None);
        };
        let mut rules = Self::empty(budget, sections, RuleCache::bucket_count(row_count))?;
        if let Some((_, rows)) = rules.sections.flattenable() {
            rules.flatten_at = rules.enlarge_at.max(rows / ROWS_PER_LOOKUP);
        }
        Ok(Some(Arc::new(rules, charged())?))
    }

    fn empty(budget: &Arc<Budget>, sections: Sections, count: usize) -> Result<Self> {
        let (buckets, _charge) = new_buckets::<Self>(budget, count)?;
        // From half full on, rules begin to drive each other out.
        let half = buckets.as_flattened().len() / 2;
        Ok(Self {
            sections,
            buckets,
            flat: None,
            enlarge_at: if count < limits::MAX_CACHE_BUCKETS { half } else { usize::MAX },
            flatten_at: usize::MAX,
            lookups: KBox::new(CacheLine::default(), charged())?,
            is_replaced: AtomicBool::new(false),
            _charge,
        })
    }

    pub(crate) fn count_lookup(&self) {
        if self.enlarge_at.min(self.flatten_at) != usize::MAX {
            self.lookups.0.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn is_due_to_grow(&self) -> bool {
        self.lookups.0.load(Relaxed) >= self.enlarge_at.min(self.flatten_at)
    }

    /// Whether [`Self::grown`] would change anything.
    pub(crate) fn is_crowded(&self) -> bool {
        self.is_due_to_grow()
            || self.sections.interpreter.as_deref().is_some_and(Interpreter::is_crowded)
    }

    /// These rules with the caches that are due, and all that the old ones held.
    pub(crate) fn grown(&self, budget: &Arc<Budget>) -> Result<Arc<Self>> {
        // After a failure, the next attempt is as far off as this one was.
        let lookups = self.lookups.0.swap(0, Relaxed);
        let count =
            self.buckets.len().saturating_mul(if lookups >= self.enlarge_at { 2 } else { 1 });
        let mut grown = Self::empty(budget, self.sections.clone(), count)?;
        if let Some(crowded) =
            grown.sections.interpreter.as_mut().filter(|known| known.is_crowded())
        {
            *crowded = crowded.renewed(budget)?;
        }
        let cache = |buckets| RuleCache::new(buckets, Address(0), Address(0));
        cache(&grown.buckets).copy_from(cache(&self.buckets));
        grown.lookups.0.store(lookups, Relaxed);
        match self.sections.flattenable().filter(|_| lookups >= self.flatten_at) {
            Some((table, rows)) => grown.flat = Flat::new(budget, table, rows).ok(),
            None => (grown.flat, grown.flatten_at) = (self.flat.clone(), self.flatten_at),
        }
        Ok(Arc::new(grown, charged())?)
    }

    /// The memory that the table and the caches take.
    pub(crate) fn size(&self) -> u64 {
        let table = self.sections.table.as_ref().map_or(0, |table| table.size);
        let flat = self.flat.as_ref().map_or(0, |flat| flat.charge.bytes());
        table.saturating_add(flat).saturating_add(size_of_val(self.buckets.as_slice()) as u64)
    }

    #[inline]
    pub(crate) fn find_packed(&self, code: FileOffset) -> Option<PackedRule> {
        self.flat.as_ref()?.rules.find(self.sections.table.as_ref()?.locate(code)?)
    }

    /// The section comes first. The table fills its holes, and stands in if it cannot be read.
    pub(crate) fn find(&self, code: &Code, memory: &UserMemory<'_>) -> Lookup {
        let Sections { in_place, table, .. } = &self.sections;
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
