// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Where HotSpot keeps things. Its tables give the fields, and the version says what they mean.

use runwind_elf::{Architecture, Elf};

use super::innermost::{arm64, x86_64, Machine};
use super::structures::{Field, Structures};
use crate::symbols::Symbols;

const VERSIONS: [u32; 3] = [17, 21, 25];

/// Slots of a frame, from its frame pointer.
pub(super) mod frame {
    const fn below(bytes: u64) -> u64 {
        bytes.wrapping_neg()
    }

    pub(in super::super) const CALLER: u64 = 0;
    pub(in super::super) const RETURN_ADDRESS: u64 = 8;
    /// The interpreter's: the SP of its caller before any adapter moved that.
    pub(in super::super) const CALLER_SP: u64 = below(8);
    /// Its own SP while it calls a method, or else 0. From 22 on, that is in words from FP.
    pub(in super::super) const CALLING_SP: u64 = below(16);
    pub(in super::super) const METHOD: u64 = below(24);
}

pub(super) struct Threads {
    pub(super) list: u64,
    pub(super) count: Field,
    pub(super) all: Field,
    pub(super) stack_end: Field,
    pub(super) stack_size: Field,
    /// The last Java frame while other code runs: now, and before the call stub was last entered.
    pub(super) anchor: Field,
    pub(super) saved_anchor: Field,
    /// The PC, SP and FP in such an anchor.
    pub(super) last_frame: [Field; 3],
}

pub(super) struct CodeCache {
    pub(super) bounds: [u64; 2],
    pub(super) heaps: u64,
    pub(super) heap_count: Field,
    pub(super) heap_array: Field,
    pub(super) memory: Field,
    pub(super) segment_map: Field,
    pub(super) segment_shift: Field,
    /// The start and the end of what is committed of those two.
    pub(super) committed: [Field; 2],
    pub(super) is_used: Field,
    pub(super) block_header_size: u64,
    pub(super) interpreter: u64,
    pub(super) interpreter_start: Field,
    pub(super) interpreter_size: Field,
    pub(super) call_stub_return: u64,
}

/// A field that says where a part of a blob is.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Pointer(Field),
    /// From the blob's start.
    Offset(Field),
    /// The first field points to data outside the blob, and the second is an offset in that.
    Outside(Field, Field),
}

pub(super) struct Blob {
    pub(super) name: Field,
    pub(super) size: Field,
    pub(super) frame_words: Field,
    pub(super) code: Part,
    /// The rest are those of a compiled method.
    pub(super) method: Field,
    pub(super) compile_id: Field,
    pub(super) stubs: Part,
    /// What replaces the return address of a frame that is to be deoptimised, and where that goes.
    pub(super) deoptimisers: [Part; 2],
    pub(super) original_pc: Field,
    /// The start and the end of its sorted `PcDesc`s.
    pub(super) sites: [Part; 2],
    pub(super) scopes: Part,
    pub(super) metadata: Part,
    pub(super) site_size: u64,
    pub(super) site_pc: Field,
    pub(super) site_scope: Field,
}

pub(super) struct Method {
    /// The `ConstMethod`. The next fields are in that, and the bytecode follows it.
    pub(super) constant: Field,
    pub(super) pool: Field,
    pub(super) words: Field,
    pub(super) flags: Field,
    pub(super) code_size: Field,
    pub(super) name_index: Field,
    pub(super) constant_size: u64,
    pub(super) class: Field,
    pub(super) file_index: Field,
    pub(super) pool_size: u64,
    pub(super) class_name: Field,
    pub(super) symbol_length: Field,
    pub(super) symbol_text: Field,
}

pub(super) struct HotSpot {
    pub(super) machine: &'static Machine,
    pub(super) threads: Threads,
    pub(super) cache: CodeCache,
    pub(super) blob: Blob,
    pub(super) method: Method,
    /// What is added to each byte of a compressed number, so that none is 0.
    pub(super) number_bias: u8,
}

impl HotSpot {
    pub(super) fn of(elf: &Elf, symbols: &Symbols) -> Result<Self, String> {
        let tables = Structures::read(elf, symbols);
        let version = tables.variable("Abstract_VM_Version::_vm_major_version");
        let version = version.and_then(|address| elf.read(address, 4).ok()?.try_into().ok());
        let version = version.map(u32::from_le_bytes).ok_or("this build of HotSpot")?;
        // On arm64, 17 has the caller's SP in another register.
        let machine = match (elf.architecture(), version) {
            (Some(Architecture::X86_64), _) => &x86_64::MACHINE,
            (Some(Architecture::Arm64), 21..) => &arm64::MACHINE,
            _ => return Err(format!("HotSpot {version} on {}", elf.machine_name())),
        };
        let known =
            VERSIONS.contains(&version).then(|| Self::from_tables(&tables, machine, version));
        known.flatten().ok_or_else(|| format!("HotSpot {version}"))
    }

