// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A copy of the stub in a file of its own, with a section, as a library would have them.

use nix::libc;
use runwind_client::{Errno, Segment, Session};
use runwind_core::rule::Rule;

use super::stub::{return_into_root, rule, section_of_copy, text, unwind_copy, Pages, PAGE};

pub const CODE_OFFSET: u64 = 64;
const SECTION_OFFSET: u64 = PAGE as u64;
pub const SEGMENTS: [Segment; 1] =
    [Segment { file_offset: 0, size: SECTION_OFFSET, section_offset: -(SECTION_OFFSET as i64) }];

pub struct StubFile {
    pub pages: Pages,
    /// One frame that returns into the root, and a page of zeros.
    stack: Pages,
}

impl StubFile {
    /// Where the stack's return address points in the file.
    pub fn return_offset() -> usize {
        (CODE_OFFSET + return_into_root() - text().start) as usize
    }

    /// The file has the instructions `at_return_address` there.
    pub fn new(at_return_address: &[u8]) -> Self {
        let size = (text().end - text().start) as usize;
        // SAFETY: The stub is readable, and never changes.
        let code = unsafe { std::slice::from_raw_parts(text().start as *const u8, size) };
        let mut bytes = vec![0; PAGE];
        bytes[CODE_OFFSET as usize..][..size].copy_from_slice(code);
        bytes[Self::return_offset()..][..at_return_address.len()]
            .copy_from_slice(at_return_address);
        bytes.extend(Self::section(rule()));
        let (pages, mut stack) = (Pages::code(&bytes), Pages::anonymous(2));
        let return_address = pages.address + Self::return_offset() as u64;
        stack.bytes()[PAGE - 8..PAGE].copy_from_slice(&return_address.to_ne_bytes());
        Self { pages, stack }
    }

    /// A section that gives the stub `rule`.
    pub fn section(rule: Rule) -> Vec<u8> {
        section_of_copy(CODE_OFFSET, rule, SECTION_OFFSET)
    }

    pub fn object(&self, session: &Session) -> runwind_client::Result<u32> {
        Ok(session.find_object(self.pages.address)?.0)
    }

    pub fn register(&self, session: &Session) -> runwind_client::Result<()> {
        let (object, section) = (self.object(session)?, Self::section(rule()));
        session.register_section(object, &SEGMENTS, &section, SECTION_OFFSET)
    }

    pub fn upload(&self, session: &Session, rule: Rule) -> runwind_client::Result<()> {
        session.upload_table(self.object(session)?, &SEGMENTS, &Self::section(rule))
    }

    /// Changes this process's copy.
    pub fn patch(&self, offset: usize, bytes: &[u8]) {
        self.pages.protect(libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC);
        assert!(offset + bytes.len() <= self.pages.size);
        // SAFETY: That is within the pages, to which there is no reference.
        unsafe {
            (self.pages.address as *mut u8).add(offset).copy_from(bytes.as_ptr(), bytes.len())
        };
    }

    pub fn patch_section(&self, section: &[u8]) {
        self.patch(SECTION_OFFSET as usize, section);
    }

    /// The depth and the end of a walk from this stub.
    pub fn unwind(&self, session: &Session) -> (u32, u32) {
        self.try_unwind(session).unwrap()
    }

    pub fn try_unwind(&self, session: &Session) -> Result<(u32, u32), Errno> {
        unwind_copy(self.pages.address + CODE_OFFSET, session, self.stack.address)
    }
}
