/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The tracepoint that BPF programs get their stacks at. Only bpf_glue.c includes this. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rust_unwind

#if !defined(RUST_UNWIND_BPF_EVENT_H) || defined(TRACE_HEADER_MULTI_READ)
#define RUST_UNWIND_BPF_EVENT_H

#include <linux/tracepoint.h>

/* An entry in tracefs must fit a page. A raw tracepoint's program gets all frames. */
#define ru_listed_depth(stack) min((stack)->depth, 256U)

TRACE_EVENT_FN(rust_unwind_stack,
	TP_PROTO(const struct rust_unwind_stack *stack),
	TP_ARGS(stack),
	TP_STRUCT__entry(
		__field(u64, cookie)
		__field(u32, tid)
		__field(u32, depth)
		__field(u32, end)
		__dynamic_array(u64, addresses, ru_listed_depth(stack))
	),
	TP_fast_assign(
		__entry->cookie = stack->cookie;
		__entry->tid = stack->tid;
		__entry->depth = stack->depth;
		__entry->end = stack->end;
		memcpy(__get_dynamic_array(addresses), stack->addresses,
		       ru_listed_depth(stack) * sizeof(u64));
	),
	TP_printk("cookie=%llu tid=%u depth=%u end=%u addresses=%s",
		  __entry->cookie, __entry->tid, __entry->depth, __entry->end,
		  __print_array(__get_dynamic_array(addresses),
				__get_dynamic_array_len(addresses) / sizeof(u64), sizeof(u64))),
	ru_bpf_listen, ru_bpf_stop_listening
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE bpf_event
#include <trace/define_trace.h>
