// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/pid_namespace.h>
#include <linux/sched/task.h>
#include <linux/stacktrace.h>
#include <linux/uaccess.h>
#include <linux/uprobes.h>

#include "../glue.h"

struct task_struct *ru_task_find(unsigned int tid)
{
	guard(rcu)();
	return get_pid_task(find_vpid(tid), PIDTYPE_PID);
}

void ru_task_names(struct task_struct *task, struct pid_namespace *ns, struct ru_task_names *names)
{
	/* Near the end of its exit, a task has only these numbers left. */
	bool is_global = ns == &init_pid_ns;

	names->pid = is_global ? task_tgid_nr(task) : __task_pid_nr_ns(task, PIDTYPE_TGID, ns);
	names->tid = is_global ? task_pid_nr(task) : __task_pid_nr_ns(task, PIDTYPE_PID, ns);
	/* The kernel pads it with zeros, and never sets its last byte. */
	static_assert(sizeof(names->comm) == TASK_COMM_LEN);
	memcpy(names->comm, task->comm, TASK_COMM_LEN);
}

bool ru_task_has_user_stack(struct task_struct *task)
{
	return READ_ONCE(task->mm) &&
	       !(READ_ONCE(task->flags) & (PF_KTHREAD | PF_USER_WORKER | PF_EXITING));
}

u64 ru_task_runtime(struct task_struct *task)
{
	return READ_ONCE(task->se.sum_exec_runtime);
}

u64 ru_task_exec_id(struct task_struct *task)
{
	return READ_ONCE(task->self_exec_id);
}

unsigned int ru_task_process(struct task_struct *task, u64 *start_time)
{
	guard(rcu)();
	/* Once a thread is released, its leader may be gone too. */
	*start_time = pid_alive(task) ? READ_ONCE(task->group_leader)->start_time : 0;
	return task_tgid_nr(task);
}

void ru_task_lock(struct task_struct *task)
{
	task_lock(task);
}

void ru_task_unlock(struct task_struct *task)
{
	task_unlock(task);
}

struct mm_struct *ru_task_mm(struct task_struct *task)
{
	return READ_ONCE(task->mm);
}

u64 ru_task_altstack(struct task_struct *task, u64 *size)
{
	*size = READ_ONCE(task->sas_ss_size);
	return READ_ONCE(task->sas_ss_sp);
}

unsigned int ru_task_kernel_stack(struct task_struct *task, u64 *entries, unsigned int capacity)
{
	return stack_trace_save_tsk(task, (unsigned long *)entries, capacity, 0);
}

unsigned int ru_kernel_stack(u64 *entries, unsigned int capacity)
{
	return stack_trace_save((unsigned long *)entries, capacity, 0);
}

#ifdef CONFIG_UPROBES
/* Another thread may free its uprobe state at any time, so these reads tolerate faults. */
#define peek(to, from) (!copy_from_kernel_nofault(&(to), &(from), sizeof(to)))

u64 ru_uprobe_stepping_address(struct task_struct *task)
{
	struct uprobe_task *utask = READ_ONCE(task->utask);
	struct uprobe *active;
	u64 address;

	if (utask && peek(active, utask->active_uprobe) && active && peek(address, utask->vaddr))
		return address;
	return 0;
}

struct return_instance *ru_uretprobe_first(struct task_struct *task)
{
	struct uprobe_task *utask = READ_ONCE(task->utask);
	struct return_instance *first;

	return utask && peek(first, utask->return_instances) ? first : NULL;
}

bool ru_uretprobe_read(struct return_instance **instance, struct ru_uretprobe *probe)
{
	struct return_instance *ri = *instance;

	return ri && peek(probe->sp, ri->stack) &&
	       peek(probe->return_address, ri->orig_ret_vaddr) && peek(*instance, ri->next);
}
#else
u64 ru_uprobe_stepping_address(struct task_struct *task)
{
	return 0;
}

struct return_instance *ru_uretprobe_first(struct task_struct *task)
{
	return NULL;
}

bool ru_uretprobe_read(struct return_instance **instance, struct ru_uretprobe *probe)
{
	return false;
}
#endif
