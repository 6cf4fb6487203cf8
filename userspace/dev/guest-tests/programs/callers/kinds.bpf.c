// SPDX-License-Identifier: GPL-2.0 OR MIT

// A program of each kind that the example lacks. Most only ask, and the example gets the stacks.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <rust_unwind_stack.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile char comm[16];

static int ask(void)
{
	char name[sizeof(comm)];

	bpf_get_current_comm(name, sizeof(name));
	if (bpf_strncmp(name, sizeof(name), (const char *)comm) == 0)
		bpf_rust_unwind_request();
	return 0;
}

SEC("perf_event")
int on_perf_event(void *context)
{
	return ask();
}

SEC("tracepoint/syscalls/sys_enter_openat")
int on_tracepoint(void *context)
{
	ask();
	// 0 would hide the hit from the probe that the test compares with.
	return 1;
}

SEC("tracepoint/syscalls/sys_enter_openat")
int hiding_hits(void *context)
{
	return 0;
}

SEC("fentry/do_sys_openat2")
int on_fentry(void *context)
{
	return ask();
}

SEC("lsm/inode_getattr")
int on_lsm(void *context)
{
	return ask();
}
