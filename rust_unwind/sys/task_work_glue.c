// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/irq_work.h>
#include <linux/sched.h>
#include <linux/task_work.h>

#include "../glue.h"

/* The function is kept beside the callback_head, so that each call has its exact type. */
struct ru_work {
	struct callback_head head;
	void (*function)(struct callback_head *head, u64 return_address);
};
static_assert(sizeof(struct ru_work) == 3 * sizeof(void *));
static_assert(offsetof(struct ru_work, head.next) == 0);

static void ru_task_work_run(struct callback_head *head)
{
	container_of(head, struct ru_work, head)->function(head, _RET_IP_);
}

void ru_task_work_init(struct callback_head *head,
		       void (*function)(struct callback_head *head, u64 return_address))
{
	container_of(head, struct ru_work, head)->function = function;
	init_task_work(head, ru_task_work_run);
}

struct callback_head **ru_task_work_list(struct task_struct *task)
{
	return &task->task_works;
}

u64 ru_task_work_lock(struct task_struct *task)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&task->pi_lock, flags);
	return flags;
}

void ru_task_work_unlock(struct task_struct *task, u64 flags)
{
	raw_spin_unlock_irqrestore(&task->pi_lock, (unsigned long)flags);
}

static void ru_only_interrupt(struct irq_work *work)
{
}

static DEFINE_PER_CPU(struct irq_work, ru_resume_interrupt) = IRQ_WORK_INIT_HARD(ru_only_interrupt);

void ru_notify_resume(void)
{
	set_thread_flag(TIF_NOTIFY_RESUME);
	/* An NMI or a kprobe may be past the thread's last look at the flag. An interrupt adds one. */
	if (in_nmi() || !in_hardirq())
		irq_work_queue(raw_cpu_ptr(&ru_resume_interrupt));
}

void ru_sync_resume_interrupts(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		irq_work_sync(per_cpu_ptr(&ru_resume_interrupt, cpu));
}
