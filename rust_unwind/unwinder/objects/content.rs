// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What lets the tool read an object. Sleeping contexts only.

use kernel::prelude::*;
use kernel::sync::Arc;

use crate::limits;
use crate::runwind_core::step::Memory;
use crate::sys::file::Path;
use crate::sys::user_memory::UserMemory;
use crate::sys::vma::Vma;
use crate::unwinder::budget::Charge;

/// A path keeps its mount busy, and dropping it may wait for the file system.
pub(crate) enum Content {
    File(Path),
    Image(KVVec<u8>),
}

impl Content {
    pub(super) fn of(vma: &Vma, memory: &UserMemory<'_>, charge: &mut Charge) -> Result<Arc<Self>> {
        let content = match &vma.file {
            Some(file) => Self::File(Path::of(file)),
            None => Self::Image(copy_vdso(vma, memory, charge)?),
        };
        Ok(charge.budget().opener.pay(|flags| Arc::new(content, flags))?)
    }
}

/// One copy of the vDSO serves all processes, so it must be as the kernel made it.
fn copy_vdso(vma: &Vma, memory: &UserMemory<'_>, charge: &mut Charge) -> Result<KVVec<u8>> {
    let size = vma.end.0.saturating_sub(vma.start.0).min(limits::MAX_VDSO_SIZE) as usize;
    charge.add_for_walk(size)?;
    let mut image = charge.budget().opener.pay(|flags| KVVec::from_elem(0, size, flags))?;
    memory.read(vma.start, &mut image).map_err(|_| EFAULT)?;
    let after = memory.space.vma(vma.start);
    after.filter(|after| after.vdso == vma.vdso && !after.written).ok_or(ENOENT)?;
    Ok(image)
}
