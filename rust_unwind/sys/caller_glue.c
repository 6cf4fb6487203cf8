// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/export.h>
#include <linux/hardirq.h>
#include <linux/ptrace.h>
#include <linux/rcupdate.h>

#include <asm/irq_regs.h>

#include "../glue.h"
#include "../include/rust_unwind_stack.h"

static_assert(sizeof(struct ru_build_id_frame) == sizeof(struct bpf_stack_build_id));
static_assert(offsetof(struct ru_build_id_frame, build_id) ==
	      offsetof(struct bpf_stack_build_id, build_id));
static_assert(offsetof(struct ru_build_id_frame, offset_or_address) ==
	      offsetof(struct bpf_stack_build_id, offset));
static_assert(BPF_STACK_BUILD_ID_VALID == 1 && BPF_STACK_BUILD_ID_IP == 2);

static struct ru_caller_ops ru_ops;

void ru_callers_register(const struct ru_caller_ops *ops)
{
	ru_ops = *ops;
}

int rust_unwind_deferred_init(struct rust_unwind_work *work, rust_unwind_callback_t callback)
{
	void *subscriber;
	int error;

	RCU_INIT_POINTER(work->subscriber, NULL);
	work->callback = callback;
	error = callback ? ru_ops.subscribe(work, &subscriber) : -EINVAL;
	if (!error)
		rcu_assign_pointer(work->subscriber, subscriber);
	return error;
}
EXPORT_SYMBOL_GPL(rust_unwind_deferred_init);

int rust_unwind_deferred_request(struct rust_unwind_work *work, u64 *cookie)
{
	/* On x86, a kprobe's breakpoint counts as an NMI. */
	struct pt_regs *regs = in_hardirq() && !in_nmi() ? get_irq_regs() : NULL;
	struct ru_caller_context context = {
		.are_interrupts_off = irqs_disabled() || in_nmi(),
		.has_interrupted_user_mode = regs && user_mode(regs),
	};
	void *subscriber;

	*cookie = 0;
	guard(preempt_notrace)();
	if (!rcu_is_watching())
		return -EBUSY;
	subscriber = rcu_dereference_sched(work->subscriber);
	return subscriber ? ru_ops.request(subscriber, &context, cookie) : -ENOTCONN;
}
EXPORT_SYMBOL_GPL(rust_unwind_deferred_request);

void rust_unwind_deferred_cancel(struct rust_unwind_work *work)
{
	void *subscriber = unrcu_pointer(xchg(&work->subscriber, NULL));

	if (!subscriber)
		return;
	synchronize_rcu();
	ru_ops.unsubscribe(subscriber);
}
EXPORT_SYMBOL_GPL(rust_unwind_deferred_cancel);

int ru_caller_walk(struct rust_unwind_work *work, void *frames, unsigned int capacity,
		   bool has_build_ids, struct ru_stack *stack)
{
	return ru_ops.walk(work, frames, capacity, has_build_ids, stack);
}

void *ru_caller_subscriber(struct rust_unwind_work *work)
{
	return rcu_dereference(work->subscriber);
}

void ru_caller_call(struct rust_unwind_work *work, const struct ru_stack *stack)
{
	struct rust_unwind_stack shown = {
		.cookie = stack->cookie,
		.addresses = stack->addresses,
		.build_ids = (const struct bpf_stack_build_id *)stack->build_ids,
		.depth = stack->depth,
		.end = stack->end,
		.pid = stack->pid,
		.tid = stack->tid,
	};

	work->callback(work, &shown);
}
