// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A function that unwinds itself on a stack of the test's choosing, and memory to give it.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};

use nix::libc;
use runwind_client::{uapi, Errno, Session};
use runwind_core::address::FunctionOffset;
use runwind_core::arch::Arch;
use runwind_core::rule::{Base, Recovery, Rule};
use runwind_elf::encode::{Encoder, Format, Function};

pub const PAGE: usize = 4096;
/// The stub's section says that its frame is this large, and ends in the return address.
pub const FRAME: usize = PAGE;
const ROOT_SIZE: u64 = 16;

macro_rules! stub {
    ($($instruction:literal),*) => {
        std::arch::global_asm!(
            ".text", ".balign 16", ".globl stub_ioctl, stub_root", "stub_ioctl:",
            $($instruction,)*
            "stub_root:", ".skip 16",
        );
    };
}

#[cfg(target_arch = "x86_64")]
pub type Native = runwind_core::arch::X86_64;
#[cfg(target_arch = "x86_64")]
stub!("mov r8, rsp", "mov rsp, rcx", "mov eax, 16", "syscall", "mov rsp, r8", "ret");

#[cfg(target_arch = "aarch64")]
pub type Native = runwind_core::arch::Arm64;
#[cfg(target_arch = "aarch64")]
stub!("mov x9, sp", "mov sp, x3", "mov x8, 29", "svc 0", "mov sp, x9", "ret");

#[cfg(target_arch = "s390x")]
pub type Native = runwind_core::arch::S390x;
#[cfg(target_arch = "s390x")]
stub!("lgr %r0, %r15", "lgr %r15, %r5", "svc 54", "lgr %r15, %r0", "br %r14");

extern "C" {
    /// Takes the three arguments of ioctl, and a stack pointer.
    fn stub_ioctl();
    /// Never run. The section calls it an outermost frame.
    fn stub_root();
}

/// The stub and its root.
pub fn text() -> Range<u64> {
    stub_ioctl as *const () as u64..stub_root as *const () as u64 + ROOT_SIZE
}

/// A return address after which the walk goes on, a frame further up.
pub fn return_into_stub() -> u64 {
    text().start + 4
}

/// A return address at which the stack is complete.
pub fn return_into_root() -> u64 {
    text().end - 4
}

/// The rule of the stub's frames.
pub fn rule() -> Rule {
    let sp_off = Native::SP_OFF as i32;
    Rule {
        cfa: Recovery::Value(Base::Register(Native::SP), FRAME as i32 - sp_off),
        ra: Recovery::Saved(Base::Cfa, sp_off - 8),
        fp: Recovery::Retained,
        ..Rule::OUTERMOST
    }
}

/// The section for [`text`], if it is put at `address`.
pub fn section(address: u64) -> Vec<u8> {
    section_of_copy(text().start, rule(), address)
}

/// The same for a copy of the text at `start`, whose stub is said to have `rule`.
pub fn section_of_copy(start: u64, rule: Rule, address: u64) -> Vec<u8> {
    let root = start + (text().end - text().start) - ROOT_SIZE;
    let mut encoder = Encoder::new(Format::new(Native::ABI));
    for (start, size, rule) in [(start, root - start, rule), (root, ROOT_SIZE, Rule::OUTERMOST)] {
        encoder.add(&Function::new(start, size as u32, &[(FunctionOffset(0), rule)])).unwrap();
    }
    encoder.finish(address).unwrap()
}

/// The depth and the end of a walk from the stub, with its stack pointer at `sp`.
pub fn unwind(session: &Session, sp: u64) -> (u32, u32) {
    unwind_copy(text().start, session, sp).unwrap()
}

/// The same from a copy of the stub at `start`.
pub fn unwind_copy(start: u64, session: &Session, sp: u64) -> Result<(u32, u32), Errno> {
    let mut frames = [uapi::rust_unwind_frame::default(); 64];
    let mut request = uapi::rust_unwind_self {
        size: size_of::<uapi::rust_unwind_self>() as u32,
        frames: frames.as_mut_ptr() as u64,
        capacity: frames.len() as u32,
        ..Default::default()
    };
    call(start, session, uapi::RUST_UNWIND_UNWIND_SELF, &mut request, sp)?;
    Ok((request.depth, request.end))
}

/// Sleeps in the stub, with its stack pointer at `sp`, until the idle `session` is stopped.
pub fn sleep(session: &Session, sp: u64) {
    sleep_in_copy(text().start, session, sp);
}

