// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/completion.h>
#include <linux/hrtimer.h>
#include <linux/percpu.h>
#include <linux/ptrace.h>
#include <linux/smp.h>

#include <asm/irq_regs.h>

#include "glue.h"

bool ru_regs_in_user_mode(void *regs)
{
	return user_mode((struct pt_regs *)regs);
}

u64 ru_regs_pc(void *regs)
{
	return instruction_pointer((struct pt_regs *)regs);
}

bool ru_in_nested_interrupt(void)
{
	/* An NMI counts as one hardirq too. */
	return in_serving_softirq() || hardirq_count() > HARDIRQ_OFFSET;
}

struct ru_call {
	struct hrtimer hrtimer;
	struct completion done;
	void (*function)(void *data, void *regs);
	void *data;
};

static enum hrtimer_restart ru_call_expire(struct hrtimer *hrtimer)
{
	struct ru_call *call = container_of(hrtimer, struct ru_call, hrtimer);

	if (get_irq_regs())
		call->function(call->data, get_irq_regs());
	complete(&call->done);
	return HRTIMER_NORESTART;
}

static void ru_call_start(void *hrtimer)
{
	hrtimer_start(hrtimer, 0, HRTIMER_MODE_REL_PINNED_HARD);
}

/* It goes through a timer, as an IPI on x86 does not say which registers it has interrupted. */
void ru_call_on_cpu(unsigned int cpu, void (*function)(void *data, void *regs), void *data)
{
	struct ru_call call = { .function = function, .data = data };

	init_completion(&call.done);
	hrtimer_setup_on_stack(&call.hrtimer, ru_call_expire, CLOCK_MONOTONIC,
			       HRTIMER_MODE_REL_PINNED_HARD);
	if (!smp_call_function_single(cpu, ru_call_start, &call.hrtimer, true))
		wait_for_completion(&call.done);
	hrtimer_cancel(&call.hrtimer);
	destroy_hrtimer_on_stack(&call.hrtimer);
}

struct ru_timer {
	struct hrtimer hrtimer;
	const struct ru_timer_target *target;
	unsigned int cpu;
	/* The clock base of that CPU, once the timer has been started there. */
	struct hrtimer_clock_base *own_base;
};

#define ru_timer_of(pointer) container_of(pointer, struct ru_timer, hrtimer)

static enum hrtimer_restart ru_timer_expire(struct hrtimer *hrtimer)
{
	struct ru_timer *timer = ru_timer_of(hrtimer);
	struct pt_regs *regs = get_irq_regs();
	u64 next;

	/* A CPU that goes offline leaves its timers to another. */
	if (timer->cpu != smp_processor_id())
		return HRTIMER_NORESTART;
	next = regs ? timer->target->expire(timer->target, regs) : ktime_get_ns() + TICK_NSEC;
	if (!next)
		return HRTIMER_NORESTART;
	hrtimer_set_expires(hrtimer, min_t(u64, next, KTIME_MAX));
	return HRTIMER_RESTART;
}

void *ru_timers_create(const struct ru_timer_target *target)
{
	struct ru_timer __percpu *timers =
		alloc_percpu_gfp(struct ru_timer, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	unsigned int cpu;

	if (!timers)
		return NULL;
	for_each_possible_cpu(cpu) {
		struct ru_timer *timer = per_cpu_ptr(timers, cpu);

		hrtimer_setup(&timer->hrtimer, ru_timer_expire, CLOCK_MONOTONIC,
			      HRTIMER_MODE_ABS_PINNED_HARD);
		timer->target = target;
		timer->cpu = cpu;
	}
	return (void *)(unsigned long)timers;
}

static struct hrtimer *ru_hrtimer(void *timers, unsigned int cpu)
{
	return &per_cpu_ptr((struct ru_timer __percpu *)(unsigned long)timers, cpu)->hrtimer;
}

void ru_timer_start(void *timers, u64 expires)
{
	struct hrtimer *hrtimer = ru_hrtimer(timers, smp_processor_id());

	hrtimer_start(hrtimer, min_t(u64, expires, KTIME_MAX), HRTIMER_MODE_ABS_PINNED_HARD);
	if (!ru_timer_of(hrtimer)->own_base)
		ru_timer_of(hrtimer)->own_base = hrtimer->base;
}

bool ru_timer_is_queued(void *timers)
{
	struct hrtimer *hrtimer = ru_hrtimer(timers, smp_processor_id());

	return hrtimer_is_queued(hrtimer) && hrtimer->base == ru_timer_of(hrtimer)->own_base;
}

void ru_timer_stop(void *timers)
{
	hrtimer_try_to_cancel(ru_hrtimer(timers, smp_processor_id()));
}

void ru_timers_destroy(void *timers)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu)
		hrtimer_cancel(ru_hrtimer(timers, cpu));
	free_percpu((struct ru_timer __percpu *)(unsigned long)timers);
}
