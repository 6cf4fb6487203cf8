/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The ioctls of /dev/rust_unwind. Documentation/reference/ioctl-abi.md describes them.
 *
 * Every argument starts with its size and its flags, and only ever grows. Zero
 * it, set size to sizeof, and fill in the fields marked "in".
 */
#ifndef _UAPI_RUST_UNWIND_H
#define _UAPI_RUST_UNWIND_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define RUST_UNWIND_DEVICE "/dev/rust_unwind"
#define RUST_UNWIND_ABI_VERSION 1

/* The numbers carry no size, so they stay the same when an argument grows. */
#define RUST_UNWIND_IOCTL_TYPE 0xBD
enum rust_unwind_ioctl {
	RUST_UNWIND_QUERY = _IO(RUST_UNWIND_IOCTL_TYPE, 0),
	RUST_UNWIND_CONFIGURE = _IO(RUST_UNWIND_IOCTL_TYPE, 1),
	RUST_UNWIND_REGISTER_RANGE = _IO(RUST_UNWIND_IOCTL_TYPE, 2),
	RUST_UNWIND_UNREGISTER_RANGE = _IO(RUST_UNWIND_IOCTL_TYPE, 3),
	RUST_UNWIND_FIND_OBJECT = _IO(RUST_UNWIND_IOCTL_TYPE, 4),
	RUST_UNWIND_OPEN_OBJECT = _IO(RUST_UNWIND_IOCTL_TYPE, 5),
	RUST_UNWIND_REGISTER_SECTION = _IO(RUST_UNWIND_IOCTL_TYPE, 6),
	RUST_UNWIND_UNREGISTER_SECTION = _IO(RUST_UNWIND_IOCTL_TYPE, 7),
	RUST_UNWIND_UPLOAD_TABLE = _IO(RUST_UNWIND_IOCTL_TYPE, 8),
	RUST_UNWIND_UNWIND_SELF = _IO(RUST_UNWIND_IOCTL_TYPE, 9),
	RUST_UNWIND_UNWIND_THREAD = _IO(RUST_UNWIND_IOCTL_TYPE, 10),
	RUST_UNWIND_START = _IO(RUST_UNWIND_IOCTL_TYPE, 11),
	RUST_UNWIND_STOP = _IO(RUST_UNWIND_IOCTL_TYPE, 12),
	RUST_UNWIND_READ = _IO(RUST_UNWIND_IOCTL_TYPE, 13),
	RUST_UNWIND_COUNTERS = _IO(RUST_UNWIND_IOCTL_TYPE, 14),
	RUST_UNWIND_WATCH = _IO(RUST_UNWIND_IOCTL_TYPE, 15),
	RUST_UNWIND_ATTACH = _IO(RUST_UNWIND_IOCTL_TYPE, 16),
	RUST_UNWIND_FILTER = _IO(RUST_UNWIND_IOCTL_TYPE, 17),
	RUST_UNWIND_START_EVENT = _IO(RUST_UNWIND_IOCTL_TYPE, 18),
	RUST_UNWIND_START_WAITS = _IO(RUST_UNWIND_IOCTL_TYPE, 19),
	RUST_UNWIND_SWEEP_WAITS = _IO(RUST_UNWIND_IOCTL_TYPE, 20),
	RUST_UNWIND_RETIRE_OBJECTS = _IO(RUST_UNWIND_IOCTL_TYPE, 21),
	RUST_UNWIND_FORGET_OBJECT = _IO(RUST_UNWIND_IOCTL_TYPE, 22),
	RUST_UNWIND_POLL = _IO(RUST_UNWIND_IOCTL_TYPE, 23),
	RUST_UNWIND_DESCRIBE_INTERPRETER = _IO(RUST_UNWIND_IOCTL_TYPE, 24),
	RUST_UNWIND_DESCRIBE_RANGES = _IO(RUST_UNWIND_IOCTL_TYPE, 25),
	RUST_UNWIND_SERVE = _IO(RUST_UNWIND_IOCTL_TYPE, 26),
	RUST_UNWIND_ANSWER = _IO(RUST_UNWIND_IOCTL_TYPE, 27),
};

