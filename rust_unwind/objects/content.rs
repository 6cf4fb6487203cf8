// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What lets the tool read an object, and how that is handed over. Sleeping contexts only.

use kernel::fs::file::{flags::O_CLOEXEC, FileDescriptorReservation};
use kernel::prelude::*;
use kernel::sync::Arc;

use crate::argument::{user_slice, Argument};
use crate::budget::Charge;
use crate::runwind_core::step::Memory;
use crate::sys::file::Path;
use crate::sys::user_memory::UserMemory;
use crate::sys::vma::Vma;
use crate::sys::{charged, errno};
use crate::{limits, uapi};

const PATH_MAX: usize = 4096;

/// A path keeps its mount busy, and dropping it may wait for the file system.
pub(super) enum Content {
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

/// Answers OPEN_OBJECT.
pub(super) fn hand_over(
    content: &Content,
    mut answer: uapi::rust_unwind_object,
    to: Argument,
) -> Result {
    let send = |bytes: &[u8], address: u64, size: &mut u32| {
        if bytes.len() > *size as usize {
            return Err(errno!(EMSGSIZE));
        }
        *size = bytes.len() as u32;
        user_slice(address, bytes.len()).writer().write_slice(bytes)
    };
    let path = match content {
        Content::File(path) => path,
        Content::Image(image) => {
            send(b"[vdso]", answer.name, &mut answer.name_size)?;
            send(image, answer.image, &mut answer.image_size)?;
            answer.fd = -1;
            return to.write(&answer);
        }
    };
    let mut buffer = KVec::from_elem(0, PATH_MAX, charged())?;
    // A file too deep to name is still worth reading.
    send(path.name(&mut buffer).unwrap_or_default(), answer.name, &mut answer.name_size)?;
    answer.image_size = 0;
    let descriptor = FileDescriptorReservation::get_unused_fd_flags(O_CLOEXEC)?;
    let file = path.open();
    answer.fd = match &file {
        Ok(_) => descriptor.reserved_fd() as i32,
        Err(error) => error.to_errno(),
    };
    to.write(&answer)?;
    if let Ok(file) = file {
        descriptor.fd_install(file);
    }
    Ok(())
}
