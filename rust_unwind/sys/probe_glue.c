// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/fs.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/sched/task_stack.h>
#include <linux/security.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/uprobes.h>

#include "glue.h"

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
	const struct ru_probe_target *target;
};
static_assert(offsetof(struct ru_probe, kernel.kp) == 0);

#ifdef CONFIG_S390
/* In arch/s390x_branch.rs. Each takes 6 bytes of code, and the PSW with the registers after it. */
bool ru_s390_pass_branch(const void *instruction, psw_t *thread);
void ru_s390_return_to_branch(const void *instruction, psw_t *thread, u64 address);
static_assert(offsetof(struct pt_regs, gprs) == offsetof(struct pt_regs, psw) + 16);

static inline bool ru_pass_branch(const void *code, unsigned long address, struct pt_regs *regs)
{
	unsigned long before = regs->psw.addr;

	regs->psw.addr = address;
	if (machine_is_kvm() && ru_s390_pass_branch(code, &regs->psw))
		return true;
	regs->psw.addr = before;
	return false;
}
#endif

static struct ru_probe *ru_probe_new(const struct ru_probe_target *target)
{
	struct ru_probe *probe = kzalloc(sizeof(*probe), GFP_KERNEL_ACCOUNT);

	if (probe)
		probe->target = target;
	return probe;
}

static void *ru_probe_result(struct ru_probe *probe, int error)
{
	if (error)
		kfree(probe);
	return error ? ERR_PTR(error) : probe;
}

void ru_probe_free(void *probe)
{
	kfree(probe);
}

static int ru_uprobe_hit(struct uprobe_consumer *consumer, struct pt_regs *regs, __u64 *data)
{
	const struct ru_probe *probe = container_of(consumer, struct ru_probe, consumer);
	bool is_wanted = probe->target->wants_current(probe->target);

#if defined(CONFIG_S390) && defined(CONFIG_UPROBES)
	struct uprobe_task *utask = current->utask;

	/* The kernel uses vaddr only while it steps, and sets it first. */
	if (!offset_in_page(utask->vaddr - probe->offset))
		ru_s390_return_to_branch(utask->auprobe->insn, &regs->psw, utask->vaddr);
	utask->vaddr = regs->psw.addr;
#endif
	if (is_wanted)
		probe->target->hit(probe->target, regs, instruction_pointer(regs), false);
#if defined(CONFIG_S390) && defined(CONFIG_UPROBES)
	ru_pass_branch(utask->auprobe->insn, utask->vaddr, regs);
#endif
	return is_wanted ? 0 : UPROBE_HANDLER_REMOVE;
}

static bool ru_uprobe_filter(struct uprobe_consumer *consumer, struct mm_struct *mm)
{
	const struct ru_probe_target *t = container_of(consumer, struct ru_probe, consumer)->target;

	return t->wants_space(t, mm);
}

void *ru_uprobe_attach(void *file, u64 offset, const struct ru_probe_target *target)
{
	struct ru_probe *probe = ru_probe_new(target);

	if (!probe)
		return ERR_PTR(-ENOMEM);
	probe->offset = offset;
	probe->consumer.handler = ru_uprobe_hit;
	probe->consumer.filter = ru_uprobe_filter;
	probe->uprobe = uprobe_register(file_inode(file), offset, 0, &probe->consumer);
	return ru_probe_result(probe, PTR_ERR_OR_ZERO(probe->uprobe));
}

void ru_uprobes_detach(void **probes, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		struct ru_probe *probe = probes[i];

		uprobe_unregister_nosync(probe->uprobe, &probe->consumer);
	}
	if (count)
		uprobe_unregister_sync();
}