enum rust_unwind_feature {
	RUST_UNWIND_FEATURE_IN_PLACE = 1 << 0,
	RUST_UNWIND_FEATURE_TABLES = 1 << 1,
	RUST_UNWIND_FEATURE_SAMPLING = 1 << 2,
	RUST_UNWIND_FEATURE_HANDOFF = 1 << 3,
	RUST_UNWIND_FEATURE_UNWIND_THREAD = 1 << 4,
	RUST_UNWIND_FEATURE_USER_PROBES = 1 << 5,
	RUST_UNWIND_FEATURE_KERNEL_PROBES = 1 << 6,
	RUST_UNWIND_FEATURE_USER_READS = 1 << 7, /* by the steps of a kernel probe */
	RUST_UNWIND_FEATURE_EVENTS = 1 << 8, /* START_EVENT and FILTER */
	RUST_UNWIND_FEATURE_WAITS = 1 << 9,
	RUST_UNWIND_FEATURE_CGROUP_FILTER = 1 << 10,
	RUST_UNWIND_FEATURE_RETIRE_OBJECTS = 1 << 11, /* also FORGET_OBJECT and OBJECT_KEEP */
	RUST_UNWIND_FEATURE_POLL = 1 << 12,
	RUST_UNWIND_FEATURE_EVENT_IDS = 1 << 13,
	RUST_UNWIND_FEATURE_MERGED_SAMPLES = 1 << 14, /* slow walks lower the rate */
	RUST_UNWIND_FEATURE_INTERPRETERS = 1 << 15,
	RUST_UNWIND_FEATURE_SHARED_FRAMES = 1 << 16,
	RUST_UNWIND_FEATURE_DESCRIBE_RANGES = 1 << 17,
	RUST_UNWIND_FEATURE_TRACEPOINTS = 1 << 18,
	RUST_UNWIND_FEATURE_PROBE_STORE = 1 << 19, /* KEEP to AFTERWARDS, NO_STACK and semaphores */
	RUST_UNWIND_FEATURE_RAW_EVENTS = 1 << 20, /* also several events at once */
	RUST_UNWIND_FEATURE_WAIT_REASONS = 1 << 21, /* also WAITS_WAKERS */
	RUST_UNWIND_FEATURE_SERVE = 1 << 22, /* also ANSWER */
	RUST_UNWIND_FEATURE_CGROUP_PATHS = 1 << 23,
	RUST_UNWIND_FEATURE_UNHURRIED_READS = 1 << 24,
};

/* QUERY */
struct rust_unwind_info {
	__u32 size;
	__u32 flags;
	__u32 abi_version; /* out */
	__u32 sframe_abi; /* out: the ABI identifier that sections must have */
	__u64 features; /* out: enum rust_unwind_feature */
	__u32 max_depth; /* out: frames */
	__u32 max_frequency; /* out: Hz */
	__u32 max_ring_size; /* out: bytes */
	__u32 max_section_size; /* out: bytes, also of a table */
};

enum rust_unwind_config_flag {
	RUST_UNWIND_CONFIG_NO_HANDOFF = 1 << 0,
	RUST_UNWIND_CONFIG_SHARE_FRAMES = 1 << 2, /* see struct rust_unwind_sharing_trace */
	RUST_UNWIND_CONFIG_CGROUP_PATHS = 1 << 3, /* see struct rust_unwind_sample */
};

/* CONFIGURE. A field that is 0 keeps its value. Every value is written back. */
struct rust_unwind_config {
	__u32 size;
	__u32 flags; /* in: enum rust_unwind_config_flag */
	__u32 depth; /* the most user frames in a trace */
	__u32 ring_size; /* bytes */
	__u32 stack_copy_size; /* the most bytes of one stack in a hand-off */
	__u32 reserved;
};

/* REGISTER_RANGE, and UNREGISTER_RANGE, which looks only at text. */
struct rust_unwind_range {
	__u32 size;
	__u32 flags;
	__u64 text; /* in: where the code starts, in the caller's memory */
	__u64 text_size; /* in */
	__u64 section; /* in: where its SFrame section is, and stays */
	__u64 section_size; /* in */
};

/* Generated code, whose rules hold while the process has the expected bytes at code. */
struct rust_unwind_described_range {
	__u64 text;
	__u64 text_size;
	__u64 code;
	__u32 code_size; /* 0 if the rules always hold */
	__u32 method; /* that of the callers which it finds: METHOD_TABLE, FRAME_POINTER or INFERRED */
};

/* DESCRIBE_RANGES: replaces all that this session was told of one process's generated code. */
struct rust_unwind_description {
	__u32 size;
	__u32 flags;
	__u32 tid; /* in: any thread of the process; 0 is the caller */
	__u32 range_count; /* in */
	__u64 ranges; /* in: an array of struct rust_unwind_described_range, in order */
	__u64 code; /* in: the expected bytes of each range, one after the other */
	__u64 data; /* in: an SFrame table at address 0, needed during the call only */
	__u64 data_size; /* in */
};

/* FIND_OBJECT */
struct rust_unwind_location {
	__u32 size;
	__u32 flags;
	__u64 address; /* in: in a mapping of the caller's */
	__u64 file_offset; /* out */
	__u32 object; /* out */
	__u32 reserved;
};

/* No object has a higher number. A session never gives one out twice. */
#define RUST_UNWIND_MAX_OBJECT 0x7fffffff

