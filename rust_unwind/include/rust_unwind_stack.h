/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * User stacks for other modules and for BPF programs.
 * Documentation/reference/kernel-api.md describes this.
 *
 * A BPF program includes vmlinux.h or <linux/bpf.h> first, and then <bpf/bpf_helpers.h>.
 */
#ifndef RUST_UNWIND_STACK_H
#define RUST_UNWIND_STACK_H

#ifndef __bpf__
#include <linux/types.h>
#include <uapi/linux/bpf.h>
#endif

/* A stack lasts until its callback, or the tracepoint rust_unwind_stack, returns. */
struct rust_unwind_stack {
	__u64 cookie; /* what the request gave */
	const __u64 *addresses; /* innermost first */
	const struct bpf_stack_build_id *build_ids; /* the same frames, as bpf_get_stack() has them */
	__u32 depth; /* the length of both */
	__u32 end; /* enum rust_unwind_end, of rust_unwind.h; only 0 is a complete stack */
	__u32 pid; /* these two are as the initial PID namespace sees them */
	__u32 tid;
};

/* What bpf_rust_unwind_walk() says besides the frames. */
struct rust_unwind_outcome {
	__u64 cookie; /* unless it is 0, the agent's whole stack will come to the tracepoint */
	__u32 depth;
	__u32 end;
};

#ifdef __bpf__

/* Any program that traces. Returns a cookie, which is positive, or a negative errno. */
extern __s64 bpf_rust_unwind_request(void) __ksym;

/* Sleepable programs. flags is 0 or BPF_F_USER_BUILD_ID. Returns 0 or a negative errno. */
extern int bpf_rust_unwind_walk(void *frames, __u32 frames__sz, __u64 flags,
				struct rust_unwind_outcome *outcome) __ksym;

#else

struct rust_unwind_work;
struct rust_unwind_subscriber;

/* It may sleep. It runs in the thread that asked, or in the agent's. */
typedef void (*rust_unwind_callback_t)(struct rust_unwind_work *work,
				       const struct rust_unwind_stack *stack);

/* Its fields are private. It must stay in place until it has been cancelled. */
struct rust_unwind_work {
	rust_unwind_callback_t callback;
	struct rust_unwind_subscriber __rcu *subscriber;
};

/* Sleeps. Returns 0 or a negative errno. */
int rust_unwind_deferred_init(struct rust_unwind_work *work, rust_unwind_callback_t callback);

/*
 * Asks for the current thread's stack, in any context. Returns 0 if a callback will have *cookie,
 * 1 if that was so already, or a negative errno.
 */
int rust_unwind_deferred_request(struct rust_unwind_work *work, u64 *cookie);

/* Sleeps. Afterwards no callback runs, and requests fail. Never call it from a callback. */
void rust_unwind_deferred_cancel(struct rust_unwind_work *work);

#endif
#endif
