// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where the code of BPF programs is. kallsyms has no sizes, and programs lie close together, among
//! socket and seccomp filters that it does not list.

#![allow(unsafe_code)]

use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

const BPF_PROG_GET_NEXT_ID: i32 = 11;
const BPF_PROG_GET_FD_BY_ID: i32 = 13;
const BPF_OBJ_GET_INFO_BY_FD: i32 = 15;
/// The kernel's limit is 256.
const MOST_FUNCTIONS: usize = 1024;

/// The BPF programs that are loaded.
pub trait BpfPrograms: Send {
    /// Their IDs. None is used twice.
    fn ids(&self) -> Vec<u32>;
    /// The addresses of each function of one program.
    fn code(&self, id: u32) -> Vec<Range<u64>>;
}

/// The programs of the running kernel.
pub struct RunningBpf;

/// The part of `union bpf_attr` for the commands that take an ID.
#[derive(Default)]
#[repr(C)]
struct ById {
    id: u32,
    next_id: u32,
}

/// The part of `union bpf_attr` for `BPF_OBJ_GET_INFO_BY_FD`.
#[repr(C)]
struct InfoRequest {
    descriptor: u32,
    size: u32,
    info: u64,
}

/// The start of `struct bpf_prog_info`.
#[derive(Default)]
#[repr(C)]
struct ProgramInfo {
    unused: [u64; 13],
    nr_jited_ksyms: u32,
    nr_jited_func_lens: u32,
    jited_ksyms: u64,
    jited_func_lens: u64,
}

/// # Safety
///
/// `attributes` must be those of `command`, and what they point to must be valid for it.
unsafe fn bpf<T>(command: i32, attributes: &mut T) -> Option<i32> {
    // SAFETY: The size is that of the attributes, and the caller vouches for their content.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut *attributes, size_of::<T>()) };
    i32::try_from(result).ok().filter(|&result| result >= 0)
}

impl BpfPrograms for RunningBpf {
    fn ids(&self) -> Vec<u32> {
        let next = |&id: &u32| {
            let mut request = ById { id, next_id: 0 };
            // SAFETY: The attributes hold no pointer.
            unsafe { bpf(BPF_PROG_GET_NEXT_ID, &mut request) }.map(|_| request.next_id)
        };
        std::iter::successors(Some(0), next).skip(1).collect()
    }

    fn code(&self, id: u32) -> Vec<Range<u64>> {
        // SAFETY: The attributes hold no pointer, and the result is a new descriptor.
        let program = unsafe {
            bpf(BPF_PROG_GET_FD_BY_ID, &mut ById { id, next_id: 0 })
                .map(|fd| OwnedFd::from_raw_fd(fd))
        };
        let Some(program) = program else { return Vec::new() };
        let (mut starts, mut sizes) = (vec![0u64; MOST_FUNCTIONS], vec![0u32; MOST_FUNCTIONS]);
        let mut info = ProgramInfo {
            nr_jited_ksyms: MOST_FUNCTIONS as u32,
            nr_jited_func_lens: MOST_FUNCTIONS as u32,
            jited_ksyms: starts.as_mut_ptr() as u64,
            jited_func_lens: sizes.as_mut_ptr() as u64,
            ..ProgramInfo::default()
        };
        let mut request = InfoRequest {
            descriptor: program.as_raw_fd() as u32,
            size: size_of::<ProgramInfo>() as u32,
            info: &raw mut info as u64,
        };
        // SAFETY: `info` and both lists have the sizes that are stated. Its other pointers are null.
        unsafe { bpf(BPF_OBJ_GET_INFO_BY_FD, &mut request) };
        let functions = starts.into_iter().zip(sizes).take_while(|&(start, _)| start != 0);
        functions.map(|(start, size)| start..start.saturating_add(size.into())).collect()
    }
}