enum rust_unwind_object_flag {
	/* The session keeps its way to the file, which RETIRE_OBJECTS needs. */
	RUST_UNWIND_OBJECT_KEEP = 1 << 0,
};

/* OPEN_OBJECT. Each size is the buffer's going in, and the content's coming out. */
struct rust_unwind_object {
	__u32 size;
	__u32 flags; /* in: enum rust_unwind_object_flag */
	__u32 object; /* in */
	__s32 fd; /* out: read-only; -1 for the vDSO; or another negative errno */
	__u64 name; /* in: a buffer for the path, which is not terminated */
	__u64 image; /* in: a buffer for the bytes of the vDSO */
	__u32 name_size;
	__u32 image_size;
};

/* RETIRE_OBJECTS: lists the objects that nobody maps any more, each once, and frees their tables. */
struct rust_unwind_retire {
	__u32 size;
	__u32 flags;
	__u64 objects; /* in: an array of __u32 */
	__u32 capacity; /* in: its length */
	__u32 idle_ms; /* in: an object that was seen mapped within this time stays */
	__u32 count; /* out: how many were written; if that is capacity, there may be more */
	__u32 reserved;
};

/* FORGET_OBJECT */
struct rust_unwind_forget {
	__u32 size;
	__u32 flags;
	__u32 object; /* in: one that is retired */
	__u32 reserved;
};

/* An executable part of a file. */
struct rust_unwind_segment {
	__u64 file_offset;
	__u64 size;
	__s64 section_offset; /* its virtual address minus the section's */
};

/* REGISTER_SECTION, UPLOAD_TABLE, and UNREGISTER_SECTION, which looks only at object. */
struct rust_unwind_section {
	__u32 size;
	__u32 flags;
	__u32 object; /* in */
	__u32 segment_count; /* in */
	__u64 segments; /* in: an array of struct rust_unwind_segment */
	__u64 data; /* in: the section's bytes, needed during the call only */
	__u64 data_size; /* in */
	__u64 file_offset; /* in, for REGISTER_SECTION: where the section is in the file */
};

/* How a frame was found. */
enum rust_unwind_method {
	RUST_UNWIND_METHOD_REGISTERS = 0,
	RUST_UNWIND_METHOD_IN_PLACE = 1,
	RUST_UNWIND_METHOD_TABLE = 2,
	RUST_UNWIND_METHOD_SIGNAL = 3,
	RUST_UNWIND_METHOD_FRAME_POINTER = 4,
	RUST_UNWIND_METHOD_INFERRED = 65, /* only by a described range */
};

/* Why a trace ends. Only OUTERMOST is a complete stack. */
enum rust_unwind_end {
	RUST_UNWIND_END_OUTERMOST = 0,
	RUST_UNWIND_END_DEPTH_LIMIT = 1,
	RUST_UNWIND_END_NO_UNWIND_DATA = 2,
	RUST_UNWIND_END_BAD_TABLE = 3,
	RUST_UNWIND_END_UNREADABLE_MEMORY = 4,
	RUST_UNWIND_END_WRONG_DIRECTION = 5,
	RUST_UNWIND_END_MISALIGNED_STACK = 6,
	RUST_UNWIND_END_BAD_RETURN_ADDRESS = 7,
	RUST_UNWIND_END_UNKNOWN_REGISTER = 8,
	RUST_UNWIND_END_NO_USER_STACK = 9, /* the thread was in exec or exit */
	RUST_UNWIND_END_NO_ROOM = 10, /* the ring was full, or memory short */
	RUST_UNWIND_END_NOT_REACHED = 11, /* the thread could not be caught at rest */
	RUST_UNWIND_END_WORK_LIMIT = 12, /* too many reads of unwind data, or tries at a mapping */
	RUST_UNWIND_END_OBJECT_LIMIT = 13, /* the session has too many objects to number the last frame's */
	RUST_UNWIND_END_INCONSISTENT = 14, /* an interpreter's frames failed a STEP_REQUIRE */
	/* These two occur only in the stacks that kernel code gets. */
	RUST_UNWIND_END_NO_AGENT = 15, /* no session serves, or it ended before its answer */
	RUST_UNWIND_END_STACK_COPY_TOO_SHORT = 64,
};

enum rust_unwind_frame_flag {
	/* offset is the next instruction to run, not a return address. */
	RUST_UNWIND_FRAME_INTERRUPTED = 1 << 0,
};

struct rust_unwind_frame {
	__u64 offset; /* in the object's file; a virtual address if object is 0 */
	__u32 object;
	__u8 method; /* enum rust_unwind_method */
	__u8 flags; /* enum rust_unwind_frame_flag */
	__u16 reserved;
};

