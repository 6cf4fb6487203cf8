// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/cgroup.h>
#include <linux/pid.h>
#include <linux/pid_namespace.h>
#include <linux/sched.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>

#include "glue.h"

/* What the table of waits and the set of threads assume. */
static_assert(PID_MAX_LIMIT <= 1 << 22);

void ru_sched_yield_if_due(void)
{
	/* cond_resched() leaves a lazy request for the way out to user mode. */
	if (read_thread_flags() & (_TIF_NEED_RESCHED | _TIF_NEED_RESCHED_LAZY))
		schedule();
}

bool ru_for_each_thread(bool only_own_process, bool (*visit)(void *data, void *task), void *data)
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

bool ru_mm_has_other_users(void)
{
	return atomic_read(&current->mm->mm_users) > get_nr_threads(current);
}

bool ru_task_is_being_forked(void *task)
{
	return READ_ONCE(((struct task_struct *)task)->__state) == TASK_NEW;
}

bool ru_task_is_queued(void *task)
{
	return READ_ONCE(((struct task_struct *)task)->on_rq);
}

bool ru_task_is_exiting(void *task)
{
	return READ_ONCE(((struct task_struct *)task)->flags) & PF_EXITING;
}

unsigned int ru_task_global_tid(void *task)
{
	return task_pid_nr(task);
}

unsigned int ru_task_global_pid(void *task)
{
	return task_tgid_nr(task);
}

bool ru_task_is_runnable(void *task)
{
	return task_is_running((struct task_struct *)task);
}

void *ru_task_next(unsigned int *global_tid)
{
	struct pid *pid;

	guard(rcu)();
	pid = find_ge_pid(*global_tid, &init_pid_ns);
	*global_tid = pid_nr(pid);
	return get_pid_task(pid, PIDTYPE_PID);
}

#ifdef CONFIG_CGROUPS
void *ru_cgroup_get(int descriptor)
{
	return cgroup_get_from_fd(descriptor);
}

void ru_cgroup_put(void *cgroup)
{
	cgroup_put(cgroup);
}

bool ru_cgroup_has(void *cgroup, void *task)
{
	guard(rcu)();
	return task_under_cgroup_hierarchy(task, cgroup);
}
#else
void *ru_cgroup_get(int descriptor)
{
	return ERR_PTR(-EOPNOTSUPP);
}

void ru_cgroup_put(void *cgroup)
{
}

bool ru_cgroup_has(void *cgroup, void *task)
{
	return false;
}
#endif
