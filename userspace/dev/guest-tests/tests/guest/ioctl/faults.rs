// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Real faults in a stack or a section end the trace with a reason. Absent pages do not.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::fcntl::{posix_fadvise, PosixFadviseAdvice};
use nix::libc;
use runwind_client::uapi::{
    RUST_UNWIND_END_BAD_RETURN_ADDRESS as BAD_RETURN_ADDRESS,
    RUST_UNWIND_END_BAD_TABLE as BAD_TABLE, RUST_UNWIND_END_OUTERMOST as OUTERMOST,
    RUST_UNWIND_END_UNREADABLE_MEMORY as UNREADABLE,
};
use runwind_client::Session;

use super::stub::{unwind, Pages, FRAME, PAGE};
use crate::support::kernel_symbol;

/// A walk of three frames and the root, after `damage` to the third frame's page. The first two
/// are read as usual, so the third meets the fast path.
fn with_stack(stack: Pages, damage: impl FnOnce(&mut Pages)) -> (u32, u32) {
    let session = Session::open().unwrap();
    let _section = Pages::anonymous(1).registered(&session);
    let mut stack = stack.into_stack();
    assert_eq!(unwind(&session, stack.address), (4, OUTERMOST));
    damage(&mut stack);
    unwind(&session, stack.address)
}

fn with_section(section: Pages, damage: impl FnOnce(&mut Pages)) -> (u32, u32) {
    let session = Session::open().unwrap();
    let stack = Pages::anonymous(3).into_stack();
    let mut section = section.registered(&session);
    damage(&mut section);
    unwind(&session, stack.address)
}

fn protect(pages: &mut Pages) {
    pages.change_last(libc::mprotect, libc::PROT_NONE);
}

/// Out of the page tables, as reclaim leaves a page.
fn page_out(pages: &mut Pages) {
    pages.change_last(libc::madvise, libc::MADV_DONTNEED);
}

#[test]
fn an_unmapped_stack_is_unreadable() {
    assert_eq!(with_stack(Pages::anonymous(3), Pages::unmap_last), (3, UNREADABLE));
}

#[test]
fn a_protected_stack_is_unreadable() {
    assert_eq!(with_stack(Pages::anonymous(3), protect), (3, UNREADABLE));
}

#[test]
fn a_stack_in_a_truncated_file_is_unreadable() {
    assert_eq!(with_stack(Pages::of_file(3), |it| it.truncate_last()), (3, UNREADABLE));
}

#[test]
fn a_paged_out_stack_is_faulted_in() {
    assert_eq!(with_stack(Pages::of_file(3), page_out), (4, OUTERMOST));
}

/// Has a userfaultfd that never answers serve the last page, until the result is dropped.
pub fn never_serve(pages: &mut Pages) -> OwnedFd {
    const API: [u64; 3] = [0xaa, 0, 0];
    const MISSING: u64 = 1;
    page_out(pages);
    let (mut api, mut register) = (API, [pages.address, pages.size as u64, MISSING, 0]);
    // SAFETY: The descriptor is new, and the arrays are `uffdio_api` and `uffdio_register`.
    unsafe {
        let fd = OwnedFd::from_raw_fd(libc::syscall(libc::SYS_userfaultfd, 0) as i32);
        assert_eq!(libc::ioctl(fd.as_raw_fd(), 0xc018_aa3f, &mut api), 0);
        assert_eq!(libc::ioctl(fd.as_raw_fd(), 0xc020_aa00, &mut register), 0);
        fd
    }
}

#[test]
fn a_stack_or_section_that_userfaultfd_serves_is_not_waited_for() {
    let mut handlers = Vec::new();
    let mut never_answer = |pages: &mut Pages| handlers.push(never_serve(pages));
    assert_eq!(with_stack(Pages::anonymous(3), &mut never_answer), (3, UNREADABLE));
    assert_eq!(with_section(Pages::anonymous(1), never_answer), (1, UNREADABLE));
}

#[test]
fn a_stack_on_disk_is_read_in() {
    let on_disk = |stack: &mut Pages| {
        let file = stack.file.as_ref().unwrap();
        file.sync_all().unwrap();
        stack.change_last(libc::madvise, libc::MADV_DONTNEED);
        posix_fadvise(file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
        let mut is_in_memory = 1;
        // SAFETY: There is room for the state of one page.
        assert_eq!(unsafe { libc::mincore(stack.last() as _, PAGE, &mut is_in_memory) }, 0);
        assert_eq!(is_in_memory, 0);
    };
    // The current folder is the host's.
    let file = tempfile::Builder::new().tempfile_in(".").unwrap();
    let stack = Pages::shared(3, file.reopen().unwrap());
    assert_eq!(with_stack(stack, on_disk), (4, OUTERMOST));
}

#[test]
fn a_stack_at_a_kernel_address_is_unreadable() {
    let kernel = kernel_symbol("schedule");
    let session = Session::open().unwrap();
    let _section = Pages::anonymous(1).registered(&session);
    let non_canonical = 0x00aa_0000_0000_0000;
    for sp in [kernel & !15, non_canonical, u64::MAX - 15, 0] {
        assert_eq!(unwind(&session, sp), (1, UNREADABLE), "{sp:#x}");
    }
}

#[test]
fn a_return_address_outside_code_is_no_frame() {
    let zero = |stack: &mut Pages| stack.bytes()[2 * FRAME..].fill(0);
    assert_eq!(with_stack(Pages::anonymous(3), zero), (3, BAD_RETURN_ADDRESS));
}

#[test]
fn an_unmapped_section_is_unreadable() {
    assert_eq!(with_section(Pages::anonymous(1), Pages::unmap_last), (1, UNREADABLE));
}

#[test]
fn a_protected_section_is_unreadable() {
    assert_eq!(with_section(Pages::anonymous(1), protect), (1, UNREADABLE));
}

#[test]
fn a_section_in_a_truncated_file_is_unreadable() {
    assert_eq!(with_section(Pages::of_file(1), |it| it.truncate_last()), (1, UNREADABLE));
}

#[test]
fn a_paged_out_section_is_faulted_in() {
    assert_eq!(with_section(Pages::of_file(1), page_out), (4, OUTERMOST));
}

#[test]
fn a_section_that_is_overwritten_is_a_bad_table() {
    // The header and the index of two functions stay.
    let overwrite = |section: &mut Pages| section.bytes()[28 + 32..].fill(0xff);
    assert_eq!(with_section(Pages::anonymous(1), overwrite), (1, BAD_TABLE));
}
