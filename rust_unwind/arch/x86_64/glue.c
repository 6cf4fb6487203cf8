// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/mm_types.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>
#include <asm/fsgsbase.h>
#include <asm/ucontext.h>

#include "../../glue.h"

/* What this folder and core/arch/x86_64.rs assume. */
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

u64 ru_arch_general(struct pt_regs *regs, u64 *general, u64 *flags)
{
	struct values {
		u64 each[16];
	};

	*(struct values *)general = (struct values){ {
		regs->ax, regs->dx, regs->cx, regs->bx, regs->si, regs->di, regs->bp, regs->sp,
		regs->r8, regs->r9, regs->r10, regs->r11, regs->r12, regs->r13, regs->r14, regs->r15,
	} };
	*flags = regs->flags;
	return regs->ip;
}

u64 ru_arch_registers(struct task_struct *task, u64 *general, bool *compat)
{
	struct pt_regs *regs = task_pt_regs(task);
	u64 flags;

	*compat = !user_64bit_mode(regs);
	return ru_arch_general(regs, general, &flags);
}

u64 ru_arch_thread_pointer(struct task_struct *task)
{
	return task == current ? x86_fsbase_read_cpu() : READ_ONCE(task->thread.fsbase);
}

const void *ru_arch_vdso_image(struct mm_struct *mm, u64 start, void *private_data)
{
	return start == (unsigned long)mm->context.vdso ? mm->context.vdso_image : NULL;
}

bool ru_x86_has_smap(void)
{
	return boot_cpu_has(X86_FEATURE_SMAP);
}

u64 ru_x86_swap_pc(struct pt_regs *regs, u64 pc)
{
	swap(regs->ip, pc);
	return pc;
}
