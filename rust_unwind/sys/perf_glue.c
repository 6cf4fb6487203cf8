// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/perf_event.h>

#include "../glue.h"
#include "compat.h"

int ru_perf_allow_kernel(void)
{
	return perf_allow_kernel();
}

int ru_perf_allow_cpu(void)
{
	return perf_allow_cpu();
}

int ru_perf_allow_tracepoint(void)
{
	return perf_allow_tracepoint();
}

static void ru_perf_overflow(struct perf_event *event, struct perf_sample_data *data,
			     struct pt_regs *regs)
{
	const struct ru_perf_ops *ops = event->overflow_handler_context;
	/* MAX_INTERRUPTS, which kernel/events/core.c keeps to itself. */
	bool is_throttled = event->hw.interrupts == ~0ULL;

	ops->overflow(ops, regs, data->period, is_throttled);
}

bool ru_perf_can_interrupt(struct perf_event *event)
{
	return !(event->pmu->capabilities & PERF_PMU_CAP_NO_INTERRUPT);
}

bool ru_perf_is_off(struct perf_event *event)
{
	return READ_ONCE(event->state) <= PERF_EVENT_STATE_OFF;
}

unsigned int ru_perf_pmu_type(struct perf_event *event)
{
	return event->pmu->type;
}

struct perf_event *ru_perf_create(struct task_struct *task, int cpu,
				  const struct ru_perf_attributes *attributes,
				  const struct ru_perf_ops *ops)
{
	struct perf_event_attr attr = {
		.type = attributes->kind,
		.size = sizeof(attr),
		.config = attributes->config,
		.sample_period = attributes->period,
		.freq = attributes->freq,
		.exclude_user = attributes->exclude_user,
		.exclude_kernel = attributes->exclude_kernel,
		.exclude_guest = attributes->exclude_guest,
		.inherit = attributes->inherit,
		.disabled = attributes->disabled,
		.enable_on_exec = attributes->enable_on_exec,
	};

	return perf_event_create_kernel_counter(&attr, cpu, task, ru_perf_overflow, (void *)ops);
}

bool ru_perf_task_has(struct task_struct *task, const struct ru_perf_ops *ops)
{
	struct perf_event_context *context;
	struct perf_event *event;

	guard(rcu)();
	context = rcu_dereference(task->perf_event_ctxp);
	if (!context)
		return false;
	list_for_each_entry_rcu(event, &context->event_list, event_entry)
		if (event->overflow_handler_context == ops)
			return true;
	return false;
}
