// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/perf_event.h>

#include "compat.h"
#include "glue.h"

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
	const struct ru_perf_target *target = event->overflow_handler_context;

	target->handler(target, event, data, regs);
}

u64 ru_perf_period(void *data)
{
	return ((struct perf_sample_data *)data)->period;
}

bool ru_perf_is_throttled(void *event)
{
	/* MAX_INTERRUPTS, which kernel/events/core.c keeps to itself. */
	return ((struct perf_event *)event)->hw.interrupts == ~0ULL;
}

bool ru_perf_is_off(void *event)
{
	return READ_ONCE(((struct perf_event *)event)->state) <= PERF_EVENT_STATE_OFF;
}

unsigned int ru_perf_pmu_type(void *event)
{
	return ((struct perf_event *)event)->pmu->type;
}

void *ru_perf_create(void *task, int cpu, const struct ru_perf_attributes *attributes,
		     const struct ru_perf_target *target)
{
	struct perf_event_attr attr = {
		.type = attributes->kind,
		.size = sizeof(attr),
		.config = attributes->config,
		.sample_period = attributes->period,
		.freq = attributes->freq,
		.exclude_user = attributes->exclude_user,
		.exclude_kernel = attributes->exclude_kernel,
		.exclude_guest = attributes->kind != PERF_TYPE_SOFTWARE,
		.inherit = attributes->inherit,
		.disabled = attributes->on_exec,
		.enable_on_exec = attributes->on_exec,
	};
	struct perf_event *made =
		perf_event_create_kernel_counter(&attr, cpu, task, ru_perf_overflow, (void *)target);

	/* Only the system call refuses a counter that can never interrupt. */
	if (!IS_ERR(made) && (made->pmu->capabilities & PERF_PMU_CAP_NO_INTERRUPT)) {
		perf_event_release_kernel(made);
		return ERR_PTR(-EOPNOTSUPP);
	}
	return made;
}

void ru_perf_release(void *event)
{
	perf_event_release_kernel(event);
}

bool ru_perf_task_has(void *task, u64 target)
{
	struct perf_event_context *context;
	struct perf_event *event;

	guard(rcu)();
	context = rcu_dereference(((struct task_struct *)task)->perf_event_ctxp);
	if (!context)
		return false;
	list_for_each_entry_rcu(event, &context->event_list, event_entry)
		if (event->overflow_handler_context == (void *)target)
			return true;
	return false;
}