    fn from_tables(tables: &Structures, machine: &'static Machine, version: u32) -> Option<Self> {
        let field = |name| tables.field(&[name]);
        let threads = Threads {
            list: tables.variable("ThreadsSMRSupport::_java_thread_list")?,
            count: field("ThreadsList::_length")?,
            all: field("ThreadsList::_threads")?,
            stack_end: field("JavaThread::_stack_base")?,
            stack_size: field("JavaThread::_stack_size")?,
            anchor: field("JavaThread::_anchor")?,
            saved_anchor: field("JavaCallWrapper::_anchor")?,
            last_frame: [
                field("JavaFrameAnchor::_last_Java_pc")?,
                field("JavaFrameAnchor::_last_Java_sp")?,
                field("JavaFrameAnchor::_last_Java_fp")?,
            ],
        };
        let cache = CodeCache {
            bounds: [
                tables.variable("CodeCache::_low_bound")?,
                tables.variable("CodeCache::_high_bound")?,
            ],
            heaps: tables.variable("CodeCache::_heaps")?,
            heap_count: field("GrowableArrayBase::_len")?,
            heap_array: field("GrowableArray<int>::_data")?,
            memory: field("CodeHeap::_memory")?,
            segment_map: field("CodeHeap::_segmap")?,
            segment_shift: field("CodeHeap::_log2_segment_size")?,
            committed: [field("VirtualSpace::_low")?, field("VirtualSpace::_high")?],
            is_used: field("HeapBlock::Header::_used")?,
            block_header_size: tables.size("HeapBlock")?,
            interpreter: tables.variable("AbstractInterpreter::_code")?,
            interpreter_start: field("StubQueue::_stub_buffer")?,
            interpreter_size: field("StubQueue::_buffer_limit")?,
            call_stub_return: tables.variable("StubRoutines::_call_stub_return_address")?,
        };
        let method = Method {
            constant: field("Method::_constMethod")?,
            pool: field("ConstMethod::_constants")?,
            words: field("ConstMethod::_constMethod_size")?,
            flags: tables.field(&["ConstMethod::_flags", "ConstMethod::_flags._flags"])?,
            code_size: field("ConstMethod::_code_size")?,
            name_index: field("ConstMethod::_name_index")?,
            constant_size: tables.size("ConstMethod")?,
            class: field("ConstantPool::_pool_holder")?,
            file_index: field("ConstantPool::_source_file_name_index")?,
            pool_size: tables.size("ConstantPool")?,
            class_name: field("Klass::_name")?,
            symbol_length: field("Symbol::_length")?,
            symbol_text: field("Symbol::_body")?,
        };
        let blob = Blob::from_tables(tables, version)?;
        Some(Self { machine, threads, cache, blob, method, number_bias: (version >= 21).into() })
    }
}

impl Blob {
    fn from_tables(tables: &Structures, version: u32) -> Option<Self> {
        let field = |name| tables.field(&[name]);
        let offset = |name| field(name).map(Part::Offset);
        let pointer = |name| field(name).map(Part::Pointer);
        let (code, deoptimisers, sites, scopes, metadata);
        if version >= 25 {
            let immutable =
                |name| Some(Part::Outside(field("nmethod::_immutable_data")?, field(name)?));
            code = offset("CodeBlob::_code_offset")?;
            deoptimisers = [
                offset("nmethod::_deopt_handler_offset")?,
                offset("nmethod::_deopt_mh_handler_offset")?,
            ];
            scopes = immutable("nmethod::_scopes_data_offset")?;
            sites = [immutable("nmethod::_scopes_pcs_offset")?, scopes];
            metadata = Part::Outside(
                field("CodeBlob::_mutable_data")?,
                field("CodeBlob::_relocation_size")?,
            );
        } else {
            code = pointer("CodeBlob::_code_begin")?;
            deoptimisers = [
                pointer("CompiledMethod::_deopt_handler_begin")?,
                pointer("CompiledMethod::_deopt_mh_handler_begin")?,
            ];
            scopes = pointer("CompiledMethod::_scopes_data_begin")?;
            sites =
                [offset("nmethod::_scopes_pcs_offset")?, offset("nmethod::_dependencies_offset")?];
            metadata = offset("nmethod::_metadata_offset")?;
        }
        Some(Self {
            name: field("CodeBlob::_name")?,
            size: field("CodeBlob::_size")?,
            frame_words: field("CodeBlob::_frame_size")?,
            code,
            method: tables.field(&["nmethod::_method", "CompiledMethod::_method"])?,
            compile_id: field("nmethod::_compile_id")?,
            stubs: offset("nmethod::_stub_offset")?,
            deoptimisers,
            original_pc: field("nmethod::_orig_pc_offset")?,
            sites,
            scopes,
            metadata,
            site_size: tables.size("PcDesc")?,
            site_pc: field("PcDesc::_pc_offset")?,
            site_scope: field("PcDesc::_scope_decode_offset")?,
        })
    }
}
