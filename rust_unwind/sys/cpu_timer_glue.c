// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/hrtimer.h>
#include <linux/percpu.h>
#include <linux/smp.h>
#include <asm/irq_regs.h>

#include "../glue.h"

struct ru_timer {
	struct hrtimer hrtimer;
	const struct ru_timer_ops *ops;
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
	next = regs ? timer->ops->expire(timer->ops, regs) : ktime_get_ns() + TICK_NSEC;
	if (!next)
		return HRTIMER_NORESTART;
	hrtimer_set_expires(hrtimer, min_t(u64, next, KTIME_MAX));
	return HRTIMER_RESTART;
}

struct ru_timers *ru_timers_create(const struct ru_timer_ops *ops)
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
		timer->ops = ops;
		timer->cpu = cpu;
	}
	return (struct ru_timers *)(unsigned long)timers;
}

static struct hrtimer *ru_hrtimer(struct ru_timers *timers, unsigned int cpu)
{
	return &per_cpu_ptr((struct ru_timer __percpu *)(unsigned long)timers, cpu)->hrtimer;
}

void ru_timer_start(struct ru_timers *timers, u64 expires)
{
	struct hrtimer *hrtimer = ru_hrtimer(timers, smp_processor_id());

	hrtimer_start(hrtimer, min_t(u64, expires, KTIME_MAX), HRTIMER_MODE_ABS_PINNED_HARD);
	if (!ru_timer_of(hrtimer)->own_base)
		ru_timer_of(hrtimer)->own_base = hrtimer->base;
}

bool ru_timer_is_queued(struct ru_timers *timers)
{
	struct hrtimer *hrtimer = ru_hrtimer(timers, smp_processor_id());

	return hrtimer_is_queued(hrtimer) && hrtimer->base == ru_timer_of(hrtimer)->own_base;
}

void ru_timer_stop(struct ru_timers *timers)
{
	hrtimer_try_to_cancel(ru_hrtimer(timers, smp_processor_id()));
}

void ru_timers_destroy(struct ru_timers *timers)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu)
		hrtimer_cancel(ru_hrtimer(timers, cpu));
	free_percpu((struct ru_timer __percpu *)(unsigned long)timers);
}
