// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ioctls for ranges of generated code, the caller's or another's. Sleeping contexts only.

use kernel::prelude::*;

use super::argument::{read_array, user_slice};
use super::objects::section_size;
use super::Device;
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::trace::Method;
use crate::sys::mm::{self, AddressSpace};
use crate::sys::{charged, task};
use crate::unwinder::described::{DescribedRange, Description};
use crate::unwinder::ranges::Range;
use crate::unwinder::tables::{ObjectSection, Segment, UserSection};
use crate::{limits, uapi};

impl Device {
    pub(super) fn register_range(
        &self,
        space: &AddressSpace<'_>,
        request: uapi::rust_unwind_range,
    ) -> Result {
        let text = bounds(request.text, request.text_size)?;
        let (section, size) = (Address(request.section), section_size(request.section_size)?);
        let range = Range::new(&self.unwinder().budget, space, text, section, size)?;
        self.ranges.lock().register(range)
    }

    pub(super) fn describe_ranges(&self, request: uapi::rust_unwind_description) -> Result {
        let (unwinder, size) = (self.unwinder(), section_size(request.data_size)?);
        if request.range_count > limits::MAX_RANGES {
            return Err(ERANGE);
        }
        let mm = mm::grab_from(&*task::find(request.tid)?).ok_or(ESRCH)?;
        if request.range_count == 0 {
            unwinder.objects.descriptions.remove(&mm);
            return Ok(());
        }
        let ranges = read_ranges(request.ranges, request.range_count)?;
        let code = user_slice(request.code, ranges.last().map_or(0, |last| last.expected.end));
        let mut segments = KVec::new();
        let everything = Segment { file_offset: FileOffset(0), size: u64::MAX, section_offset: 0 };
        segments.push(everything, charged())?;
        let bytes = user_slice(request.data, size as usize).reader();
        let table = UserSection { bytes, segments, file_offset: FileOffset(0) };
        let table = ObjectSection::uploaded(&unwinder.budget, table)?;
        let description = Description::new(&unwinder.budget, mm, ranges, table, code.reader())?;
        unwinder.objects.descriptions.replace(description)
    }
}

/// The ends of a range that is not empty, and does not wrap.
fn bounds(start: u64, size: u64) -> Result<(Address, Address)> {
    let end = start.checked_add(size).filter(|&end| end > start).ok_or(EINVAL)?;
    Ok((Address(start), Address(end)))
}

fn read_ranges(address: u64, count: u32) -> Result<KVVec<DescribedRange>> {
    let (mut last_end, mut code_bytes) = (Address(0), 0usize);
    read_array(address, count, |range: uapi::rust_unwind_described_range| {
        let mut methods = [Method::Table, Method::FramePointer, Method::Inferred].into_iter();
        let method = methods.find(|&method| method as u32 == range.method).ok_or(EINVAL)?;
        let (start, end) = bounds(range.text, range.text_size)?;
        if start < core::mem::replace(&mut last_end, end) {
            return Err(EINVAL);
        }
        if range.code_size > limits::EXPECTED_CODE_BYTES {
            return Err(ERANGE);
        }
        let expected = code_bytes..code_bytes.saturating_add(range.code_size as usize);
        code_bytes = expected.end;
        Ok(DescribedRange { start, end, code: Address(range.code), expected, method })
    })
}
