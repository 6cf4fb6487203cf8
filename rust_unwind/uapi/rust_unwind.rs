// SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT

// Generated from rust_unwind.h by "make uapi". Do not edit.

pub const RUST_UNWIND_DEVICE: &[u8; 17] = b"/dev/rust_unwind\0";
pub const RUST_UNWIND_ABI_VERSION: u32 = 1;
pub const RUST_UNWIND_IOCTL_TYPE: u32 = 189;
pub const RUST_UNWIND_MAX_OBJECT: u32 = 2147483647;
pub type __u8 = ::core::ffi::c_uchar;
pub type __u16 = ::core::ffi::c_ushort;
pub type __s32 = ::core::ffi::c_int;
pub type __u32 = ::core::ffi::c_uint;
pub type __s64 = ::core::ffi::c_longlong;
pub type __u64 = ::core::ffi::c_ulonglong;
pub const RUST_UNWIND_QUERY: rust_unwind_ioctl = 48384;
pub const RUST_UNWIND_CONFIGURE: rust_unwind_ioctl = 48385;
pub const RUST_UNWIND_REGISTER_RANGE: rust_unwind_ioctl = 48386;
pub const RUST_UNWIND_UNREGISTER_RANGE: rust_unwind_ioctl = 48387;
pub const RUST_UNWIND_FIND_OBJECT: rust_unwind_ioctl = 48388;
pub const RUST_UNWIND_OPEN_OBJECT: rust_unwind_ioctl = 48389;
pub const RUST_UNWIND_REGISTER_SECTION: rust_unwind_ioctl = 48390;
pub const RUST_UNWIND_UNREGISTER_SECTION: rust_unwind_ioctl = 48391;
pub const RUST_UNWIND_UPLOAD_TABLE: rust_unwind_ioctl = 48392;
pub const RUST_UNWIND_UNWIND_SELF: rust_unwind_ioctl = 48393;
pub const RUST_UNWIND_UNWIND_THREAD: rust_unwind_ioctl = 48394;
pub const RUST_UNWIND_START: rust_unwind_ioctl = 48395;
pub const RUST_UNWIND_STOP: rust_unwind_ioctl = 48396;
pub const RUST_UNWIND_READ: rust_unwind_ioctl = 48397;
pub const RUST_UNWIND_COUNTERS: rust_unwind_ioctl = 48398;
pub const RUST_UNWIND_WATCH: rust_unwind_ioctl = 48399;
pub const RUST_UNWIND_ATTACH: rust_unwind_ioctl = 48400;
pub const RUST_UNWIND_FILTER: rust_unwind_ioctl = 48401;
pub const RUST_UNWIND_START_EVENT: rust_unwind_ioctl = 48402;
pub const RUST_UNWIND_START_WAITS: rust_unwind_ioctl = 48403;
pub const RUST_UNWIND_SWEEP_WAITS: rust_unwind_ioctl = 48404;
pub const RUST_UNWIND_RETIRE_OBJECTS: rust_unwind_ioctl = 48405;
pub const RUST_UNWIND_FORGET_OBJECT: rust_unwind_ioctl = 48406;
pub const RUST_UNWIND_POLL: rust_unwind_ioctl = 48407;
pub const RUST_UNWIND_DESCRIBE_INTERPRETER: rust_unwind_ioctl = 48408;
pub const RUST_UNWIND_DESCRIBE_RANGES: rust_unwind_ioctl = 48409;
pub const RUST_UNWIND_SERVE: rust_unwind_ioctl = 48410;
pub const RUST_UNWIND_ANSWER: rust_unwind_ioctl = 48411;
pub type rust_unwind_ioctl = ::core::ffi::c_uint;
pub const RUST_UNWIND_FEATURE_IN_PLACE: rust_unwind_feature = 1;
pub const RUST_UNWIND_FEATURE_TABLES: rust_unwind_feature = 2;
pub const RUST_UNWIND_FEATURE_SAMPLING: rust_unwind_feature = 4;
pub const RUST_UNWIND_FEATURE_HANDOFF: rust_unwind_feature = 8;
pub const RUST_UNWIND_FEATURE_UNWIND_THREAD: rust_unwind_feature = 16;
pub const RUST_UNWIND_FEATURE_USER_PROBES: rust_unwind_feature = 32;
pub const RUST_UNWIND_FEATURE_KERNEL_PROBES: rust_unwind_feature = 64;
pub const RUST_UNWIND_FEATURE_USER_READS: rust_unwind_feature = 128;
pub const RUST_UNWIND_FEATURE_EVENTS: rust_unwind_feature = 256;
pub const RUST_UNWIND_FEATURE_WAITS: rust_unwind_feature = 512;
pub const RUST_UNWIND_FEATURE_CGROUP_FILTER: rust_unwind_feature = 1024;
pub const RUST_UNWIND_FEATURE_RETIRE_OBJECTS: rust_unwind_feature = 2048;
pub const RUST_UNWIND_FEATURE_POLL: rust_unwind_feature = 4096;
pub const RUST_UNWIND_FEATURE_EVENT_IDS: rust_unwind_feature = 8192;
pub const RUST_UNWIND_FEATURE_MERGED_SAMPLES: rust_unwind_feature = 16384;
pub const RUST_UNWIND_FEATURE_INTERPRETERS: rust_unwind_feature = 32768;
pub const RUST_UNWIND_FEATURE_SHARED_FRAMES: rust_unwind_feature = 65536;
pub const RUST_UNWIND_FEATURE_DESCRIBE_RANGES: rust_unwind_feature = 131072;
pub const RUST_UNWIND_FEATURE_TRACEPOINTS: rust_unwind_feature = 262144;
pub const RUST_UNWIND_FEATURE_PROBE_STORE: rust_unwind_feature = 524288;
pub const RUST_UNWIND_FEATURE_RAW_EVENTS: rust_unwind_feature = 1048576;
pub const RUST_UNWIND_FEATURE_WAIT_REASONS: rust_unwind_feature = 2097152;
pub const RUST_UNWIND_FEATURE_SERVE: rust_unwind_feature = 4194304;
pub const RUST_UNWIND_FEATURE_CGROUP_PATHS: rust_unwind_feature = 8388608;
pub const RUST_UNWIND_FEATURE_UNHURRIED_READS: rust_unwind_feature = 16777216;
pub type rust_unwind_feature = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_info {
    pub size: __u32,
    pub flags: __u32,
    pub abi_version: __u32,
    pub sframe_abi: __u32,
    pub features: __u64,
    pub max_depth: __u32,
    pub max_frequency: __u32,
    pub max_ring_size: __u32,
    pub max_section_size: __u32,
}
pub const RUST_UNWIND_CONFIG_NO_HANDOFF: rust_unwind_config_flag = 1;
pub const RUST_UNWIND_CONFIG_SHARE_FRAMES: rust_unwind_config_flag = 4;
pub const RUST_UNWIND_CONFIG_CGROUP_PATHS: rust_unwind_config_flag = 8;
pub type rust_unwind_config_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_config {
    pub size: __u32,
    pub flags: __u32,
    pub depth: __u32,
    pub ring_size: __u32,
    pub stack_copy_size: __u32,
    pub reserved: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_range {
    pub size: __u32,
    pub flags: __u32,
    pub text: __u64,
    pub text_size: __u64,
    pub section: __u64,
    pub section_size: __u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_described_range {
    pub text: __u64,
    pub text_size: __u64,
    pub code: __u64,
    pub code_size: __u32,
    pub method: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_description {
    pub size: __u32,
    pub flags: __u32,
    pub tid: __u32,
    pub range_count: __u32,
    pub ranges: __u64,
    pub code: __u64,
    pub data: __u64,
    pub data_size: __u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_location {
    pub size: __u32,
    pub flags: __u32,
    pub address: __u64,
    pub file_offset: __u64,
    pub object: __u32,
    pub reserved: __u32,
}
pub const RUST_UNWIND_OBJECT_KEEP: rust_unwind_object_flag = 1;
pub type rust_unwind_object_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_object {
    pub size: __u32,
    pub flags: __u32,
    pub object: __u32,
    pub fd: __s32,
    pub name: __u64,
    pub image: __u64,
    pub name_size: __u32,
    pub image_size: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_retire {
    pub size: __u32,
    pub flags: __u32,
    pub objects: __u64,
    pub capacity: __u32,
    pub idle_ms: __u32,
    pub count: __u32,
    pub reserved: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_forget {
    pub size: __u32,
    pub flags: __u32,
    pub object: __u32,
    pub reserved: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_segment {
    pub file_offset: __u64,
    pub size: __u64,
    pub section_offset: __s64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_section {
    pub size: __u32,
    pub flags: __u32,
    pub object: __u32,
    pub segment_count: __u32,
    pub segments: __u64,
    pub data: __u64,
    pub data_size: __u64,
    pub file_offset: __u64,
}
pub const RUST_UNWIND_METHOD_REGISTERS: rust_unwind_method = 0;
pub const RUST_UNWIND_METHOD_IN_PLACE: rust_unwind_method = 1;
pub const RUST_UNWIND_METHOD_TABLE: rust_unwind_method = 2;
pub const RUST_UNWIND_METHOD_SIGNAL: rust_unwind_method = 3;
pub const RUST_UNWIND_METHOD_FRAME_POINTER: rust_unwind_method = 4;
pub const RUST_UNWIND_METHOD_INFERRED: rust_unwind_method = 65;
pub type rust_unwind_method = ::core::ffi::c_uint;
pub const RUST_UNWIND_END_OUTERMOST: rust_unwind_end = 0;
pub const RUST_UNWIND_END_DEPTH_LIMIT: rust_unwind_end = 1;
pub const RUST_UNWIND_END_NO_UNWIND_DATA: rust_unwind_end = 2;
pub const RUST_UNWIND_END_BAD_TABLE: rust_unwind_end = 3;
pub const RUST_UNWIND_END_UNREADABLE_MEMORY: rust_unwind_end = 4;
pub const RUST_UNWIND_END_WRONG_DIRECTION: rust_unwind_end = 5;
pub const RUST_UNWIND_END_MISALIGNED_STACK: rust_unwind_end = 6;
pub const RUST_UNWIND_END_BAD_RETURN_ADDRESS: rust_unwind_end = 7;
pub const RUST_UNWIND_END_UNKNOWN_REGISTER: rust_unwind_end = 8;
pub const RUST_UNWIND_END_NO_USER_STACK: rust_unwind_end = 9;
pub const RUST_UNWIND_END_NO_ROOM: rust_unwind_end = 10;
pub const RUST_UNWIND_END_NOT_REACHED: rust_unwind_end = 11;
pub const RUST_UNWIND_END_WORK_LIMIT: rust_unwind_end = 12;
pub const RUST_UNWIND_END_OBJECT_LIMIT: rust_unwind_end = 13;
pub const RUST_UNWIND_END_INCONSISTENT: rust_unwind_end = 14;
pub const RUST_UNWIND_END_NO_AGENT: rust_unwind_end = 15;
pub const RUST_UNWIND_END_STACK_COPY_TOO_SHORT: rust_unwind_end = 64;
pub type rust_unwind_end = ::core::ffi::c_uint;
pub const RUST_UNWIND_FRAME_INTERRUPTED: rust_unwind_frame_flag = 1;
pub type rust_unwind_frame_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_frame {
    pub offset: __u64,
    pub object: __u32,
    pub method: __u8,
    pub flags: __u8,
    pub reserved: __u16,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_self {
    pub size: __u32,
    pub flags: __u32,
    pub frames: __u64,
    pub capacity: __u32,
    pub depth: __u32,
    pub end: __u32,
    pub reserved: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_thread {
    pub size: __u32,
    pub flags: __u32,
    pub tid: __u32,
    pub reserved: __u32,
    pub cookie: __u64,
}
pub const RUST_UNWIND_START_ALL_CPUS: rust_unwind_start_flag = 1;
pub const RUST_UNWIND_START_INHERIT: rust_unwind_start_flag = 2;
pub const RUST_UNWIND_START_ON_EXEC: rust_unwind_start_flag = 4;
pub type rust_unwind_start_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_start {
    pub size: __u32,
    pub flags: __u32,
    pub tid: __u32,
    pub frequency: __u32,
}
pub const RUST_UNWIND_FILTER_CGROUP: rust_unwind_filter_flag = 1;
pub type rust_unwind_filter_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_filter {
    pub size: __u32,
    pub flags: __u32,
    pub cpus: __u64,
    pub cpu_count: __u32,
    pub cgroup: __s32,
}
pub const RUST_UNWIND_EVENT_HARDWARE: rust_unwind_event_type = 0;
pub const RUST_UNWIND_EVENT_SOFTWARE: rust_unwind_event_type = 1;
pub const RUST_UNWIND_EVENT_CACHE: rust_unwind_event_type = 3;
pub const RUST_UNWIND_EVENT_RAW: rust_unwind_event_type = 4;
pub type rust_unwind_event_type = ::core::ffi::c_uint;
pub const RUST_UNWIND_EVENT_EXCLUDE_USER: rust_unwind_event_flag = 65536;
pub const RUST_UNWIND_EVENT_EXCLUDE_KERNEL: rust_unwind_event_flag = 131072;
pub type rust_unwind_event_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_event {
    pub size: __u32,
    pub flags: __u32,
    pub tid: __u32,
    pub frequency: __u32,
    pub type_: __u32,
    pub config: __u32,
    pub period: __u64,
    pub id: __u32,
    pub reserved: __u32,
    pub raw_config: [__u64; 4usize],
}
pub const RUST_UNWIND_SWEEP_LAST: rust_unwind_sweep_flag = 1;
pub type rust_unwind_sweep_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_sweep {
    pub size: __u32,
    pub flags: __u32,
    pub remaining: __u32,
    pub reserved: __u32,
}
pub const RUST_UNWIND_WAITS_WAKERS: rust_unwind_waits_flag = 65536;
pub type rust_unwind_waits_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_watch {
    pub size: __u32,
    pub flags: __u32,
    pub tid: __u32,
    pub reserved: __u32,
}
pub const RUST_UNWIND_STEP_CONSTANT: rust_unwind_operation = 1;
pub const RUST_UNWIND_STEP_REGISTER: rust_unwind_operation = 2;
pub const RUST_UNWIND_STEP_ADDRESS: rust_unwind_operation = 3;
pub const RUST_UNWIND_STEP_FLAGS: rust_unwind_operation = 4;
pub const RUST_UNWIND_STEP_ADD: rust_unwind_operation = 5;
pub const RUST_UNWIND_STEP_SUBTRACT: rust_unwind_operation = 6;
pub const RUST_UNWIND_STEP_MULTIPLY: rust_unwind_operation = 7;
pub const RUST_UNWIND_STEP_AND: rust_unwind_operation = 8;
pub const RUST_UNWIND_STEP_OR: rust_unwind_operation = 9;
pub const RUST_UNWIND_STEP_XOR: rust_unwind_operation = 10;
pub const RUST_UNWIND_STEP_SHIFT_LEFT: rust_unwind_operation = 11;
pub const RUST_UNWIND_STEP_SHIFT_RIGHT: rust_unwind_operation = 12;
pub const RUST_UNWIND_STEP_SHIFT_RIGHT_SIGNED: rust_unwind_operation = 13;
pub const RUST_UNWIND_STEP_BELOW: rust_unwind_operation = 14;
pub const RUST_UNWIND_STEP_LOAD_USER: rust_unwind_operation = 15;
pub const RUST_UNWIND_STEP_LOAD_KERNEL: rust_unwind_operation = 16;
pub const RUST_UNWIND_STEP_NUMBER: rust_unwind_operation = 17;
pub const RUST_UNWIND_STEP_USER_STRING: rust_unwind_operation = 18;
pub const RUST_UNWIND_STEP_KERNEL_STRING: rust_unwind_operation = 19;
pub const RUST_UNWIND_STEP_REQUIRE: rust_unwind_operation = 20;
pub const RUST_UNWIND_STEP_GET: rust_unwind_operation = 21;
pub const RUST_UNWIND_STEP_SET: rust_unwind_operation = 22;
pub const RUST_UNWIND_STEP_FIELD: rust_unwind_operation = 23;
pub const RUST_UNWIND_STEP_FAULT_AS_ZERO: rust_unwind_operation = 24;
pub const RUST_UNWIND_STEP_THREAD_POINTER: rust_unwind_operation = 25;
pub const RUST_UNWIND_STEP_PROGRAM_COUNTER: rust_unwind_operation = 26;
pub const RUST_UNWIND_STEP_JUMP: rust_unwind_operation = 27;
pub const RUST_UNWIND_STEP_JUMP_IF: rust_unwind_operation = 28;
pub const RUST_UNWIND_STEP_JUMP_UNLESS: rust_unwind_operation = 29;
pub const RUST_UNWIND_STEP_RECALL: rust_unwind_operation = 30;
pub const RUST_UNWIND_STEP_REMEMBER: rust_unwind_operation = 31;
pub const RUST_UNWIND_STEP_DIGEST: rust_unwind_operation = 32;
pub const RUST_UNWIND_STEP_USER_BYTES: rust_unwind_operation = 33;
pub const RUST_UNWIND_STEP_SCOPE: rust_unwind_operation = 34;
pub const RUST_UNWIND_STEP_FIND_CODE: rust_unwind_operation = 35;
pub const RUST_UNWIND_STEP_DEFINE_CODE: rust_unwind_operation = 36;
pub const RUST_UNWIND_STEP_FRAME: rust_unwind_operation = 37;
pub const RUST_UNWIND_STEP_ANCHOR: rust_unwind_operation = 38;
pub const RUST_UNWIND_STEP_FOLLOW: rust_unwind_operation = 39;
pub const RUST_UNWIND_STEP_UNDESCRIBED: rust_unwind_operation = 40;
pub const RUST_UNWIND_STEP_LINK: rust_unwind_operation = 41;
pub const RUST_UNWIND_STEP_KEEP: rust_unwind_operation = 42;
pub const RUST_UNWIND_STEP_TAKE: rust_unwind_operation = 43;
pub const RUST_UNWIND_STEP_TIME: rust_unwind_operation = 44;
pub const RUST_UNWIND_STEP_SAMPLE: rust_unwind_operation = 45;
pub const RUST_UNWIND_STEP_AFTERWARDS: rust_unwind_operation = 46;
pub type rust_unwind_operation = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_step {
    pub operation: __u32,
    pub reserved: __u32,
    pub operand: __u64,
}
pub const RUST_UNWIND_PROBE_KERNEL: rust_unwind_probe_flag = 1;
pub const RUST_UNWIND_PROBE_RETURN: rust_unwind_probe_flag = 2;
pub const RUST_UNWIND_PROBE_TRACEPOINT: rust_unwind_probe_flag = 4;
pub const RUST_UNWIND_PROBE_NO_STACK: rust_unwind_probe_flag = 8;
pub type rust_unwind_probe_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_probe {
    pub size: __u32,
    pub flags: __u32,
    pub address: __u64,
    pub steps: __u64,
    pub step_count: __u32,
    pub id: __u32,
    pub semaphore: __u64,
    pub key_count: __u32,
    pub reserved: __u32,
}
pub const RUST_UNWIND_INTERPRETER_V8: rust_unwind_interpreter_flag = 1;
pub type rust_unwind_interpreter_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_interpreter {
    pub size: __u32,
    pub flags: __u32,
    pub object: __u32,
    pub segment_count: __u32,
    pub segments: __u64,
    pub steps: __u64,
    pub step_count: __u32,
    pub reserved: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_serve {
    pub size: __u32,
    pub flags: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_answered_frame {
    pub address: __u64,
    pub file_offset: __u64,
    pub build_id: [__u8; 20usize],
    pub build_id_size: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_answer {
    pub size: __u32,
    pub flags: __u32,
    pub cookie: __u64,
    pub frames: __u64,
    pub depth: __u32,
    pub end: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_stop {
    pub size: __u32,
    pub flags: __u32,
}
pub const RUST_UNWIND_READ_UNHURRIED: rust_unwind_read_flag = 1;
pub type rust_unwind_read_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_read {
    pub size: __u32,
    pub flags: __u32,
    pub buffer: __u64,
    pub capacity: __u32,
    pub timeout_ms: __u32,
    pub length: __u32,
    pub next_size: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_poll {
    pub size: __u32,
    pub flags: __u32,
    pub fd: __s32,
    pub timeout_ms: __u32,
    pub time: __u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_counters {
    pub size: __u32,
    pub flags: __u32,
    pub samples: __u64,
    pub samples_lost: __u64,
    pub walks: __u64,
    pub walks_complete: __u64,
    pub walks_pending: __u64,
    pub frames: __u64,
    pub cache_misses: __u64,
    pub handoffs: __u64,
    pub handoffs_lost: __u64,
    pub objects: __u64,
    pub table_bytes: __u64,
    pub wait_time_lost: __u64,
    pub periods_missed: __u64,
    pub throttles: __u64,
    pub programs_unsampled: __u64,
    pub traces_lost: __u64,
    pub samples_merged: __u64,
}
pub const RUST_UNWIND_RECORD_PADDING: rust_unwind_record_type = 0;
pub const RUST_UNWIND_RECORD_SAMPLE: rust_unwind_record_type = 1;
pub const RUST_UNWIND_RECORD_TRACE: rust_unwind_record_type = 2;
pub const RUST_UNWIND_RECORD_HANDOFF: rust_unwind_record_type = 3;
pub const RUST_UNWIND_RECORD_MAPPING: rust_unwind_record_type = 4;
pub const RUST_UNWIND_RECORD_MEMORY: rust_unwind_record_type = 5;
pub const RUST_UNWIND_RECORD_HIJACK: rust_unwind_record_type = 6;
pub const RUST_UNWIND_RECORD_HIT: rust_unwind_record_type = 7;
pub const RUST_UNWIND_RECORD_WEIGHTED: rust_unwind_record_type = 8;
pub const RUST_UNWIND_RECORD_CODE: rust_unwind_record_type = 9;
pub const RUST_UNWIND_RECORD_INTERPRETED: rust_unwind_record_type = 10;
pub const RUST_UNWIND_RECORD_WAKER: rust_unwind_record_type = 11;
pub const RUST_UNWIND_RECORD_REQUEST: rust_unwind_record_type = 12;
pub type rust_unwind_record_type = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_record {
    pub size: __u32,
    pub type_: __u16,
    pub fixed_size: __u16,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_sample {
    pub record: rust_unwind_record,
    pub cookie: __u64,
    pub time: __u64,
    pub pid: __u32,
    pub tid: __u32,
    pub cpu: __u32,
    pub kernel_depth: __u32,
    pub comm: [__u8; 16usize],
}
pub const RUST_UNWIND_WEIGHTED_NOT_REACHED: rust_unwind_weighted_flag = 1;
pub const RUST_UNWIND_WEIGHTED_WAIT: rust_unwind_weighted_flag = 2;
pub const RUST_UNWIND_WEIGHTED_IO: rust_unwind_weighted_flag = 4;
pub const RUST_UNWIND_WEIGHTED_WOKEN: rust_unwind_weighted_flag = 8;
pub type rust_unwind_weighted_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_weighted {
    pub sample: rust_unwind_sample,
    pub weight: __u64,
    pub flags: __u32,
    pub event: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_wait {
    pub weighted: rust_unwind_weighted,
    pub runnable_from: __u64,
}
pub const RUST_UNWIND_WAKER_NOT_REACHED: rust_unwind_waker_flag = 1;
pub const RUST_UNWIND_WAKER_INTERRUPT: rust_unwind_waker_flag = 2;
pub type rust_unwind_waker_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_waker {
    pub sample: rust_unwind_sample,
    pub woken_tid: __u32,
    pub flags: __u32,
}
pub const RUST_UNWIND_HIT_NOT_REACHED: rust_unwind_hit_flag = 1;
pub type rust_unwind_hit_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_hit {
    pub sample: rust_unwind_sample,
    pub probe: __u32,
    pub flags: __u32,
    pub value_count: __u32,
    pub reserved: __u32,
}
pub const RUST_UNWIND_VALUE_WHOLE: rust_unwind_value_status = 0;
pub const RUST_UNWIND_VALUE_FAULT: rust_unwind_value_status = 1;
pub const RUST_UNWIND_VALUE_CUT: rust_unwind_value_status = 2;
pub type rust_unwind_value_status = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_value {
    pub status: __u32,
    pub length: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_trace {
    pub record: rust_unwind_record,
    pub sample_count: __u64,
    pub cookie: __u64,
    pub depth: __u32,
    pub end: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_sharing_trace {
    pub trace: rust_unwind_trace,
    pub lane: __u32,
    pub shared_depth: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_code {
    pub record: rust_unwind_record,
    pub object: __u32,
    pub number: __u32,
    pub oldest: __u32,
    pub reserved: __u32,
    pub address: __u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_entry {
    pub position: __u64,
    pub code: __u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_interpreted {
    pub record: rust_unwind_record,
    pub object: __u32,
    pub end: __u32,
    pub entry_count: __u64,
    pub sp_count: __u64,
}
pub const RUST_UNWIND_HANDOFF_COMPAT: rust_unwind_handoff_flag = 1;
pub const RUST_UNWIND_HANDOFF_NO_LAST_FP: rust_unwind_handoff_flag = 2;
pub const RUST_UNWIND_HANDOFF_STACK_CUT: rust_unwind_handoff_flag = 4;
pub type rust_unwind_handoff_flag = ::core::ffi::c_uint;
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_handoff {
    pub record: rust_unwind_record,
    pub flags: __u32,
    pub known_registers: __u32,
    pub pc: __u64,
    pub registers: [__u64; 32usize],
    pub last_pc: __u64,
    pub last_sp: __u64,
    pub last_fp: __u64,
    pub initial_sp: __u64,
    pub return_address_mask: __u64,
    pub thread_pointer: __u64,
    pub vector_length: __u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_request {
    pub record: rust_unwind_record,
    pub time: __u64,
    pub pid: __u32,
    pub tid: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_mapping {
    pub record: rust_unwind_record,
    pub start: __u64,
    pub end: __u64,
    pub file_offset: __u64,
    pub section: __u64,
    pub section_size: __u64,
    pub object: __u32,
    pub reserved: __u32,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_memory {
    pub record: rust_unwind_record,
    pub address: __u64,
    pub length: __u64,
}
#[repr(C)]
#[derive(Debug, Default, Copy, Clone)]
pub struct rust_unwind_hijack {
    pub record: rust_unwind_record,
    pub sp: __u64,
    pub return_address: __u64,
    pub trampoline: __u64,
}
