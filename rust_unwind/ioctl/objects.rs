// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The ioctls for objects and their unwind data. Sleeping contexts only.

use kernel::fs::file::{flags::O_CLOEXEC, FileDescriptorReservation};
use kernel::prelude::*;
use kernel::sync::Arc;

use super::argument::{read_array, read_steps, reserved, user_slice, Argument};
use super::Device;
use crate::runwind_core::address::{Address, FileOffset};
use crate::runwind_core::fetch::{validate_interpreter, MAX_INTERPRETER_STEPS};
use crate::sys::mm::AddressSpace;
use crate::sys::user_memory::UserMemory;
use crate::sys::{self, charged, errno};
use crate::unwinder::interpreter::Interpreter;
use crate::unwinder::objects::Content;
use crate::unwinder::tables::{ObjectSection, Segment, UserSection};
use crate::{limits, uapi};

const PATH_MAX: usize = 4096;
const NANOSECONDS_PER_MS: u64 = 1_000_000;

impl Device {
    pub(super) fn find_object(
        &self,
        space: &AddressSpace<'_>,
        at: &mut uapi::rust_unwind_location,
    ) -> Result {
        reserved(at.reserved)?;
        let vma = space.vma(Address(at.address)).ok_or(EFAULT)?;
        let object = self.unwinder().objects.get_or_insert(&vma, &UserMemory::new(space))?;
        at.object = object.ok_or(ENOENT)?.id;
        at.file_offset = at.address.wrapping_sub(vma.file_base().0);
        Ok(())
    }

    pub(super) fn open_object(&self, argument: Argument) -> Result {
        let request: uapi::rust_unwind_object = argument.read(uapi::RUST_UNWIND_OBJECT_KEEP)?;
        let keeps = request.flags & uapi::RUST_UNWIND_OBJECT_KEEP != 0;
        let deliver = |content: &Content| hand_over(content, request, argument);
        self.unwinder().objects.open(request.object, keeps, deliver)
    }

    pub(super) fn retire_objects(&self, request: &mut uapi::rust_unwind_retire) -> Result {
        reserved(request.reserved)?;
        let idle_time = u64::from(request.idle_ms).saturating_mul(NANOSECONDS_PER_MS);
        let (unwinder, idle_since) = (self.unwinder(), sys::now().saturating_sub(idle_time));
        let size = (request.capacity as usize).saturating_mul(size_of::<u32>());
        let mut list = user_slice(request.objects, size).writer();
        request.count =
            unwinder.objects.retire(idle_since, request.capacity, |id| list.write(&id))?;
        unwinder.objects.descriptions.drop_ended();
        unwinder.release_stale_regions();
        Ok(())
    }

    pub(super) fn forget_object(&self, request: uapi::rust_unwind_forget) -> Result {
        reserved(request.reserved)?;
        self.unwinder().objects.forget(request.object)
    }

    pub(super) fn register_section(&self, request: uapi::rust_unwind_section) -> Result {
        let section = ObjectSection::in_place(&self.unwinder().budget, user_section(&request)?)?;
        let section = Arc::new(section, charged())?;
        self.unwinder().objects.change(request.object, |sections| {
            sections.in_place.replace(section).map_or(Ok(()), |_| Err(EEXIST))
        })
    }

    pub(super) fn unregister_section(&self, request: uapi::rust_unwind_section) -> Result {
        let objects = &self.unwinder().objects;
        objects.change(request.object, |sections| sections.in_place.take().map(drop).ok_or(ENOENT))
    }

    pub(super) fn upload_table(&self, request: uapi::rust_unwind_section) -> Result {
        let table = ObjectSection::uploaded(&self.unwinder().budget, user_section(&request)?)?;
        let table = Arc::new(table, charged())?;
        self.unwinder().objects.change(request.object, |sections| {
            sections.table = Some(table);
            Ok(())
        })
    }

    pub(super) fn describe_interpreter(&self, request: uapi::rust_unwind_interpreter) -> Result {
        reserved(request.reserved)?;
        let segments = read_segments(request.segments, request.segment_count)?;
        let steps = read_steps(
            request.steps,
            request.step_count,
            MAX_INTERPRETER_STEPS,
            validate_interpreter,
        )?;
        let interpreter = Interpreter::new(&self.unwinder().budget, &steps, segments)?;
        self.unwinder().objects.change(request.object, |sections| {
            sections.is_v8 = request.flags & uapi::RUST_UNWIND_INTERPRETER_V8 != 0;
            sections.interpreter.replace(interpreter).map_or(Ok(()), |_| Err(EEXIST))
        })
    }
}

/// Refuses a section that is too large to accept.
pub(super) fn section_size(size: u64) -> Result<u64> {
    if size > limits::MAX_SECTION_SIZE.into() {
        return Err(EFBIG);
    }
    Ok(size)
}

fn user_section(request: &uapi::rust_unwind_section) -> Result<UserSection> {
    let bytes = user_slice(request.data, section_size(request.data_size)? as usize).reader();
    let segments = read_segments(request.segments, request.segment_count)?;
    Ok(UserSection { bytes, segments, file_offset: FileOffset(request.file_offset) })
}

fn read_segments(address: u64, count: u32) -> Result<KVec<Segment>> {
    if !(1..=limits::MAX_SEGMENTS).contains(&count) {
        return Err(ERANGE);
    }
    let parse = |uapi::rust_unwind_segment { file_offset, size, section_offset }| {
        Ok(Segment { file_offset: FileOffset(file_offset), size, section_offset })
    };
    read_array(address, count, parse)
}

fn hand_over(content: &Content, mut answer: uapi::rust_unwind_object, to: Argument) -> Result {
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
            return to.write(&answer, size_of_val(&answer));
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
    to.write(&answer, size_of_val(&answer))?;
    if let Ok(file) = file {
        descriptor.fd_install(file);
    }
    Ok(())
}