/* UNWIND_SELF */
struct rust_unwind_self {
	__u32 size;
	__u32 flags;
	__u64 frames; /* in: an array of struct rust_unwind_frame */
	__u32 capacity; /* in: its length */
	__u32 depth; /* out: how many were written, innermost first */
	__u32 end; /* out: enum rust_unwind_end */
	__u32 reserved;
};

/* UNWIND_THREAD. The answer is a sample and a trace in the ring. */
struct rust_unwind_thread {
	__u32 size;
	__u32 flags;
	__u32 tid; /* in */
	__u32 reserved;
	__u64 cookie; /* out: of both records */
};

enum rust_unwind_start_flag {
	RUST_UNWIND_START_ALL_CPUS = 1 << 0, /* everything that runs; tid must be 0 */
	RUST_UNWIND_START_INHERIT = 1 << 1, /* also threads and children made from now on */
	RUST_UNWIND_START_ON_EXEC = 1 << 2, /* begin at the thread's next exec */
};

/* START */
struct rust_unwind_start {
	__u32 size;
	__u32 flags; /* in: enum rust_unwind_start_flag */
	__u32 tid; /* in: 0 is the caller */
	__u32 frequency; /* in: samples per second of CPU time */
};

enum rust_unwind_filter_flag {
	RUST_UNWIND_FILTER_CGROUP = 1 << 0,
};

/* FILTER: where samples, waits and hits count. */
struct rust_unwind_filter {
	__u32 size;
	__u32 flags; /* in: enum rust_unwind_filter_flag */
	__u64 cpus; /* in: an array of CPU numbers, of type __u32 */
	__u32 cpu_count; /* in: 0 is every CPU */
	__s32 cgroup; /* in, with CGROUP: a descriptor of its folder, in a version 2 hierarchy */
};

/* These are perf's types. One from 6 on names a PMU in /sys/bus/event_source, and is like RAW. */
enum rust_unwind_event_type {
	RUST_UNWIND_EVENT_HARDWARE = 0,
	RUST_UNWIND_EVENT_SOFTWARE = 1,
	RUST_UNWIND_EVENT_CACHE = 3,
	RUST_UNWIND_EVENT_RAW = 4,
};

enum rust_unwind_event_flag {
	RUST_UNWIND_EVENT_EXCLUDE_USER = 1 << 16,
	RUST_UNWIND_EVENT_EXCLUDE_KERNEL = 1 << 17,
};

/* START_EVENT. One of frequency and period is 0. */
struct rust_unwind_event {
	__u32 size;
	__u32 flags; /* in: enum rust_unwind_start_flag and enum rust_unwind_event_flag */
	__u32 tid; /* in: 0 is the caller */
	__u32 frequency; /* in: the samples per second of CPU time to aim for */
	__u32 type; /* in: enum rust_unwind_event_type */
	__u32 config; /* in: as in struct perf_event_attr */
	__u64 period; /* in: events per sample; nanoseconds for a clock */
	/* The rest is optional, and an older module takes only zeros. */
	__u32 id; /* in: what its samples will carry */
	__u32 reserved;
	__u64 raw_config[4]; /* in, for RAW, whose config is 0: perf's config to config3 */
};

enum rust_unwind_sweep_flag {
	RUST_UNWIND_SWEEP_LAST = 1 << 0, /* all sampling ends at the first such call */
};

/* SWEEP_WAITS: samples the waits that have not ended. */
struct rust_unwind_sweep {
	__u32 size;
	__u32 flags; /* in: enum rust_unwind_sweep_flag */
	__u32 remaining; /* out: until this is 0, READ and call again */
	__u32 reserved;
};

enum rust_unwind_waits_flag {
	RUST_UNWIND_WAITS_WAKERS = 1 << 16, /* also sample whoever ends a sleep */
};

/* WATCH: whose hits count. START_WAITS: whose time off the CPU does. */
struct rust_unwind_watch {
	__u32 size;
	__u32 flags; /* in: enum rust_unwind_start_flag; for waits also enum rust_unwind_waits_flag */
	__u32 tid; /* in: 0 is the caller */
	__u32 reserved;
};

