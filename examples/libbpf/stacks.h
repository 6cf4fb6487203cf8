/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef STACKS_H
#define STACKS_H

#include <linux/bpf.h>

#define MAX_DEPTH 256
#define COMM_SIZE 16
/* RUST_UNWIND_END_DEPTH_LIMIT, of rust_unwind.h */
#define END_DEPTH_LIMIT 1

struct event {
	__u64 cookie; /* 0 if the stack was walked at once */
	__u32 tid;
	__u32 depth;
	__u32 end;
	__s32 error;
	union {
		__u64 addresses[MAX_DEPTH];
		struct bpf_stack_build_id build_ids[MAX_DEPTH];
	};
};

#endif
