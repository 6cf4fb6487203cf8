// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/binfmts.h>
#include <linux/cred.h>
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/sched.h>
#include <trace/events/cpuhp.h>
#include <trace/events/irq.h>
#include <trace/events/sched.h>
#include <trace/events/task.h>

#include "../glue.h"
#include "compat.h"

#ifndef CONFIG_TRACEPOINTS
#error "rust_unwind needs a kernel with CONFIG_TRACEPOINTS: CONFIG_UPROBE_EVENTS selects it"
#endif

static __always_inline void ru_hit(const struct ru_tracepoint_ops *ops, unsigned int tracepoint,
				   struct task_struct *task, u64 value)
{
	ops->hit(ops, tracepoint, task, value);
}

static void ru_task_newtask(void *data, struct task_struct *task, u64 clone_flags)
{
	ru_hit(data, RU_TASK_NEWTASK, task, 0);
}

static void ru_sched_prepare_exec(void *data, struct task_struct *task, struct linux_binprm *bprm)
{
	bool same_ids = uid_eq(bprm->cred->euid, current_euid()) &&
			gid_eq(bprm->cred->egid, current_egid());

	ru_hit(data, RU_SCHED_PREPARE_EXEC, NULL, same_ids);
}

static void ru_task_rename(void *data, struct task_struct *task, const char *comm)
{
	if (task == current && task->in_execve)
		ru_hit(data, RU_TASK_RENAME, NULL, 0);
}

static void ru_sched_process_exec(void *data, struct task_struct *task, pid_t old_pid,
				  struct linux_binprm *bprm)
{
	ru_hit(data, RU_SCHED_PROCESS_EXEC, NULL, ru_is_dumpable());
}

static void ru_sched_switch(void *data, bool preempt, struct task_struct *prev,
			    struct task_struct *next, unsigned int prev_state)
{
	ru_hit(data, RU_SCHED_SWITCH, next, 0);
}

static void ru_sched_entry_tp(void *data, bool preempt)
{
	ru_hit(data, RU_SCHED_ENTRY, NULL, 0);
}

static void ru_sched_exit_tp(void *data, bool is_switch)
{
	ru_hit(data, RU_SCHED_EXIT, NULL, is_switch ? _RET_IP_ : 0);
}

static void ru_sched_waking(void *data, struct task_struct *task)
{
	ru_hit(data, RU_SCHED_WAKING, task, 0);
}

static void ru_irq_handler_exit(void *data, int irq, struct irqaction *action, int result)
{
	/*
	 * A threaded handler has not run yet. A timer that waits for the tick is overdue without any
	 * handler's fault, and an NMI may be on top of code that has interrupts off.
	 */
	if (result == IRQ_HANDLED && hrtimer_resolution == 1 && !in_nmi())
		ru_hit(data, RU_IRQ_HANDLER_EXIT, NULL, (unsigned long)action->handler);
}

/* A CPU runs the last steps of its own start, and the last of its end once it counts as offline. */
static void ru_cpuhp_exit(void *data, unsigned int cpu, int state, int step, int result)
{
	guard(irqsave)();
	if (cpu == smp_processor_id() && cpu_online(cpu))
		ru_hit(data, RU_CPUHP_EXIT, NULL, 0);
}

struct ru_hook {
	const char *name;
	void *probe;
	struct tracepoint *tracepoint;
};

#define ru_case(which, event)                                                \
	case which:                                                          \
		check_trace_callback_type_##event(ru_##event);               \
		hook = (struct ru_hook){ .name = #event, .probe = ru_##event }; \
		break

static void ru_note_tracepoint(struct tracepoint *tracepoint, void *data)
{
	struct ru_hook *hook = data;

	if (hook->name && !strcmp(tracepoint->name, hook->name))
		hook->tracepoint = tracepoint;
}

/* Few tracepoints are exported one by one, but the kernel lists them all for modules. */
static struct ru_hook ru_find_hook(enum ru_tracepoint which)
{
	struct ru_hook hook = {};

	switch (which) {
		ru_case(RU_TASK_NEWTASK, task_newtask);
		ru_case(RU_SCHED_PREPARE_EXEC, sched_prepare_exec);
		ru_case(RU_TASK_RENAME, task_rename);
		ru_case(RU_SCHED_PROCESS_EXEC, sched_process_exec);
		ru_case(RU_SCHED_SWITCH, sched_switch);
		ru_case(RU_SCHED_ENTRY, sched_entry_tp);
		ru_case(RU_SCHED_EXIT, sched_exit_tp);
		ru_case(RU_SCHED_WAKING, sched_waking);
		ru_case(RU_IRQ_HANDLER_EXIT, irq_handler_exit);
		ru_case(RU_CPUHP_EXIT, cpuhp_exit);
	}
	for_each_kernel_tracepoint(ru_note_tracepoint, &hook);
	return hook;
}

int ru_tracepoint_hook(enum ru_tracepoint which, const struct ru_tracepoint_ops *ops)
{
	struct ru_hook hook = ru_find_hook(which);

	if (!hook.tracepoint)
		return -EOPNOTSUPP;
	return tracepoint_probe_register(hook.tracepoint, hook.probe, (void *)ops);
}

void ru_tracepoint_unhook(enum ru_tracepoint which, const struct ru_tracepoint_ops *ops)
{
	struct ru_hook hook = ru_find_hook(which);

	tracepoint_probe_unregister(hook.tracepoint, hook.probe, (void *)ops);
}

void ru_tracepoint_synchronize(void)
{
	tracepoint_synchronize_unregister();
}