/* Steps work on a stack of words. What is computed from a failed read is a fault. */
enum rust_unwind_operation {
	RUST_UNWIND_STEP_CONSTANT = 1, /* push the operand */
	RUST_UNWIND_STEP_REGISTER = 2, /* push the general register with this DWARF number */
	RUST_UNWIND_STEP_ADDRESS = 3, /* push the probed instruction's address, or the load bias */
	RUST_UNWIND_STEP_FLAGS = 4, /* push the register with the condition code */
	RUST_UNWIND_STEP_ADD = 5, /* from here to BELOW: pop right, pop left, push the result */
	RUST_UNWIND_STEP_SUBTRACT = 6,
	RUST_UNWIND_STEP_MULTIPLY = 7,
	RUST_UNWIND_STEP_AND = 8,
	RUST_UNWIND_STEP_OR = 9,
	RUST_UNWIND_STEP_XOR = 10,
	RUST_UNWIND_STEP_SHIFT_LEFT = 11,
	RUST_UNWIND_STEP_SHIFT_RIGHT = 12,
	RUST_UNWIND_STEP_SHIFT_RIGHT_SIGNED = 13,
	RUST_UNWIND_STEP_BELOW = 14, /* 1 if left < right, unsigned, or else 0 */
	RUST_UNWIND_STEP_LOAD_USER = 15, /* replace an address by the 1 to 8 bytes there */
	RUST_UNWIND_STEP_LOAD_KERNEL = 16,
	RUST_UNWIND_STEP_NUMBER = 17, /* pop the next value */
	RUST_UNWIND_STEP_USER_STRING = 18, /* pop the address of the next value; operand: its most bytes */
	RUST_UNWIND_STEP_KERNEL_STRING = 19,
	RUST_UNWIND_STEP_REQUIRE = 20, /* pop; 0 or a fault means no hit */

	/*
	 * From here to LINK they are for DESCRIBE_INTERPRETER, which has 32 variables that begin as 0.
	 * A probe has 4, and may use GET, SET and FAULT_AS_ZERO.
	 */
	RUST_UNWIND_STEP_GET = 21, /* push the variable with this number */
	RUST_UNWIND_STEP_SET = 22, /* pop into it */
	RUST_UNWIND_STEP_FIELD = 23, /* push the number that RUST_UNWIND_FIELD names */
	RUST_UNWIND_STEP_FAULT_AS_ZERO = 24, /* replace a fault by 0 */
	RUST_UNWIND_STEP_THREAD_POINTER = 25, /* push it */
	RUST_UNWIND_STEP_PROGRAM_COUNTER = 26, /* push it */
	RUST_UNWIND_STEP_JUMP = 27, /* go on at the step with this index */
	RUST_UNWIND_STEP_JUMP_IF = 28, /* pop, and jump unless that is 0 */
	RUST_UNWIND_STEP_JUMP_UNLESS = 29, /* pop, and jump if that is 0 */
	RUST_UNWIND_STEP_RECALL = 30, /* replace a key by what the thread remembered, or by any word */
	RUST_UNWIND_STEP_REMEMBER = 31, /* pop a word, pop its key */
	RUST_UNWIND_STEP_DIGEST = 32, /* pop a length, an address and a seed; push their digest */
	RUST_UNWIND_STEP_USER_BYTES = 33, /* pop the length and address of the next value; operand: its most bytes */
	RUST_UNWIND_STEP_SCOPE = 34, /* pop a word that is part of every later stamp */
	RUST_UNWIND_STEP_FIND_CODE = 35, /* pop a stamp, pop an address; push the code's number, or 0 */
	RUST_UNWIND_STEP_DEFINE_CODE = 36, /* the same, but send the values so far and push a new number */
	RUST_UNWIND_STEP_FRAME = 37, /* pop a position, pop the number of its code */
	RUST_UNWIND_STEP_ANCHOR = 38, /* pop an address on the native stack, or 0 */
	RUST_UNWIND_STEP_FOLLOW = 39, /* add the frames of a RUST_UNWIND_CHAIN while their code has a number */
	RUST_UNWIND_STEP_UNDESCRIBED = 40, /* push the PC, SP or FP (operand 0 to 2) of the first frame without a rule */
	RUST_UNWIND_STEP_LINK = 41, /* pop the address of a frame record, pop the lowest SP that it serves */

	/* The rest are for probes. Each process has its own keys and strata, and so has the kernel. */
	RUST_UNWIND_STEP_KEEP = 42, /* pop a word, pop its key; without room, the hit is lost */
	RUST_UNWIND_STEP_TAKE = 43, /* replace a key by its word, or by 0, and forget the key */
	RUST_UNWIND_STEP_TIME = 44, /* push the time, by the clock of samples */
	RUST_UNWIND_STEP_SAMPLE = 45, /* pop an amount, pop a stratum; push a weight, which is mostly 0; operand: the period */
	RUST_UNWIND_STEP_AFTERWARDS = 46, /* the later steps run once the hit has been recorded */
};

/* The size bytes that are offset bytes from the address in a variable. */
#define RUST_UNWIND_FIELD(variable, size, offset) \
	((__u64)(variable) | (__u64)(size) << 8 | (__u64)(__u32)(offset) << 32)

/*
 * The variable points to a frame. That has words for its caller, its code and its position at these
 * offsets, and the code has one for its stamp. Each is below 4096. tag_mask is cleared from the code.
 */
