// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/fs.h>
#include <linux/kprobes.h>
#include <linux/sched/task_stack.h>
#include <linux/security.h>
#include <linux/slab.h>
#include <linux/uprobes.h>

#include "../glue.h"

struct ru_probe {
	union {
		/* An ordinary kernel probe uses only its kp. */
		struct kretprobe kernel;
		struct {
			struct uprobe_consumer consumer;
			struct uprobe *uprobe;
			u64 offset;
		};
	};
	const struct ru_probe_ops *ops;
};
static_assert(offsetof(struct ru_probe, kernel.kp) == 0);

struct ru_probe *ru_probe_new(const struct ru_probe_ops *ops)
{
	struct ru_probe *probe = kzalloc(sizeof(*probe), GFP_KERNEL_ACCOUNT);

	if (probe)
		probe->ops = ops;
	return probe;
}

static int ru_uprobe_hit(struct uprobe_consumer *consumer, struct pt_regs *regs, __u64 *data)
{
	const struct ru_probe *probe = container_of(consumer, struct ru_probe, consumer);

	return probe->ops->uprobe_hit(probe->ops, regs, probe->offset) ? 0 : UPROBE_HANDLER_REMOVE;
}

static bool ru_uprobe_filter(struct uprobe_consumer *consumer, struct mm_struct *mm)
{
	const struct ru_probe_ops *ops = container_of(consumer, struct ru_probe, consumer)->ops;

	return ops->wants_space(ops, mm);
}

int ru_uprobe_register(struct ru_probe *probe, struct file *file, u64 offset, u64 semaphore)
{
	probe->offset = offset;
	probe->consumer.handler = ru_uprobe_hit;
	probe->consumer.filter = ru_uprobe_filter;
	probe->uprobe = uprobe_register(file_inode(file), offset, semaphore, &probe->consumer);
	return PTR_ERR_OR_ZERO(probe->uprobe);
}

void ru_uprobes_unregister(struct ru_probe **probes, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		uprobe_unregister_nosync(probes[i]->uprobe, &probes[i]->consumer);
	if (count)
		uprobe_unregister_sync();
}

#ifdef CONFIG_KRETPROBES
static int ru_kprobe_hit(struct kprobe *kp, struct pt_regs *regs)
{
	const struct ru_probe_ops *ops = container_of(kp, struct ru_probe, kernel.kp)->ops;

	return ops->kprobe_hit(ops, regs, kp, (unsigned long)kp->addr,
			       kp->flags & KPROBE_FLAG_ON_FUNC_ENTRY);
}

static void ru_kprobe_stepped(struct kprobe *kp, struct pt_regs *regs, unsigned long flags)
{
}

int ru_kprobe_register(struct ru_probe *probe, u64 address, bool disabled, bool post_handler)
{
	probe->kernel.kp = (struct kprobe){
		.addr = (kprobe_opcode_t *)address,
		.pre_handler = ru_kprobe_hit,
		.post_handler = post_handler ? ru_kprobe_stepped : NULL,
		.flags = disabled ? KPROBE_FLAG_DISABLED : 0,
	};
	return register_kprobe(&probe->kernel.kp);
}

static int ru_kretprobe_enter(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct ru_probe *probe = (struct ru_probe *)get_kretprobe(instance);

	return !probe || !probe->ops->wants_current(probe->ops);
}

static int ru_kretprobe_hit(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct ru_probe *probe = (struct ru_probe *)get_kretprobe(instance);

	if (probe)
		probe->ops->kretprobe_hit(probe->ops, regs, (unsigned long)probe->kernel.kp.addr);
	return 0;
}

int ru_kretprobe_register(struct ru_probe *probe, u64 address, unsigned int active_calls)
{
	probe->kernel.kp.addr = (kprobe_opcode_t *)address;
	probe->kernel.entry_handler = ru_kretprobe_enter;
	probe->kernel.handler = ru_kretprobe_hit;
	probe->kernel.maxactive = active_calls;
	return register_kretprobe(&probe->kernel);
}

bool ru_kprobes_locked_down(void)
{
	return security_locked_down(LOCKDOWN_KPROBES);
}

bool ru_kprobe_is_ftrace(struct ru_probe *probe)
{
	return kprobe_ftrace(&probe->kernel.kp);
}

int ru_kprobe_enable(struct ru_probe *probe)
{
	return enable_kprobe(&probe->kernel.kp);
}
#endif

/*
 * On s390 a thread can be preempted between a breakpoint and its handler, and the kernel oopses if
 * the probe is gone by then. A disabled probe is still found.
 */
static void ru_kprobes_drain(struct ru_probe **probes, unsigned int count)
{
	if (!IS_ENABLED(CONFIG_S390) || !count)
		return;
	for (unsigned int i = 0; i < count; i++)
		disable_kprobe(&probes[i]->kernel.kp);
	synchronize_rcu_tasks();
}

void ru_kprobes_unregister(struct ru_probe **probes, unsigned int count)
{
	ru_kprobes_drain(probes, count);
	unregister_kprobes((struct kprobe **)probes, count);
}

void ru_kretprobes_unregister(struct ru_probe **probes, unsigned int count)
{
	ru_kprobes_drain(probes, count);
	unregister_kretprobes((struct kretprobe **)probes, count);
}

u64 ru_kprobe_missed(struct ru_probe *probe)
{
	return data_race(probe->kernel.kp.nmissed) + (unsigned int)data_race(probe->kernel.nmissed);
}

struct pt_regs *ru_user_regs(void)
{
	return task_pt_regs(current);
}
