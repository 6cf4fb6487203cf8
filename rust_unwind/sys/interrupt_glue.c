// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/completion.h>
#include <linux/hrtimer.h>
#include <linux/ptrace.h>
#include <linux/smp.h>

#include <asm/irq_regs.h>

#include "../glue.h"

bool ru_regs_in_user_mode(struct pt_regs *regs)
{
	return user_mode(regs);
}

u64 ru_regs_pc(struct pt_regs *regs)
{
	return instruction_pointer(regs);
}

bool ru_regs_irqs_off(struct pt_regs *regs)
{
	return regs_irqs_disabled(regs);
}

bool ru_in_nested_interrupt(void)
{
	/* An NMI counts as one hardirq too. */
	return in_serving_softirq() || hardirq_count() > HARDIRQ_OFFSET;
}

bool ru_in_task(void)
{
	return in_task();
}

struct ru_call {
	struct hrtimer hrtimer;
	struct completion done;
	void (*function)(void *data, struct pt_regs *regs);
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
void ru_call_on_cpu(unsigned int cpu, void (*function)(void *data, struct pt_regs *regs),
		    void *data)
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
