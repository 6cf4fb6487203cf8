// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/mm_types.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>
#include <asm/ucontext.h>

#include "../sys/glue.h"

/* What the two arm64.rs assume. A signal frame is a siginfo and a ucontext. */
#define IN_FRAME(field) (sizeof(struct siginfo) + offsetof(struct ucontext, field))
static_assert(IN_FRAME(uc_stack.ss_sp) == 144 && IN_FRAME(uc_stack.ss_size) == 160);
static_assert(IN_FRAME(uc_mcontext.regs) == 312 && IN_FRAME(uc_mcontext.pc) == 568);
static_assert(!IS_ENABLED(CONFIG_CPU_BIG_ENDIAN));

void ru_arch_registers(void *task, struct ru_registers *registers)
{
	struct pt_regs *r = task_pt_regs((struct task_struct *)task);

	memcpy(registers->general, r->regs, sizeof(r->regs));
	registers->general[31] = user_stack_pointer(r);
	registers->pc = r->pc;
	registers->compat = compat_user_mode(r);
}

const void *ru_arch_vdso_image(void *vma)
{
	struct vm_area_struct *v = vma;
	bool is_vdso = v->vm_start == (unsigned long)v->vm_mm->context.vdso;

	return is_vdso ? v->vm_private_data : NULL;
}

u64 ru_arch_strip(u64 return_address)
{
	return ptrauth_strip_user_insn_pac(return_address);
}

u64 ru_arch_get_user(u64 address, u64 on_fault)
{
	u64 word;

	return get_user(word, (u64 __user *)address) ? on_fault : word;
}
