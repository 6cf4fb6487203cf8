// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/kprobes.h>
#include <linux/mm_types.h>
#include <linux/moduleparam.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>
#include <asm/access-regs.h>
#include <asm/fpu.h>
#include <asm/ucontext.h>

#include "../../glue.h"

/*
 * What this folder and core/arch/s390x.rs assume.
 * An rt frame is a save area, an svc, a siginfo and a ucontext.
 */
#define IN_RT_FRAME(field) \
	(__SIGNAL_FRAMESIZE + 8 + sizeof(struct siginfo) + offsetof(struct ucontext, field))
static_assert(IN_RT_FRAME(uc_mcontext) == 336);
static_assert(IN_RT_FRAME(uc_stack.ss_sp) == 336 - 24 && IN_RT_FRAME(uc_stack.ss_size) == 336 - 8);
static_assert(__SIGNAL_FRAMESIZE + offsetof(struct sigcontext, sregs) == 168);
static_assert(offsetof(_sigregs, regs.psw.addr) == 8 && offsetof(_sigregs, regs.gprs) == 16);
static_assert(offsetof(_sigregs, fpregs.fprs) == 216);
static_assert(offsetof(struct pt_regs, gprs) == offsetof(struct pt_regs, psw) + 16);
static_assert(sizeof(struct exception_table_entry) == 12 && EX_TYPE_FIXUP == 1);

u64 ru_arch_general(struct pt_regs *regs, u64 *general, u64 *flags)
{
	memcpy(general, regs->gprs, sizeof(regs->gprs));
	*flags = regs->psw.mask;
	return regs->psw.addr;
}

u64 ru_arch_registers(struct task_struct *task, u64 *general, bool *compat)
{
	struct pt_regs *regs = task_pt_regs(task);
	/* While a system call restarts through the vDSO, this is even, and where it was made. */
	unsigned long restarting = READ_ONCE(task->restart_block.arch_data);

	/* Another thread's were saved when it left the CPU. */
	if (task == current)
		save_user_fpu_regs();
	memcpy(general, regs->gprs, sizeof(regs->gprs));
	convert_vx_to_fp((freg_t *)&general[16], task->thread.ufpu.vxrs);
	*compat = false;
	return restarting & 1 ? regs->psw.addr : restarting;
}

u64 ru_arch_thread_pointer(struct task_struct *task)
{
	unsigned int live[NUM_ACRS];
	const unsigned int *access = task == current ? live : task->thread.acrs;

	save_access_regs(live);
	return (u64)access[0] << 32 | access[1];
}

const void *ru_arch_vdso_image(struct mm_struct *mm, u64 start, void *private_data)
{
	return start == mm->context.vdso_base ? private_data : NULL;
}

static bool emulate_branches;
module_param(emulate_branches, bool, 0444);
MODULE_PARM_DESC(emulate_branches, "Emulate probed branches, which QEMU 10 cannot single-step");

bool ru_s390_emulates_branches(void)
{
	return emulate_branches;
}

void *ru_s390_psw(struct pt_regs *regs)
{
	return &regs->psw;
}

#ifdef CONFIG_KRETPROBES
const void *ru_s390_kprobe_instruction(struct kprobe *kp)
{
	return kp->ainsn.insn;
}
#endif

#ifdef CONFIG_UPROBES
const void *ru_s390_uprobe_instruction(void)
{
	return current->utask->auprobe->insn;
}

u64 ru_s390_swap_uprobe_vaddr(u64 address)
{
	swap(current->utask->vaddr, address);
	return address;
}
#endif