#ifdef CONFIG_KRETPROBES
static int ru_kprobe_hit(struct kprobe *kp, struct pt_regs *regs)
{
	const struct ru_probe_target *t = container_of(kp, struct ru_probe, kernel.kp)->target;
	unsigned long trapped = instruction_pointer(regs);

	/* Past int3, the kernel's unwinder would take a one-byte push or pop as done. */
	if (IS_ENABLED(CONFIG_X86_64))
		instruction_pointer_set(regs, (unsigned long)kp->addr);
	if (t->wants_current(t))
		t->hit(t, regs, (unsigned long)kp->addr, kp->flags & KPROBE_FLAG_ON_FUNC_ENTRY);
	instruction_pointer_set(regs, trapped);
#ifdef CONFIG_S390
	return ru_pass_branch(kp->ainsn.insn, (unsigned long)kp->addr, regs);
#else
	return 0;
#endif
}

/* With this, the probe is never turned into a jump to code that the kernel cannot unwind. */
static void ru_kprobe_stepped(struct kprobe *kp, struct pt_regs *regs, unsigned long flags)
{
}

/* Where ftrace calls the probe there is no such jump, and that handler would bar live patches. */
static int ru_kprobe_register(struct kprobe *kp)
{
	const struct kprobe plain = { .addr = kp->addr, .pre_handler = ru_kprobe_hit };

	*kp = plain;
	if (!IS_ENABLED(CONFIG_OPTPROBES))
		return register_kprobe(kp);
	if (IS_ENABLED(CONFIG_KPROBES_ON_FTRACE)) {
		int error;

		kp->flags = KPROBE_FLAG_DISABLED;
		error = register_kprobe(kp);
		if (error || (kprobe_ftrace(kp) && !enable_kprobe(kp)))
			return error;
		unregister_kprobe(kp);
		*kp = plain;
	}
	kp->post_handler = ru_kprobe_stepped;
	return register_kprobe(kp);
}

static int ru_kretprobe_enter(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct ru_probe *probe = (struct ru_probe *)get_kretprobe(instance);

	return !probe || !probe->target->wants_current(probe->target);
}

static int ru_kretprobe_hit(struct kretprobe_instance *instance, struct pt_regs *regs)
{
	struct ru_probe *probe = (struct ru_probe *)get_kretprobe(instance);

	if (probe)
		probe->target->hit(probe->target, regs, (unsigned long)probe->kernel.kp.addr, false);
	return 0;
}

void *ru_kprobe_attach(u64 address, unsigned int active_calls, const struct ru_probe_target *target)
{
	int error = security_locked_down(LOCKDOWN_KPROBES);
	struct ru_probe *probe;

	if (error || within_module(address, THIS_MODULE))
		return ERR_PTR(error ? -EACCES : -EINVAL);
	probe = ru_probe_new(target);
	if (!probe)
		return ERR_PTR(-ENOMEM);
	probe->kernel.kp.addr = (kprobe_opcode_t *)address;
	if (!active_calls)
		return ru_probe_result(probe, ru_kprobe_register(&probe->kernel.kp));
	probe->kernel.entry_handler = ru_kretprobe_enter;
	probe->kernel.handler = ru_kretprobe_hit;
	probe->kernel.maxactive = active_calls;
	return ru_probe_result(probe, register_kretprobe(&probe->kernel));
}
#else
void *ru_kprobe_attach(u64 address, unsigned int active_calls, const struct ru_probe_target *target)
{
	return ERR_PTR(-ENOSYS);
}
#endif

void ru_kprobes_detach(void **probes, unsigned int count)
{
	unregister_kprobes((struct kprobe **)probes, count);
}

void ru_kretprobes_detach(void **probes, unsigned int count)
{
	unregister_kretprobes((struct kretprobe **)probes, count);
}

u64 ru_kprobe_missed(void *probe)
{
	struct kretprobe *kernel = probe;

	return data_race(kernel->kp.nmissed) + (unsigned int)data_race(kernel->nmissed);
}

void *ru_user_regs(void)
{
	return task_pt_regs(current);
}

bool ru_read_kernel_nofault(void *to, u64 from, u64 size)
{
	return !copy_from_kernel_nofault(to, (void *)from, size);
}

bool ru_read_user_nofault(void *to, u64 from, u64 size)
{
	return !copy_from_user_nofault(to, u64_to_user_ptr(from), size);
}
