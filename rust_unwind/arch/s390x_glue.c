// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/mm_types.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>
#include <asm/access-regs.h>
#include <asm/fpu.h>
#include <asm/ucontext.h>

#include "../sys/glue.h"

/* What the two s390x.rs assume. An rt frame is a save area, an svc, a siginfo and a ucontext. */
#define IN_RT_FRAME(field) \
	(__SIGNAL_FRAMESIZE + 8 + sizeof(struct siginfo) + offsetof(struct ucontext, field))
static_assert(IN_RT_FRAME(uc_mcontext) == 336);
static_assert(IN_RT_FRAME(uc_stack.ss_sp) == 336 - 24 && IN_RT_FRAME(uc_stack.ss_size) == 336 - 8);
static_assert(__SIGNAL_FRAMESIZE + offsetof(struct sigcontext, sregs) == 168);
static_assert(offsetof(_sigregs, regs.psw.addr) == 8 && offsetof(_sigregs, regs.gprs) == 16);
static_assert(offsetof(_sigregs, fpregs.fprs) == 216);

u64 ru_arch_general(void *regs, u64 *general, u64 *flags)
{
	struct pt_regs *r = regs;

	memcpy(general, r->gprs, sizeof(r->gprs));
	*flags = r->psw.mask;
	return r->psw.addr;
}

u64 ru_arch_registers(void *task, u64 *general, bool *compat)
{
	struct task_struct *t = task;
	struct pt_regs *r = task_pt_regs(t);
	/* While a system call restarts through the vDSO, this is even, and where it was made. */
	unsigned long restarting = READ_ONCE(t->restart_block.arch_data);

	/* Another thread's were saved when it left the CPU. */
	if (t == current)
		save_user_fpu_regs();
	memcpy(general, r->gprs, sizeof(r->gprs));
	convert_vx_to_fp((freg_t *)&general[16], t->thread.ufpu.vxrs);
	*compat = false;
	return restarting & 1 ? r->psw.addr : restarting;
}

u64 ru_arch_thread_pointer(void *task)
{
	struct task_struct *t = task;
	unsigned int live[NUM_ACRS];
	const unsigned int *access = t == current ? live : t->thread.acrs;

	save_access_regs(live);
	return (u64)access[0] << 32 | access[1];
}

bool ru_arch_irqs_off(void *regs)
{
	return arch_irqs_disabled_flags(((struct pt_regs *)regs)->psw.mask);
}

const void *ru_arch_vdso_image(void *mm, u64 start, void *private_data)
{
	return start == ((struct mm_struct *)mm)->context.vdso_base ? private_data : NULL;
}

u64 ru_arch_get_user(u64 address, u64 on_fault)
{
	u64 word;

	return get_user(word, (u64 __user *)address) ? on_fault : word;
}