#define RUST_UNWIND_CHAIN(variable, tag_mask, caller, code, position, stamp) \
	((__u64)(variable) | (__u64)(tag_mask) << 8 | (__u64)(caller) << 16 | (__u64)(code) << 28 | \
	 (__u64)(position) << 40 | (__u64)(stamp) << 52)

struct rust_unwind_step {
	__u32 operation; /* enum rust_unwind_operation */
	__u32 reserved;
	__u64 operand;
};

enum rust_unwind_probe_flag {
	RUST_UNWIND_PROBE_KERNEL = 1 << 0,
	RUST_UNWIND_PROBE_RETURN = 1 << 1, /* with KERNEL: the returns of the function at address */
	RUST_UNWIND_PROBE_TRACEPOINT = 1 << 2, /* with KERNEL: address is its id in tracefs */
	RUST_UNWIND_PROBE_NO_STACK = 1 << 3, /* its hits have neither stack */
};

/* ATTACH */
struct rust_unwind_probe {
	__u32 size;
	__u32 flags; /* in: enum rust_unwind_probe_flag */
	__u64 address; /* in: in the kernel, or in the caller's private, read-only map of a file */
	__u64 steps; /* in: an array of struct rust_unwind_step */
	__u32 step_count; /* in */
	__u32 id; /* in: what its hits will carry */
	/* The rest is optional, and an older module takes only zeros. */
	__u64 semaphore; /* in: a USDT probe's, in the same map as address */
	__u32 key_count; /* in, of the first probe with KEEP, TAKE or SAMPLE: the session's room for keys */
	__u32 reserved;
};

enum rust_unwind_interpreter_flag {
	/* On x86-64, generated code is V8's in each process that maps the object. */
	RUST_UNWIND_INTERPRETER_V8 = 1 << 0,
};

/* DESCRIBE_INTERPRETER: how to find the frames of the interpreter in an object. */
struct rust_unwind_interpreter {
	__u32 size;
	__u32 flags; /* in: enum rust_unwind_interpreter_flag */
	__u32 object; /* in */
	__u32 segment_count; /* in */
	__u64 segments; /* in: an array of struct rust_unwind_segment, for a section at address 0 */
	__u64 steps; /* in: an array of struct rust_unwind_step */
	__u32 step_count; /* in */
	__u32 reserved;
};

/* SERVE: other kernel code gets its stacks by this session's tables, and by its answers. */
struct rust_unwind_serve {
	__u32 size;
	__u32 flags;
};

struct rust_unwind_answered_frame {
	__u64 address;
	__u64 file_offset; /* it counts only with a build ID */
	__u8 build_id[20]; /* padded with zeros */
	__u32 build_id_size; /* 0 if there is none */
};

/* ANSWER: the whole stack of a hand-off that has a struct rust_unwind_request. */
struct rust_unwind_answer {
	__u32 size;
	__u32 flags;
	__u64 cookie; /* in: the trace's */
	__u64 frames; /* in: an array of struct rust_unwind_answered_frame, innermost first */
	__u32 depth; /* in: its length */
	__u32 end; /* in: enum rust_unwind_end */
};

/* STOP */
struct rust_unwind_stop {
	__u32 size;
	__u32 flags;
};

enum rust_unwind_read_flag {
	/* The ring holds all that can come within timeout_ms, so the wait need not look at it. */
	RUST_UNWIND_READ_UNHURRIED = 1 << 0,
};

/* READ */
struct rust_unwind_read {
	__u32 size;
	__u32 flags; /* in: enum rust_unwind_read_flag */
	__u64 buffer; /* in: filled with whole records */
	__u32 capacity; /* in: bytes */
	__u32 timeout_ms; /* in: how long to wait for a batch to gather */
	__u32 length; /* out: bytes written */
	__u32 next_size; /* out: the size of a record that did not fit, or 0 */
};

/* POLL: waits until a descriptor can be read, and says when that was by the clock of samples. */
struct rust_unwind_poll {
	__u32 size;
	__u32 flags;
	__s32 fd; /* in */
	__u32 timeout_ms; /* in */
	__u64 time; /* out: of the event that ended the wait, or 0 if there was no wait or no event */
};

