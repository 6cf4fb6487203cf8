// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/perf_event.h>
#include <linux/trace_events.h>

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
	const void *raw = data->sample_flags & PERF_SAMPLE_RAW ? data->raw->frag.data : NULL;

	ops->overflow(ops, regs, data->period, is_throttled, raw);
}

bool ru_perf_is_counter(struct perf_event *event)
{
	return event->pmu->task_ctx_nr != perf_sw_context && !event->pmu->setup_aux;
}

bool ru_perf_is_dynamic_probe(struct perf_event *event)
{
#ifdef CONFIG_EVENT_TRACING
	int kinds = TRACE_EVENT_FL_KPROBE | TRACE_EVENT_FL_UPROBE | TRACE_EVENT_FL_FPROBE;

	return event->tp_event && (event->tp_event->flags & kinds);
#else
	return false;
#endif
}

bool ru_perf_is_sched_switch(struct perf_event *event)
{
#ifdef CONFIG_EVENT_TRACING
	struct trace_event_call *call = event->tp_event;

	return call && (call->flags & TRACE_EVENT_FL_TRACEPOINT) &&
	       !strcmp(trace_event_name(call), "sched_switch");
#else
	return false;
#endif
}

bool ru_trace_entry_irqs_off(const void *raw)
{
	return ((const struct trace_entry *)raw)->flags & TRACE_FLAG_IRQS_OFF;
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
		.config = attributes->config[0],
		.config1 = attributes->config[1],
		.config2 = attributes->config[2],
		.config3 = attributes->config[3],
		/* Without PERIOD, a tracepoint that counts nanoseconds would overflow for each. */
		.sample_type = attributes->wants_raw ? PERF_SAMPLE_RAW | PERF_SAMPLE_PERIOD : 0,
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
