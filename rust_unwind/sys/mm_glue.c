// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/uaccess.h>

#include "../glue.h"

void ru_mm_use(struct mm_struct *mm)
{
	kthread_use_mm(mm);
}

void ru_mm_unuse(struct mm_struct *mm)
{
	kthread_unuse_mm(mm);
}

u64 ru_mm_initial_sp(struct mm_struct *mm)
{
	return READ_ONCE(mm->start_stack);
}

u64 ru_mm_code_start(struct mm_struct *mm)
{
	return READ_ONCE(mm->start_code);
}

int ru_mm_users(struct mm_struct *mm)
{
	return atomic_read(&mm->mm_users);
}

unsigned int ru_mm_map_count(struct mm_struct *mm)
{
	return READ_ONCE(mm->map_count);
}

bool ru_mm_has_xol_area(struct mm_struct *mm)
{
#ifdef CONFIG_UPROBES
	return READ_ONCE(mm->uprobes_state.xol_area);
#else
	return false;
#endif
}

bool ru_mm_next_vma(struct mm_struct *mm, u64 *start, u64 *end, bool *executable)
{
	MA_STATE(state, &mm->mm_mt, *start, *start);
	struct vm_area_struct *vma;

	guard(rcu)();
	vma = mas_find(&state, ULONG_MAX);
	if (!vma || xa_is_zero(vma))
		return false;
	*start = state.index;
	*end = state.last + 1;
	*executable = data_race(vma->vm_flags) & VM_EXEC;
	return true;
}

bool ru_vma_fault(struct vm_area_struct *vma, u64 address, bool *unlocked)
{
	vm_fault_t result =
		handle_mm_fault(vma, address, FAULT_FLAG_ALLOW_RETRY | FAULT_FLAG_KILLABLE, NULL);

	*unlocked = result & (VM_FAULT_RETRY | VM_FAULT_COMPLETED);
	return !(result & VM_FAULT_ERROR);
}

void ru_pagefault_disable(void)
{
	pagefault_disable();
}

void ru_pagefault_enable(void)
{
	pagefault_enable();
}

u64 ru_copy_from_user(void *to, u64 from, u64 size)
{
	return copy_from_user(to, u64_to_user_ptr(from), size);
}