/* COUNTERS */
struct rust_unwind_counters {
	__u32 size;
	__u32 flags;
	__u64 samples; /* taken, lost ones included */
	__u64 samples_lost; /* taken but never put in the ring */
	__u64 walks;
	__u64 walks_complete;
	__u64 walks_pending; /* samples or requests whose trace is still to come */
	__u64 frames;
	__u64 cache_misses; /* frames whose rule had to be looked up */
	__u64 handoffs;
	__u64 handoffs_lost; /* traces that went without their hand-off */
	__u64 objects; /* they are numbered from 1 to this */
	__u64 table_bytes; /* tables and their rule caches */
	/* An older module leaves the rest as it is. */
	__u64 wait_time_lost; /* the nanoseconds that lost samples of waits stood for */
	__u64 periods_missed; /* a clock's, while interrupts were off or a hypervisor had the CPU */
	__u64 throttles; /* times that the kernel paused an event until its next tick */
	__u64 programs_unsampled; /* setuid, setgid or unreadable ones, at whose exec a thread was let go */
	__u64 traces_lost; /* the ring had no room even for one without frames */
	__u64 samples_merged; /* left out as walks took too long; each added its weight to the next */
};

enum rust_unwind_record_type {
	RUST_UNWIND_RECORD_PADDING = 0,
	RUST_UNWIND_RECORD_SAMPLE = 1,
	RUST_UNWIND_RECORD_TRACE = 2,
	/* These four occur only inside a trace, after its frames. */
	RUST_UNWIND_RECORD_HANDOFF = 3,
	RUST_UNWIND_RECORD_MAPPING = 4,
	RUST_UNWIND_RECORD_MEMORY = 5,
	RUST_UNWIND_RECORD_HIJACK = 6,

	RUST_UNWIND_RECORD_HIT = 7,
	RUST_UNWIND_RECORD_WEIGHTED = 8,

	/* These two occur only after DESCRIBE_INTERPRETER. */
	RUST_UNWIND_RECORD_CODE = 9,
	RUST_UNWIND_RECORD_INTERPRETED = 10, /* inside a trace, before any hand-off */

	RUST_UNWIND_RECORD_WAKER = 11, /* only with WAITS_WAKERS */
	RUST_UNWIND_RECORD_REQUEST = 12, /* only after SERVE, inside a hand-off */
};

/* The start of every record. Skip the types that you do not know. */
struct rust_unwind_record {
	__u32 size; /* of the whole record, a multiple of 8 */
	__u16 type; /* enum rust_unwind_record_type */
	__u16 fixed_size; /* of its structure: what follows that starts here */
};

/*
 * Followed by kernel_depth addresses of type __u64, innermost first. If it stands for several
 * periods, its fixed_size is that of struct rust_unwind_weighted, whose weight has their length.
 * With CONFIG_CGROUP_PATHS, a SAMPLE or WEIGHTED record ends with its thread's cgroup, padded with zeros.
 */
struct rust_unwind_sample {
	struct rust_unwind_record record;
	__u64 cookie; /* names its trace; 0 if the thread has no user stack */
	__u64 time; /* CLOCK_MONOTONIC, in nanoseconds */
	__u32 pid;
	__u32 tid;
	__u32 cpu;
	__u32 kernel_depth;
	__u8 comm[16];
};

enum rust_unwind_weighted_flag {
	/* The cookie is 0, though the thread has a user stack. */
	RUST_UNWIND_WEIGHTED_NOT_REACHED = 1 << 0,
	/* The thread was off the CPU, from the sample's time on. */
	RUST_UNWIND_WEIGHTED_WAIT = 1 << 1,
	/* The kernel counts its sleep as a wait for I/O. */
	RUST_UNWIND_WEIGHTED_IO = 1 << 2,
	/* Its sleep ended within this wait, so a WAKER belongs to it if those were asked for. */
	RUST_UNWIND_WEIGHTED_WOKEN = 1 << 3,
};

/* A sample of an event or a wait. Followed by its kernel addresses. */
struct rust_unwind_weighted {
	struct rust_unwind_sample sample;
	__u64 weight; /* the events that it stands for; nanoseconds for a clock or a wait */
	__u32 flags; /* enum rust_unwind_weighted_flag */
	__u32 event; /* its id; 0 for a wait, and for the clock of START */
};

/* With FEATURE_WAIT_REASONS, a wait has this longer structure. */
struct rust_unwind_wait {
	struct rust_unwind_weighted weighted;
	__u64 runnable_from; /* it slept from the sample's time until this one */
};

enum rust_unwind_waker_flag {
	/* The cookie is 0, though the thread has a user stack. */
	RUST_UNWIND_WAKER_NOT_REACHED = 1 << 0,
	/* An interrupt or a softirq did it, on top of the sample's thread. The cookie is 0. */
	RUST_UNWIND_WAKER_INTERRUPT = 1 << 1,
};

/* A sample of whoever ends a sleep. Its time is the wait's runnable_from. Followed by its kernel addresses. */
struct rust_unwind_waker {
	struct rust_unwind_sample sample;
	__u32 woken_tid;
	__u32 flags; /* enum rust_unwind_waker_flag */
};

enum rust_unwind_hit_flag {
	/* The cookie is 0, though the thread has a user stack. */
	RUST_UNWIND_HIT_NOT_REACHED = 1 << 0,
};

