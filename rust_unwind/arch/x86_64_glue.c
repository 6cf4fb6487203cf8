// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/mm_types.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>
#include <asm/fsgsbase.h>
#include <asm/ucontext.h>

#include "../sys/glue.h"

/* What the two x86_64.rs assume. */
static_assert(offsetof(struct ucontext, uc_stack.ss_sp) == 16);
static_assert(offsetof(struct ucontext, uc_stack.ss_size) == 32);
static_assert(offsetof(struct ucontext, uc_mcontext.r8) == 40);
static_assert(offsetof(struct ucontext, uc_mcontext.bp) == 120);
static_assert(offsetof(struct ucontext, uc_mcontext.sp) == 160);
static_assert(offsetof(struct ucontext, uc_mcontext.ip) == 168);
static_assert(offsetof(struct sigcontext_32, sp) == 28 && offsetof(struct sigcontext_32, cs) == 60);
static_assert(offsetof(struct sigcontext_32, sp_at_signal) == 68);
static_assert(offsetof(struct sigcontext_32, ss) == 72 && __USER32_CS == 0x23 && __USER_DS == 0x2b);
static_assert(sizeof(struct exception_table_entry) == 12 && EX_TYPE_UACCESS == 3);

u64 ru_arch_general(void *regs, u64 *general, u64 *flags)
{
	struct pt_regs *r = regs;
	struct values {
		u64 each[16];
	};

	*(struct values *)general = (struct values){ {
		r->ax, r->dx, r->cx, r->bx, r->si, r->di, r->bp, r->sp,
		r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15,
	} };
	*flags = r->flags;
	return r->ip;
}

u64 ru_arch_registers(void *task, u64 *general, bool *compat)
{
	struct pt_regs *r = task_pt_regs((struct task_struct *)task);
	u64 flags;

	*compat = !user_64bit_mode(r);
	return ru_arch_general(r, general, &flags);
}

u64 ru_arch_thread_pointer(void *task)
{
	struct task_struct *t = task;

	return t == current ? x86_fsbase_read_cpu() : READ_ONCE(t->thread.fsbase);
}

bool ru_arch_irqs_off(void *regs)
{
	return regs_irqs_disabled(regs);
}

const void *ru_arch_vdso_image(void *mm, u64 start, void *private_data)
{
	mm_context_t *context = &((struct mm_struct *)mm)->context;

	return start == (unsigned long)context->vdso ? context->vdso_image : NULL;
}

bool ru_arch_can_read_inline(void)
{
	return boot_cpu_has(X86_FEATURE_SMAP);
}
