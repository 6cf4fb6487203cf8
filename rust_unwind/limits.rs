// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Every fixed bound that the module sets. Documentation/reference/ioctl-abi.md lists them.

pub(crate) const MAX_DEPTH: u32 = 65_536;
/// Reads of sections and tables in one walk. A lookup takes about 30, and a cached rule none.
pub(crate) const WALK_READS: u64 = 1 << 21;
/// A page fault counts as this many.
pub(crate) const READS_PER_FAULT: u64 = 256;
/// A read from the page cache, in the place of a fault, counts as this many.
pub(crate) const READS_PER_CACHED_PAGE: u64 = 16;
/// A kernel stack includes the dozen frames of the interrupt, which are dropped.
pub(crate) const KERNEL_DEPTH: usize = 112;
pub(crate) const MAX_FREQUENCY: u32 = 20_000;
/// Each period that a session asks for has a clock, which every context switch consults.
pub(crate) const MAX_CLOCKS: usize = 16;
pub(crate) const MAX_EVENTS: usize = 32;
pub(crate) const MAX_THREAD_EVENTS: usize = 65_536;

pub(crate) const MAX_USER_PROBES: usize = 65_536;
pub(crate) const MAX_KERNEL_PROBES: usize = 4096;
/// The room for the keys of a session's probes.
pub(crate) const DEFAULT_KEYS: u32 = 1 << 14;
pub(crate) const MAX_KEYS: u32 = 1 << 26;
/// Calls of one kernel function whose returns can be awaited at once, besides one for each CPU.
pub(crate) const ACTIVE_CALLS: u32 = 512;

pub(crate) const MIN_RING_SIZE: u32 = 64 << 10;
pub(crate) const DEFAULT_RING_SIZE: u32 = 8 << 20;
pub(crate) const MAX_RING_SIZE: u32 = 1 << 30;
pub(crate) const DEFAULT_STACK_COPY_SIZE: u32 = 1 << 20;
pub(crate) const MAX_STACK_COPY_SIZE: u32 = 64 << 20;

pub(crate) const MAX_SECTION_SIZE: u32 = 256 << 20;
pub(crate) const MAX_SEGMENTS: u32 = 256;
/// Objects that have not been forgotten.
pub(crate) const MAX_OBJECTS: usize = 1 << 18;
pub(crate) const MAX_OBJECT_ID: u32 = 0x7fff_ffff;
/// A user can make objects at will, so their files leave the rest to root's.
pub(crate) const MAX_OBJECTS_OF_USERS: usize = MAX_OBJECTS / 2;
/// RETIRE_OBJECTS looks at this many mappings of one file.
pub(crate) const VMAS_OF_A_FILE: usize = 1024;
pub(crate) const MAX_RANGES: u32 = 65_536;
/// The processes whose ranges one session describes, and the bytes that one such range compares.
pub(crate) const DESCRIBED_SPACES: usize = 4096;
pub(crate) const EXPECTED_CODE_BYTES: u32 = 4096;
/// The rule cache of a range stops growing at this many rows, which is 16 KiB.
pub(crate) const CACHED_RANGE_ROWS: u32 = 4096;
/// The rule cache of an object stops growing at this many buckets, which is 256 KiB.
pub(crate) const MAX_CACHE_BUCKETS: usize = 4096;
/// A table is decoded ahead only if it has no more rows than this, which take 32 MiB.
pub(crate) const MAX_FLAT_ROWS: usize = 1 << 22;
pub(crate) const MAX_VDSO_SIZE: u64 = 64 << 10;

/// Threads that have been sampled and have not yet returned to user mode.
pub(crate) const PENDING_THREADS: usize = 8192;
pub(crate) const PENDING_REQUESTS: u32 = 1024;
/// Hand-offs for kernel callers that one session has yet to answer.
pub(crate) const AWAITED_ANSWERS: u64 = 4096;
/// Past these, the module forgets what it has found out for kernel callers without a session.
pub(crate) const OWN_OBJECTS: u64 = 2048;
pub(crate) const OWN_RULE_BYTES: u64 = 32 << 20;
/// A sample has no cgroup if the path and its terminator fill this.
pub(crate) const CGROUP_PATH_BYTES: usize = 512;
/// Threads whose wait is being timed.
pub(crate) const WAITING_THREADS: usize = 1 << 17;

/// Each CPU remembers this many address spaces, or about this many bytes' worth.
pub(crate) const CACHED_SPACES: usize = 256;
pub(crate) const CACHED_SPACE_BYTES: u64 = 512 << 10;
/// Executable regions that it remembers of one.
pub(crate) const CACHED_REGIONS: usize = 1024;
/// A list of a process's executable mappings has at most this many, among this many in all.
pub(crate) const LISTED_MAPPINGS: usize = 256;
pub(crate) const SCANNED_MAPPINGS: usize = 65_536;
/// A hand-off pays for a look at this many mappings, and has at most this many records for them.
pub(crate) const HANDOFF_LOOKUPS: usize = 512;
pub(crate) const HANDOFF_MAPPINGS: usize = 4096;
/// The sections of registered ranges that one hand-off copies, in bytes.
pub(crate) const HANDOFF_SECTION_BYTES: u64 = 256 << 10;

/// The interpreters of one process whose frames are found.
pub(crate) const INTERPRETERS: usize = 4;
/// An interpreter's table of known code begins with this many slots, and stops growing at 6 MiB.
pub(crate) const CODE_SLOTS: core::ops::RangeInclusive<usize> = 1 << 12..=1 << 18;
/// A definition counts as one more for each time that it has this many bytes.
pub(crate) const BYTES_PER_CODE: usize = 1024;
/// The bytes of definitions that one walk sends, and what it sends while the reader is behind.
pub(crate) const DEFINITION_BYTES: usize = 1 << 20;
pub(crate) const DEFINITION_BYTES_IF_BEHIND: usize = 128 << 10;
/// The words that the threads of one interpreter remember, together.
pub(crate) const HINTS: usize = 4096;
