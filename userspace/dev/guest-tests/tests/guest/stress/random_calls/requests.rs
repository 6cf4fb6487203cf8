// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Makes up calls: most are plausible, so that they get past the first checks.

use std::fs::{self, File};
use std::mem::offset_of;
use std::os::fd::AsRawFd;

use fastrand::Rng;
use nix::libc;
use runwind_client::uapi::*;
use runwind_client::Session;

use super::arena::{Arena, SIZE};
use crate::ioctl::interpreter::toy_steps;
use crate::ioctl::stub::{rule, section, section_of_copy, text, PAGE};
use crate::stress::{call_quiet_function, QUIET_FUNCTION};
use crate::support::*;

/// Each with its weight. Those that wait for the kernel's grace periods are rare.
pub const COMMANDS: &[(u32, u32)] = &[
    (RUST_UNWIND_QUERY, 40),
    (RUST_UNWIND_CONFIGURE, 60),
    (RUST_UNWIND_REGISTER_RANGE, 250),
    (RUST_UNWIND_UNREGISTER_RANGE, 150),
    (RUST_UNWIND_FIND_OBJECT, 150),
    (RUST_UNWIND_OPEN_OBJECT, 80),
    (RUST_UNWIND_REGISTER_SECTION, 200),
    (RUST_UNWIND_UNREGISTER_SECTION, 100),
    (RUST_UNWIND_UPLOAD_TABLE, 250),
    (RUST_UNWIND_UNWIND_SELF, 250),
    (RUST_UNWIND_UNWIND_THREAD, 15),
    (RUST_UNWIND_START, 15),
    (RUST_UNWIND_STOP, 3),
    (RUST_UNWIND_READ, 100),
    (RUST_UNWIND_COUNTERS, 20),
    (RUST_UNWIND_WATCH, 15),
    (RUST_UNWIND_ATTACH, 20),
    (RUST_UNWIND_FILTER, 15),
    (RUST_UNWIND_START_EVENT, 15),
    (RUST_UNWIND_START_WAITS, 5),
    (RUST_UNWIND_SWEEP_WAITS, 5),
    (RUST_UNWIND_RETIRE_OBJECTS, 60),
    (RUST_UNWIND_FORGET_OBJECT, 60),
    (RUST_UNWIND_POLL, 15),
    (RUST_UNWIND_DESCRIBE_INTERPRETER, 60),
    (RUST_UNWIND_DESCRIBE_RANGES, 100),
    (RUST_UNWIND_SERVE, 15),
    (RUST_UNWIND_ANSWER, 30),
];

/// Instructions that do nothing, and a return. They are far from all other code, in which a damaged
/// address would put a probe within an instruction.
const SLED: u64 = 0x46 << 32;

/// Code that may be probed anywhere.
pub struct Targets {
    kernel_function: u64,
    cgroup: File,
    sled: File,
    /// Where the C library has `ioctl`.
    ioctl_offset: u64,
}

impl Targets {
    pub fn new(folder: &Mount, cgroup: &Cgroup) -> Self {
        let (nop, leave): (&[u8], &[u8]) = by_arch(
            (&[0x90; 4], &[0xc3]),
            (&[0x1f, 0x20, 0x03, 0xd5], &[0xc0, 0x03, 0x5f, 0xd6]),
            (&[0x07, 0x00, 0x07, 0x00], &[0x07, 0xfe]),
        );
        fs::write(folder.file("sled"), [&nop.repeat(16), leave].concat()).unwrap();
        let (file, access) =
            (File::open(folder.file("sled")).unwrap(), libc::PROT_READ | libc::PROT_EXEC);
        let flags = libc::MAP_PRIVATE | libc::MAP_FIXED_NOREPLACE;
        // SAFETY: The mapping replaces nothing.
        let mapped = unsafe { libc::mmap(SLED as _, PAGE, access, flags, file.as_raw_fd(), 0) };
        assert_eq!(mapped as u64, SLED);
        let ioctl = libc::ioctl as *const () as u64;
        let (_, ioctl_offset) = Session::open().unwrap().find_object(ioctl).unwrap();
        Self {
            kernel_function: kernel_symbol(QUIET_FUNCTION),
            cgroup: File::open(&cgroup.0).unwrap(),
            sled: file,
            ioctl_offset,
        }
    }

    pub fn hit_probes(&self) {
        // SAFETY: It is a function that does nothing.
        unsafe { std::mem::transmute::<u64, extern "C" fn()>(SLED)() };
        call_quiet_function();
    }
}

pub struct Generator<'a> {
    pub random: Rng,
    pub arena: Arena,
    pub targets: &'a Targets,
}

