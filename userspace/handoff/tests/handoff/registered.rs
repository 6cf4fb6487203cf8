// SPDX-License-Identifier: GPL-2.0 OR MIT

//! CFI that the test itself gives to the system's libgcc_s.

use std::fs::File;
use std::os::unix::fs::FileExt;

use runwind_elf::Elf;
use runwind_handoff::{Architecture, Chunk, LiveMemory, RegisteredCfi, Registry, Snapshot};

const SIZE: usize = 64;

extern "C" {
    fn __register_frame(section: *const u8);
    fn __deregister_frame(section: *const u8);
    /// It sorts the FDEs of the object that it finds.
    fn _Unwind_FindEnclosingFunction(address: *const u8) -> *const u8;
}

struct OwnMemory(File);

impl LiveMemory for OwnMemory {
    fn read(&self, address: u64, size: u64) -> Vec<u8> {
        let mut bytes = vec![0; size as usize];
        let length = self.0.read_at(&mut bytes, address).unwrap_or(0);
        bytes[..length].to_vec()
    }
}

fn read_own() -> RegisteredCfi {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let first = maps.lines().find(|line| line.contains("/libgcc_s")).unwrap();
    let bias = u64::from_str_radix(first.split('-').next().unwrap(), 16).unwrap();
    let elf = Elf::open(File::open(&first[first.find('/').unwrap()..]).unwrap()).unwrap();
    let registries =
        Vec::from_iter(Registry::all_in(&elf).iter().map(|registry| registry.moved(bias)));
    RegisteredCfi::read(&registries, &OwnMemory(File::open("/proc/self/mem").unwrap()))
}

/// A CIE without augmentation, an FDE without rows, and a terminator.
fn section(code: &[u8]) -> Vec<u8> {
    let cie = [20, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1, 0, 0, 0, 0, 0, 0];
    let fde = [28 << 32 | 20, code.as_ptr() as u64, code.len() as u64].map(u64::to_le_bytes);
    [&cie, fde.as_flattened(), &[0; 4]].concat()
}

#[test]
fn each_function_has_its_cfi_while_that_is_registered_and_its_code_is_the_same() {
    let arena = Vec::from_iter((0..500 * SIZE).map(|index| (index / SIZE) as u8));
    let sections = Vec::from_iter(arena.chunks(SIZE).map(section));
    // SAFETY: Each section is valid, and outlives its registration.
    unsafe {
        sections.iter().for_each(|section| __register_frame(section.as_ptr()));
        sections.iter().step_by(3).for_each(|section| __deregister_frame(section.as_ptr()));
        assert_eq!(_Unwind_FindEnclosingFunction(&arena[SIZE + 9]), &raw const arena[SIZE]);
    }
    let registered = read_own();
    for (number, code) in arena.chunks(SIZE).enumerate() {
        let address = code.as_ptr() as u64;
        let function = |bytes: &[u8]| {
            let memory = [Chunk { address, bytes }];
            let snapshot = Snapshot { memory: &memory, ..Snapshot::blank(Architecture::X86_64) };
            registered.find(address + 9, &snapshot)?.function(address + 9)
        };
        assert_eq!(
            function(code),
            (number % 3 != 0).then(|| address..address + SIZE as u64),
            "{number}"
        );
        let mut changed = code.to_vec();
        changed[SIZE - 1] ^= 1;
        assert_eq!(function(&changed), None);
        assert_eq!(function(&[]), None);
    }
    for (_, section) in sections.iter().enumerate().filter(|(number, _)| number % 3 != 0) {
        // SAFETY: It is registered.
        unsafe { __deregister_frame(section.as_ptr()) };
    }
    assert!(read_own().is_empty());
}
