// SPDX-License-Identifier: GPL-2.0 OR MIT

//! A TCG plugin for an x86-64 guest. It counts the stores that a module makes, or has the kernel make,
//! and those among them whose cache line another CPU has written last.
//!
//! The guest runs [`START`] and later [`STOP`]. The file `writes` in QEMU's folder then has a line
//! for each CPU, with the two counts.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicU8, Ordering::Relaxed};

/// `nopl` with a displacement that no compiler uses.
const START: &[u8] = b"\x0f\x1f\x80ru:1";
const STOP: &[u8] = b"\x0f\x1f\x80ru:0";
const RET: &[u8] = b"\xc3";
/// An interrupt begins with the first and ends with the second. Its stores are not the module's.
const CLD: &[u8] = b"\xfc";
const IRETQ: &[u8] = b"\x48\xcf";
const KERNEL_START: u64 = 1 << 63;
/// The test kernel has no other module.
const MODULES: Range<u64> = 0xffff_ffff_a000_0000..0xffff_ffff_ff00_0000;
const MEMORY_SIZE: usize = 2 << 30;
const LINE_SIZE: usize = 64;
const NO_REGISTERS: c_int = 0;
const STORES: c_int = 2;

type Opaque = *mut c_void;
type OnExecution = extern "C" fn(c_uint, Opaque);

extern "C" {
    fn qemu_plugin_register_vcpu_tb_trans_cb(id: u64, callback: unsafe extern "C" fn(u64, Opaque));
    fn qemu_plugin_tb_n_insns(block: Opaque) -> usize;
    fn qemu_plugin_tb_get_insn(block: Opaque, index: usize) -> Opaque;
    fn qemu_plugin_insn_vaddr(instruction: Opaque) -> u64;
    fn qemu_plugin_insn_data(instruction: Opaque, to: *mut u8, capacity: usize) -> usize;
    fn qemu_plugin_register_vcpu_insn_exec_cb(
        instruction: Opaque,
        callback: OnExecution,
        flags: c_int,
        data: Opaque,
    );
    fn qemu_plugin_register_vcpu_mem_cb(
        instruction: Opaque,
        callback: unsafe extern "C" fn(c_uint, u32, u64, Opaque),
        flags: c_int,
        accesses: c_int,
        data: Opaque,
    );
    fn qemu_plugin_get_hwaddr(access: u32, address: u64) -> Opaque;
    fn qemu_plugin_hwaddr_phys_addr(handle: Opaque) -> u64;
}

#[repr(align(64))]
struct Cpu {
    /// It runs the module, or a function that the module has called.
    is_in_module: AtomicBool,
    stores: AtomicU64,
    shared_stores: AtomicU64,
}

static CPUS: [Cpu; 8] = [const {
    Cpu {
        is_in_module: AtomicBool::new(false),
        stores: AtomicU64::new(0),
        shared_stores: AtomicU64::new(0),
    }
}; 8];
/// For each line of the guest's memory, 1 more than the CPU that wrote it last.
static WRITERS: [AtomicU8; MEMORY_SIZE / LINE_SIZE] =
    [const { AtomicU8::new(0) }; MEMORY_SIZE / LINE_SIZE];
static IS_COUNTING: AtomicBool = AtomicBool::new(false);

/// The version of QEMU's interface.
#[no_mangle]
pub static qemu_plugin_version: c_int = 4;

/// QEMU calls this as it loads the plugin.
#[no_mangle]
pub extern "C" fn qemu_plugin_install(id: u64, _: Opaque, _: c_int, _: *mut *mut c_char) -> c_int {
    // SAFETY: The id is ours, and QEMU calls `translate` with a block.
    unsafe { qemu_plugin_register_vcpu_tb_trans_cb(id, translate) };
    0
}

/// # Safety
///
/// QEMU is translating `block`.
unsafe extern "C" fn translate(_: u64, block: Opaque) {
    let nothing = std::ptr::null_mut();
    // SAFETY: The block and its instructions last for this call, and `bytes` has the given size.
    unsafe {
        for index in 0..qemu_plugin_tb_n_insns(block) {
            let (instruction, mut bytes) = (qemu_plugin_tb_get_insn(block, index), [0; 15]);
            let length = qemu_plugin_insn_data(instruction, bytes.as_mut_ptr(), bytes.len());
            let address = qemu_plugin_insn_vaddr(instruction);
            let callback: Option<OnExecution> = match &bytes[..length] {
                START => Some(start),
                STOP => Some(stop),
                CLD | IRETQ => Some(leave_module),
                RET if MODULES.contains(&address) => Some(leave_module),
                _ if index == 0 && MODULES.contains(&address) => Some(enter_module),
                _ => None,
            };
            if let Some(callback) = callback {
                qemu_plugin_register_vcpu_insn_exec_cb(
                    instruction,
                    callback,
                    NO_REGISTERS,
                    nothing,
                );
            }
            if address >= KERNEL_START {
                qemu_plugin_register_vcpu_mem_cb(instruction, store, NO_REGISTERS, STORES, nothing);
            }
        }
    }
}

extern "C" fn enter_module(cpu: c_uint, _: Opaque) {
    CPUS[cpu as usize].is_in_module.store(true, Relaxed);
}

extern "C" fn leave_module(cpu: c_uint, _: Opaque) {
    CPUS[cpu as usize].is_in_module.store(false, Relaxed);
}

extern "C" fn start(_: c_uint, _: Opaque) {
    WRITERS.iter().for_each(|writer| writer.store(0, Relaxed));
    IS_COUNTING.store(true, Relaxed);
}

extern "C" fn stop(_: c_uint, _: Opaque) {
    IS_COUNTING.store(false, Relaxed);
    let counts = |cpu: &Cpu| {
        format!("{} {}\n", cpu.stores.swap(0, Relaxed), cpu.shared_stores.swap(0, Relaxed))
    };
    std::fs::write("writes", String::from_iter(CPUS.iter().map(counts)))
        .expect("cannot write the counts");
}

/// # Safety
///
/// QEMU reports this access now.
unsafe extern "C" fn store(cpu: c_uint, access: u32, address: u64, _: Opaque) {
    if !IS_COUNTING.load(Relaxed) {
        return;
    }
    // SAFETY: The caller's promise. The second call takes a null handle too.
    let physical = unsafe { qemu_plugin_hwaddr_phys_addr(qemu_plugin_get_hwaddr(access, address)) };
    let Some(writer) = WRITERS.get(physical as usize / LINE_SIZE) else { return };
    let (own, number) = (&CPUS[cpu as usize], cpu as u8 + 1);
    let last = writer.swap(number, Relaxed);
    if own.is_in_module.load(Relaxed) {
        own.stores.fetch_add(1, Relaxed);
        own.shared_stores.fetch_add((last != 0 && last != number).into(), Relaxed);
    }
}