/// Like [`sleep`], in a copy of the stub at `start`.
pub fn sleep_in_copy(start: u64, session: &Session, sp: u64) {
    let size = size_of::<uapi::rust_unwind_read>() as u32;
    let mut request = uapi::rust_unwind_read { size, timeout_ms: u32::MAX, ..Default::default() };
    call(start, session, uapi::RUST_UNWIND_READ, &mut request, sp).unwrap();
}

fn call<T>(
    start: u64,
    session: &Session,
    command: u32,
    with: &mut T,
    sp: u64,
) -> Result<(), Errno> {
    // SAFETY: The stub or a copy is there. It puts the stack pointer back, and never uses it meanwhile.
    let status = unsafe {
        let stub: unsafe extern "C" fn(i64, u64, *mut T, u64) -> i64 = std::mem::transmute(start);
        stub(session.as_fd().as_raw_fd().into(), command.into(), with, sp)
    };
    (status == 0).then_some(()).ok_or(Errno::from_raw(-status as i32))
}

/// Readable and writable pages.
pub struct Pages {
    pub address: u64,
    pub size: usize,
    /// What backs them, unless they are anonymous.
    pub file: Option<File>,
}

impl Pages {
    pub fn anonymous(count: usize) -> Self {
        Self::map(count, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, None)
    }

    pub fn of_file(count: usize) -> Self {
        Self::shared(count, tempfile::tempfile().unwrap())
    }

    pub fn shared(count: usize, file: File) -> Self {
        file.set_len((count * PAGE) as u64).unwrap();
        Self::map(count, libc::MAP_SHARED, Some(file))
    }

    /// A private, executable map of a new file that holds `bytes`.
    pub fn code(bytes: &[u8]) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        let pages = Self::map(bytes.len().div_ceil(PAGE), libc::MAP_PRIVATE, Some(file));
        pages.protect(libc::PROT_READ | libc::PROT_EXEC);
        pages
    }

    pub fn protect(&self, access: i32) {
        // SAFETY: No reference to the pages is in use.
        assert_eq!(unsafe { libc::mprotect(self.address as _, self.size, access) }, 0);
    }

    pub fn map(count: usize, flags: i32, file: Option<File>) -> Self {
        let (size, fd) = (count * PAGE, file.as_ref().map_or(-1, File::as_raw_fd));
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: The mapping is new.
        let address = unsafe { libc::mmap(std::ptr::null_mut(), size, access, flags, fd, 0) };
        assert_ne!(address, libc::MAP_FAILED);
        Self { address: address as u64, size, file }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: The pages are ours, and the tests call this before they damage any.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.size) }
    }

    /// Makes them a stack of the stub's frames, the last of which returns into the root.
    pub fn into_stack(mut self) -> Self {
        let count = self.size / FRAME;
        for (index, frame) in self.bytes().chunks_mut(FRAME).enumerate() {
            let address = if index + 1 == count { return_into_root() } else { return_into_stub() };
            frame[FRAME - 8..].copy_from_slice(&address.to_ne_bytes());
        }
        self
    }

    /// Puts the stub's section in them, and registers it.
    pub fn registered(mut self, session: &Session) -> Self {
        let section = section(self.address);
        let placed = &mut self.bytes()[..section.len()];
        placed.copy_from_slice(&section);
        session.register_range(text(), placed).unwrap();
        self
    }

    /// Calls `mprotect` or `madvise` on the last page.
    pub fn change_last(
        &self,
        call: unsafe extern "C" fn(*mut libc::c_void, usize, i32) -> i32,
        how: i32,
    ) {
        // SAFETY: No reference to the page is in use.
        assert_eq!(unsafe { call(self.last() as _, PAGE, how) }, 0);
    }

    pub fn unmap_last(&mut self) {
        // SAFETY: No reference to the page is in use, and it is forgotten here.
        assert_eq!(unsafe { libc::munmap(self.last() as _, PAGE) }, 0);
        self.size -= PAGE;
    }

    pub fn truncate_last(&self) {
        self.file.as_ref().unwrap().set_len((self.size - PAGE) as u64).unwrap();
    }

    pub fn last(&self) -> u64 {
        self.address + (self.size - PAGE) as u64
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: The pages are ours.
        unsafe { libc::munmap(self.address as _, self.size) };
    }
}