/* A sample that a probe took. Followed by its kernel addresses, then by its values. */
struct rust_unwind_hit {
	struct rust_unwind_sample sample;
	__u32 probe; /* its id */
	__u32 flags; /* enum rust_unwind_hit_flag */
	__u32 value_count;
	__u32 reserved;
};

enum rust_unwind_value_status {
	RUST_UNWIND_VALUE_WHOLE = 0,
	RUST_UNWIND_VALUE_FAULT = 1,
	RUST_UNWIND_VALUE_CUT = 2, /* the start of a longer string */
};

/* Followed by a __u64, or a string without its terminator, padded to a multiple of 8. */
struct rust_unwind_value {
	__u32 status; /* enum rust_unwind_value_status */
	__u32 length; /* bytes */
};

/* Followed by depth frames, innermost first, then by the records of interpreters and of a hand-off. */
struct rust_unwind_trace {
	struct rust_unwind_record record;
	__u64 sample_count; /* how many samples have this cookie, before or after */
	__u64 cookie;
	__u32 depth;
	__u32 end; /* enum rust_unwind_end */
};

/*
 * With RUST_UNWIND_CONFIG_SHARE_FRAMES, a trace may have this longer structure. Its depth frames
 * go on with the outermost shared_depth frames of the last such trace of the same lane.
 */
struct rust_unwind_sharing_trace {
	struct rust_unwind_trace trace;
	__u32 lane;
	__u32 shared_depth;
};

/* The definition of an interpreter's code. It precedes the traces that use it. Followed by its values. */
struct rust_unwind_code {
	struct rust_unwind_record record;
	__u32 object;
	__u32 number; /* an object's numbers grow, with gaps, and wrap around */
	__u32 oldest; /* new walks use none of its numbers before this one */
	__u32 reserved;
	__u64 address;
};

/* A frame of an interpreter, an anchor or a link. */
struct rust_unwind_entry {
	__u64 position; /* or the address of the anchor, or of the link's record */
	__u64 code; /* its number; 0 for an anchor; for a link, bit 63 and its reach in bytes */
};

/* Followed by entry_count entries, innermost first, then by sp_count words of type __u64. */
struct rust_unwind_interpreted {
	struct rust_unwind_record record;
	__u32 object;
	__u32 end; /* enum rust_unwind_end */
	__u64 entry_count;
	__u64 sp_count; /* the stack pointers of the trace's frames; may be 0 if none of those is in object */
};

enum rust_unwind_handoff_flag {
	RUST_UNWIND_HANDOFF_COMPAT = 1 << 0, /* the thread runs 32-bit code */
	RUST_UNWIND_HANDOFF_NO_LAST_FP = 1 << 1, /* last_fp is not known */
	RUST_UNWIND_HANDOFF_STACK_CUT = 1 << 2, /* the stack is larger than its copy */
};

/* The state of a thread whose walk the module could not finish. */
struct rust_unwind_handoff {
	struct rust_unwind_record record;
	__u32 flags; /* enum rust_unwind_handoff_flag */
	__u32 known_registers; /* bit N is set if registers[N] is valid */
	__u64 pc;
	__u64 registers[32]; /* by the 64-bit architecture's DWARF numbers */
	__u64 last_pc; /* these three are of the trace's last frame */
	__u64 last_sp;
	__u64 last_fp;
	__u64 initial_sp; /* the stack pointer that the program started with */
	__u64 return_address_mask; /* the bits of one that are no tag or signature */
	__u64 thread_pointer;
	__u64 vector_length; /* on arm64: the bytes of an SVE or streaming vector; otherwise 0 */
};

/* Kernel code has asked for this stack, and waits for an ANSWER. Its trace has no sample. */
struct rust_unwind_request {
	struct rust_unwind_record record;
	__u64 time; /* as in struct rust_unwind_sample */
	__u32 pid;
	__u32 tid;
};

/* Executable memory. */
struct rust_unwind_mapping {
	struct rust_unwind_record record;
	__u64 start;
	__u64 end;
	__u64 file_offset; /* of start; equal to it if object is 0 */
	__u64 section; /* where the section of a registered range is, or 0 */
	__u64 section_size;
	__u32 object;
	__u32 reserved;
};

/* Followed by a copy of length bytes: stack, generated code, a range's section or Go's state. */
struct rust_unwind_memory {
	struct rust_unwind_record record;
	__u64 address;
	__u64 length;
};

/* A return address that a uretprobe has replaced. They come innermost first. */
struct rust_unwind_hijack {
	struct rust_unwind_record record;
	__u64 sp; /* of the caller */
	__u64 return_address;
	__u64 trampoline; /* what stands in its place */
};

#endif /* _UAPI_RUST_UNWIND_H */
