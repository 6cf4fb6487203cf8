// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/pid.h>
#include <linux/pid_namespace.h>
#include <linux/sched.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>

#include "../glue.h"

/* What the table of waits and the set of threads assume. */
static_assert(PID_MAX_LIMIT <= 1 << 22);

void ru_sched_yield_if_due(void)
{
	/* cond_resched() leaves a lazy request for the way out to user mode. */
	if (read_thread_flags() & (_TIF_NEED_RESCHED | _TIF_NEED_RESCHED_LAZY))
		schedule();
}

bool ru_for_each_thread(bool only_own_process, bool (*visit)(void *data, struct task_struct *task),
			void *data)
{
	struct task_struct *process, *thread;

	guard(rcu)();
	if (only_own_process) {
		for_each_thread(current, thread)
			if (!visit(data, thread))
				return false;
		return true;
	}
	for_each_process_thread(process, thread)
		if (!visit(data, thread))
			return false;
	return true;
}

int ru_own_thread_count(void)
{
	return get_nr_threads(current);
}

unsigned int ru_task_state(struct task_struct *task)
{
	return READ_ONCE(task->__state);
}

bool ru_task_is_queued(struct task_struct *task)
{
	return READ_ONCE(task->on_rq);
}

bool ru_task_is_in_iowait(struct task_struct *task)
{
	return data_race(task->in_iowait != 0);
}

bool ru_task_is_exiting(struct task_struct *task)
{
	return READ_ONCE(task->flags) & PF_EXITING;
}

unsigned int ru_task_global_pid(struct task_struct *task)
{
	return task_tgid_nr(task);
}

struct task_struct *ru_task_next(unsigned int *global_tid)
{
	struct pid *pid;

	guard(rcu)();
	pid = find_ge_pid(*global_tid, &init_pid_ns);
	*global_tid = pid_nr(pid);
	return get_pid_task(pid, PIDTYPE_PID);
}

unsigned int ru_task_cpu(struct task_struct *task)
{
	return task_cpu(task);
}

bool ru_task_on_cpu(struct task_struct *task)
{
	return smp_load_acquire(&task->on_cpu);
}

u64 ru_task_switches(struct task_struct *task)
{
	return READ_ONCE(task->nvcsw) + READ_ONCE(task->nivcsw);
}
