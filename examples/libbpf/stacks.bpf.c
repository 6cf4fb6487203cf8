// SPDX-License-Identifier: GPL-2.0 OR MIT

#include "stacks.h"

#include <bpf/bpf_helpers.h>
#include <rust_unwind_stack.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile char comm[COMM_SIZE];
const volatile _Bool wants_addresses;
__u64 lost;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 16 << 20);
} events SEC(".maps");

static _Bool is_wanted(void)
{
	char name[COMM_SIZE];

	bpf_get_current_comm(name, sizeof(name));
	return bpf_strncmp(name, sizeof(name), (const char *)comm) == 0;
}

static struct event *new_event(void)
{
	struct event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);

	if (!event)
		__sync_fetch_and_add(&lost, 1);
	return event;
}

/* A kprobe may not sleep, so it only asks. A tool would keep its event under the cookie. */
SEC("kprobe")
int ask(void *context)
{
	if (is_wanted() && bpf_rust_unwind_request() < 0)
		__sync_fetch_and_add(&lost, 1);
	return 0;
}

/* The stacks of all programs' requests come here, so a tool would drop the cookies of others. */
SEC("raw_tp/rust_unwind_stack")
int receive(struct bpf_raw_tracepoint_args *context)
{
	struct event *event = new_event();
	struct rust_unwind_stack stack;
	__u64 depth;

	if (!event)
		return 0;
	event->error = bpf_probe_read_kernel(&stack, sizeof(stack), (void *)context->args[0]);
	depth = stack.depth;
	if (depth > MAX_DEPTH) {
		depth = MAX_DEPTH;
		stack.end = END_DEPTH_LIMIT;
	}
	event->cookie = stack.cookie;
	event->tid = stack.tid;
	event->depth = depth;
	event->end = stack.end;
	if (wants_addresses)
		bpf_probe_read_kernel(event->addresses, depth * sizeof(__u64), stack.addresses);
	else
		bpf_probe_read_kernel(event->build_ids, depth * sizeof(*stack.build_ids),
				      stack.build_ids);
	bpf_ringbuf_submit(event, 0);
	return 0;
}

/* A uprobe may sleep, so it walks at once. */
SEC("uprobe.s")
int walk(void *context)
{
	struct event *event = is_wanted() ? new_event() : NULL;
	struct rust_unwind_outcome outcome = {};

	if (!event)
		return 0;
	if (wants_addresses)
		event->error = bpf_rust_unwind_walk(event->addresses, sizeof(event->addresses), 0,
						    &outcome);
	else
		event->error = bpf_rust_unwind_walk(event->build_ids, sizeof(event->build_ids),
						    BPF_F_USER_BUILD_ID, &outcome);
	event->cookie = 0;
	event->tid = bpf_get_current_pid_tgid();
	event->depth = outcome.depth;
	event->end = outcome.end;
	/* With a cookie, the agent is finishing the stack, and receive() will get all of it. */
	if (outcome.cookie)
		bpf_ringbuf_discard(event, 0);
	else
		bpf_ringbuf_submit(event, 0);
	return 0;
}