impl Generator<'_> {
    /// A command, and the address of its argument.
    pub fn call(&mut self) -> (u32, u64) {
        let (mut command, argument) = (self.command(), self.arena.start + self.random.u64(..8));
        self.arena.put(argument, &[0u8; 256]);
        let size = self.put_request(command, argument);
        self.arena.put(argument, &[size as u32]);
        match self.random.u32(..32) {
            // Another request's address would put a probe within an instruction that this process runs.
            0 => command = Some(self.command()).filter(|&it| it != RUST_UNWIND_ATTACH).unwrap_or(0),
            1 => command = command & !0xff | self.random.u32(COMMANDS.len() as u32..0x100),
            2 => command = self.random.u32(1 << 16..) & !0xff00 | RUST_UNWIND_IOCTL_TYPE << 8,
            3 => return (command, self.bad_pointer()),
            4 | 5 => {
                let noise: Vec<u8> = (0..size).map(|_| self.random.u8(..)).collect();
                self.arena.put(argument + 8 * self.random.u64(..2), &noise);
            }
            6..14 => self.damage(argument, size),
            _ => {}
        }
        self.keep_quick(command, argument);
        (command, argument)
    }

    fn command(&mut self) -> u32 {
        let mut left = self.random.u32(..COMMANDS.iter().map(|it| it.1).sum::<u32>());
        COMMANDS
            .iter()
            .find(|it| left.checked_sub(it.1).map(|rest| left = rest).is_none())
            .unwrap()
            .0
    }

    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn edge(&mut self) -> u64 {
        let power = 1u64 << self.random.u32(..64);
        let choices = [
            0,
            1,
            power,
            power - 1,
            power + 1,
            power.wrapping_neg(),
            self.random.u64(..64),
            self.random.u64(..),
        ];
        self.one_of(&choices)
    }

    fn bad_pointer(&mut self) -> u64 {
        let near_end = self.arena.start + SIZE - self.random.u64(..8);
        self.one_of(&[0, 8, near_end, self.targets.kernel_function, 1 << 63, u64::MAX])
    }

    /// Where a buffer goes: mostly well inside the arena, and now and then across its end.
    fn buffer(&mut self) -> u64 {
        match self.random.u32(..16) {
            0 => self.arena.start + SIZE - self.random.u64(..128),
            _ => self.arena.start + PAGE as u64 * self.random.u64(1..32),
        }
    }

    fn damage(&mut self, address: u64, size: usize) {
        for _ in 0..self.random.u32(1..4) {
            let (at, edge) = (address + self.random.u64(..size as u64 + 8), self.edge());
            match self.random.u32(..3) {
                0 => self.arena.put(at, &[edge as u8]),
                1 => self.arena.put(address + ((at - address) & !3), &[edge as u32]),
                _ => self.arena.put(address + ((at - address) & !7), &[edge]),
            }
        }
    }

    /// Puts `values` in a buffer, whole or damaged.
    fn put_data<T: Copy>(&mut self, at: u64, values: &[T]) -> u64 {
        self.arena.put(at, values);
        if self.random.u32(..3) == 0 {
            self.damage(at, size_of_val(values));
        }
        at
    }

    /// Lowers what would be accepted, and then take seconds or most of the guest's memory.
    fn keep_quick(&mut self, command: u32, argument: u64) {
        let low_half = by_arch(0, 0, 4);
        let (offset, slow) = match command {
            RUST_UNWIND_READ => (offset_of!(rust_unwind_read, timeout_ms), 1..=u32::MAX),
            RUST_UNWIND_POLL => (offset_of!(rust_unwind_poll, timeout_ms), 1..=u32::MAX),
            RUST_UNWIND_CONFIGURE => (offset_of!(rust_unwind_config, ring_size), 1 << 20..=1 << 30),
            RUST_UNWIND_START => (offset_of!(rust_unwind_start, frequency), 100..=20_000),
            RUST_UNWIND_START_EVENT => {
                let period = argument + offset_of!(rust_unwind_event, period) as u64;
                if (50_000..10_000_000).contains(&self.arena.get::<u64>(period)) {
                    self.arena.put(period, &[10_000_000u64]);
                }
                (offset_of!(rust_unwind_event, frequency), 100..=20_000)
            }
            RUST_UNWIND_REGISTER_SECTION | RUST_UNWIND_UPLOAD_TABLE => {
                (offset_of!(rust_unwind_section, data_size) + low_half, 1 << 20..=256 << 20)
            }
            _ => return,
        };
        if slow.contains(&self.arena.get(argument + offset as u64)) {
            self.arena.put(argument + offset as u64, &[*slow.start()]);
        }
    }

    fn code_address(&mut self) -> u64 {
        // SAFETY: It has no preconditions.
        let vdso = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
        let in_arena = self.arena.start + 64 * self.random.u64(..8);
        // Walks begin in the C library's ioctl.
        self.one_of(&[libc::ioctl as *const () as u64, SLED, vdso, in_arena])
    }

    fn steps(&mut self) -> Vec<rust_unwind_step> {
        let mut list = Vec::new();
        for _ in 0..self.random.u32(..4) {
            let (address, register) = (self.code_address(), self.random.u64(..16));
            let sources = [
                (RUST_UNWIND_STEP_CONSTANT, address),
                (RUST_UNWIND_STEP_REGISTER, register),
                (RUST_UNWIND_STEP_ADDRESS, 0),
                (RUST_UNWIND_STEP_FLAGS, 0),
            ];
            list.push(self.one_of(&sources));
            match self.random.u32(..4) {
                0 => list.extend([
                    (RUST_UNWIND_STEP_CONSTANT, self.edge()),
                    (self.random.u32(RUST_UNWIND_STEP_ADD..=RUST_UNWIND_STEP_BELOW), 0),
                ]),
                1 => list.push((
                    self.one_of(&[RUST_UNWIND_STEP_LOAD_USER, RUST_UNWIND_STEP_LOAD_KERNEL]),
                    self.random.u64(1..=8),
                )),
                _ => {}
            }
            let length = self.random.u64(1..400);
            list.push(self.one_of(&[
                (RUST_UNWIND_STEP_NUMBER, 0),
                (RUST_UNWIND_STEP_USER_STRING, length),
                (RUST_UNWIND_STEP_KERNEL_STRING, length),
                (RUST_UNWIND_STEP_REQUIRE, 0),
            ]));
        }
        crate::ioctl::probing::steps(&list)
    }

    /// Writes a request that is likely to be accepted, and returns its size.
    fn put_request(&mut self, command: u32, argument: u64) -> usize {
        macro_rules! put {
            ($type:ident { $($field:ident $(: $value:expr)?),* }) => {{
                let request = $type { $($field $(: $value)?,)* ..Default::default() };
                self.arena.put(argument, &[request]);
                size_of::<$type>()
            }};
        }
        let (buffer, object) = (self.buffer(), self.random.u32(1..5));
        let tids = [0, 0, 1, 2, std::process::id() + self.random.u32(..4), self.random.u32(..200)];
        let (tid, flags) = (self.one_of(&tids), self.one_of(&[0, 0, 1, 2, 4, 6]));
        match command {
            RUST_UNWIND_QUERY => put!(rust_unwind_info {}),
            RUST_UNWIND_CONFIGURE => put!(rust_unwind_config {
                flags: self.random.u32(..2),
                depth: self.random.u32(..70_000) >> self.random.u32(..16),
                ring_size: self.random.u32(60_000..300_000),
                stack_copy_size: self.random.u32(..1 << 20) >> self.random.u32(..20)
            }),
            RUST_UNWIND_REGISTER_RANGE | RUST_UNWIND_UNREGISTER_RANGE => {
                let (code, text_size) = (self.code_address(), self.random.u64(1..200));
                let bytes = section_of_copy(code, rule(), buffer);
                let section = self.put_data(buffer, &bytes);
                put!(rust_unwind_range {
                    text: code,
                    text_size,
                    section,
                    section_size: bytes.len() as u64
                })
            }
            RUST_UNWIND_SERVE => put!(rust_unwind_serve {}),
            RUST_UNWIND_ANSWER => put!(rust_unwind_answer {
                cookie: self.edge(),
                frames: buffer,
                depth: self.random.u32(..200)
            }),
            RUST_UNWIND_DESCRIBE_RANGES => {
                let (code, code_size) = (self.code_address(), self.random.u32(..5000));
                let bytes = section_of_copy(code, rule(), 0);
                let range = rust_unwind_described_range {
                    text: code,
                    text_size: 64,
                    code,
                    code_size,
                    method: self.one_of(&[2, 4, 65]),
                };
                put!(rust_unwind_description {
                    tid,
                    range_count: self.random.u32(..3),
                    ranges: self.put_data(self.arena.start + 40 * PAGE as u64, &[range]),
                    code,
                    data: self.put_data(buffer, &bytes),
                    data_size: bytes.len() as u64
                })
            }
            RUST_UNWIND_FIND_OBJECT => put!(rust_unwind_location { address: self.code_address() }),
            RUST_UNWIND_OPEN_OBJECT => put!(rust_unwind_object {
                flags: if self.random.u32(..8) == 0 { 0 } else { RUST_UNWIND_OBJECT_KEEP },
                object,
                name: buffer,
                image: self.buffer(),
                name_size: self.one_of(&[4, 4096, 4096]),
                image_size: self.one_of(&[4, 1 << 16, 1 << 16])
            }),
            RUST_UNWIND_RETIRE_OBJECTS => {
                // A file that has changed is retired even though it is mapped.
                self.targets.sled.set_modified(std::time::SystemTime::now()).unwrap();
                put!(rust_unwind_retire { objects: buffer, capacity: self.random.u32(..4) })
            }
            RUST_UNWIND_DESCRIBE_INTERPRETER => {
                let list = if self.random.bool() { toy_steps() } else { self.steps() };
                let whole_file = rust_unwind_segment { size: 1 << 30, ..Default::default() };
                put!(rust_unwind_interpreter {
                    object,
                    segment_count: 1,
                    segments: self.put_data(self.arena.start + 40 * PAGE as u64, &[whole_file]),
                    steps: self.put_data(buffer, &list),
                    step_count: list.len() as u32
                })
            }
            RUST_UNWIND_FORGET_OBJECT => put!(rust_unwind_forget { object }),
            RUST_UNWIND_REGISTER_SECTION
            | RUST_UNWIND_UNREGISTER_SECTION
            | RUST_UNWIND_UPLOAD_TABLE => {
                // Each 16 bytes of a file's code are said to be the stub's first, for a while.
                let (bytes, segments) =
                    (section(text().start), self.arena.start + 40 * PAGE as u64);
                let first = self.one_of(&[0, self.targets.ioctl_offset]);
                let segment = |index| rust_unwind_segment {
                    file_offset: first + 16 * index,
                    size: 16,
                    section_offset: 0,
                };
                let list: Vec<_> = (0..self.random.u64(1..8)).map(segment).collect();
                put!(rust_unwind_section {
                    object,
                    segment_count: list.len() as u32,
                    segments: self.put_data(segments, &list),
                    data: self.put_data(buffer, &bytes),
                    data_size: bytes.len() as u64,
                    file_offset: first
                })
            }
            RUST_UNWIND_UNWIND_SELF => {
                put!(rust_unwind_self { frames: buffer, capacity: self.random.u32(..100) })
            }
            RUST_UNWIND_UNWIND_THREAD => put!(rust_unwind_thread { tid }),
            RUST_UNWIND_START => {
                put!(rust_unwind_start { flags, tid, frequency: self.random.u32(..100) })
            }
            RUST_UNWIND_STOP => put!(rust_unwind_stop {}),
            RUST_UNWIND_READ => put!(rust_unwind_read {
                buffer,
                capacity: self.random.u32(..1 << 18) >> self.random.u32(..8)
            }),
            RUST_UNWIND_COUNTERS => put!(rust_unwind_counters {}),
            RUST_UNWIND_WATCH | RUST_UNWIND_START_WAITS => put!(rust_unwind_watch { flags, tid }),
            RUST_UNWIND_SWEEP_WAITS => put!(rust_unwind_sweep { flags: u32::from(object == 1) }),
            RUST_UNWIND_POLL => put!(rust_unwind_poll {
                fd: self.random.i32(-1..20),
                timeout_ms: self.random.u32(..2)
            }),
            RUST_UNWIND_FILTER => put!(rust_unwind_filter {
                flags: u32::from(object == 1),
                cpus: self.put_data(buffer, &[1u32, 0]),
                cpu_count: self.random.u32(..3),
                cgroup: if object == 1 { self.targets.cgroup.as_raw_fd() } else { 0 }
            }),
            RUST_UNWIND_START_EVENT => {
                let (frequency, period) = self.one_of(&[(50, 0), (0, 1), (0, 7), (0, 20_000_000)]);
                put!(rust_unwind_event {
                    flags: flags
                        | self.one_of(&[
                            0,
                            0,
                            RUST_UNWIND_EVENT_EXCLUDE_USER,
                            RUST_UNWIND_EVENT_EXCLUDE_KERNEL
                        ]),
                    tid,
                    frequency,
                    type_: self.one_of(&[1, 1, 1, 1, 0, 3]),
                    config: self.random.u32(..12),
                    period
                })
            }
            RUST_UNWIND_ATTACH => {
                let (flags, list) = (self.one_of(&[0, 0, 1, 3]), self.steps());
                let base = if flags == 0 { SLED } else { self.targets.kernel_function };
                let address = base + self.random.u64(..32) * u64::from(self.random.bool());
                put!(rust_unwind_probe {
                    flags,
                    address,
                    steps: self.put_data(buffer, &list),
                    step_count: list.len() as u32,
                    id: object
                })
            }
            _ => unreachable!(),
        }
    }
}
