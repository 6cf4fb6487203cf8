// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/bpf.h>
#include <linux/btf.h>
#include <linux/btf_ids.h>
#include <linux/module.h>

#include "../glue.h"
#include "../include/rust_unwind_stack.h"

#if defined(CONFIG_DEBUG_INFO_BTF_MODULES) && defined(CONFIG_BPF_EVENTS)

/* All programs are one subscriber, which exists while something is attached to the tracepoint. */
static struct rust_unwind_work ru_bpf_work;

static int ru_bpf_listen(void);
static void ru_bpf_stop_listening(void);

#define CREATE_TRACE_POINTS
#include "bpf_event.h"

static void ru_bpf_deliver(struct rust_unwind_work *work, const struct rust_unwind_stack *stack)
{
	/* The kernel would skip a program whose last run was preempted on this CPU. */
	guard(preempt)();
	trace_rust_unwind_stack(stack);
}

static int ru_bpf_listen(void)
{
	int error;

	/* tracefs has the event before the module's init, and holds no reference while it is on. */
	if (READ_ONCE(THIS_MODULE->state) != MODULE_STATE_LIVE || !try_module_get(THIS_MODULE))
		return -ENODEV;
	error = rust_unwind_deferred_init(&ru_bpf_work, ru_bpf_deliver);
	if (error)
		module_put(THIS_MODULE);
	return error;
}

static void ru_bpf_stop_listening(void)
{
	rust_unwind_deferred_cancel(&ru_bpf_work);
	module_put(THIS_MODULE);
}

__bpf_kfunc_start_defs();

__bpf_kfunc s64 bpf_rust_unwind_request(void)
{
	u64 cookie;
	int status = rust_unwind_deferred_request(&ru_bpf_work, &cookie);

	return status < 0 ? status : (s64)cookie;
}

__bpf_kfunc int bpf_rust_unwind_walk(void *frames, u32 frames__sz, u64 flags,
				     struct rust_unwind_outcome *outcome)
{
	bool has_build_ids = flags & BPF_F_USER_BUILD_ID;
	u32 frame_size = has_build_ids ? sizeof(struct bpf_stack_build_id) : sizeof(u64);
	struct ru_stack stack = {};
	int error = -EINVAL;

	/* The verifier of an older kernel lets these be NULL. */
	if (!frames || !outcome)
		return error;
	memset(frames, 0, frames__sz);
	/* Some sleepable hooks run in reclaim or in a transaction, where a fault could deadlock. */
	if (current->flags & (PF_MEMALLOC | PF_MEMALLOC_NOFS | PF_MEMALLOC_NOIO))
		error = -EBUSY;
	else if (!(flags & ~BPF_F_USER_BUILD_ID) && frames__sz && frames__sz % frame_size == 0)
		error = ru_caller_walk(&ru_bpf_work, frames, frames__sz / frame_size, has_build_ids,
				       &stack);
	*outcome = (struct rust_unwind_outcome){ stack.cookie, stack.depth, stack.end };
	return error;
}

__bpf_kfunc_end_defs();

BTF_KFUNCS_START(ru_kfunc_ids)
BTF_ID_FLAGS(func, bpf_rust_unwind_request)
BTF_ID_FLAGS(func, bpf_rust_unwind_walk, KF_SLEEPABLE)
BTF_KFUNCS_END(ru_kfunc_ids)

static const struct btf_kfunc_id_set ru_kfuncs = { .owner = THIS_MODULE, .set = &ru_kfunc_ids };

/* Loading a program of these kinds takes CAP_PERFMON, with which it can read any memory already. */
int ru_kfuncs_register(void)
{
	return register_btf_kfunc_id_set(BPF_PROG_TYPE_TRACING, &ru_kfuncs) ?:
	       register_btf_kfunc_id_set(BPF_PROG_TYPE_KPROBE, &ru_kfuncs);
}

#else

int ru_kfuncs_register(void)
{
	return 0;
}

#endif
