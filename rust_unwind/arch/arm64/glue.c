// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/bits.h>
#include <linux/mm_types.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>
#include <asm/ucontext.h>

#include "../../glue.h"

/*
 * What this folder and core/arch/arm64.rs assume.
 * A signal frame is a siginfo and a ucontext.
 */
#define IN_FRAME(field) (sizeof(struct siginfo) + offsetof(struct ucontext, field))
static_assert(IN_FRAME(uc_stack.ss_sp) == 144 && IN_FRAME(uc_stack.ss_size) == 160);
static_assert(IN_FRAME(uc_mcontext.regs) == 312 && IN_FRAME(uc_mcontext.pc) == 568);
static_assert(!IS_ENABLED(CONFIG_CPU_BIG_ENDIAN));
static_assert(sizeof(struct exception_table_entry) == 12 && EX_TYPE_UACCESS_ERR_ZERO == 2);
static_assert((EX_DATA_REG_ERR | EX_DATA_REG_ZERO) == 0x3ff);

u64 ru_arch_general(struct pt_regs *regs, u64 *general, u64 *flags)
{
	memcpy(general, regs->regs, sizeof(regs->regs));
	general[31] = regs->sp;
	*flags = regs->pstate;
	return regs->pc;
}

u64 ru_arch_registers(struct task_struct *task, u64 *general, bool *compat)
{
	struct pt_regs *regs = task_pt_regs(task);
	u64 flags;

	*compat = compat_user_mode(regs);
	return ru_arch_general(regs, general, &flags);
}

u64 ru_arch_thread_pointer(struct task_struct *task)
{
	return task == current ? read_sysreg(tpidr_el0) : READ_ONCE(task->thread.uw.tp_value);
}

u64 ru_arm64_vector_length(struct task_struct *task)
{
	guard(preempt)();
	/* The mode that the thread has saved is stale while its vector state is in the CPU. */
	if (system_supports_sme() && task == current && !test_thread_flag(TIF_FOREIGN_FPSTATE))
		return thread_get_vl(&task->thread, read_sysreg_s(SYS_SVCR) & SVCR_SM_MASK ?
							 ARM64_VEC_SME : ARM64_VEC_SVE);
	return thread_get_cur_vl(&task->thread);
}

const void *ru_arch_vdso_image(struct mm_struct *mm, u64 start, void *private_data)
{
	return start == (unsigned long)mm->context.vdso ? private_data : NULL;
}

bool ru_arm64_emulates_pan(void)
{
	return system_uses_ttbr0_pan();
}
