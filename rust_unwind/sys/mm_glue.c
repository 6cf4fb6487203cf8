// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/pkeys.h>
#include <linux/sched/mm.h>
#include <linux/uaccess.h>
#include <linux/userfaultfd_k.h>

#include "compat.h"
#include "glue.h"

#if defined(CONFIG_SMP) && !defined(CONFIG_PER_VMA_LOCK)
#error "rust_unwind needs CONFIG_PER_VMA_LOCK, which every SMP kernel of its architectures has"
#endif

void *ru_mm_get(void *task)
{
	return get_task_mm(task);
}

void ru_mm_put(void *mm)
{
	/* The last user may have to wait for a FUSE server. */
	mmput_async(mm);
}

void ru_mm_grab(void *mm)
{
	mmgrab(mm);
}

void ru_mm_drop(void *mm)
{
	mmdrop(mm);
}

void ru_mm_use(void *mm)
{
	kthread_use_mm(mm);
}

void ru_mm_unuse(void *mm)
{
	kthread_unuse_mm(mm);
}

unsigned int ru_mm_sequence(void *mm)
{
	smp_rmb();
#ifdef CONFIG_PER_VMA_LOCK
	return raw_read_seqcount(&((struct mm_struct *)mm)->mm_lock_seq);
#else
	return 1;
#endif
}

u64 ru_mm_initial_sp(void *mm)
{
	return READ_ONCE(((struct mm_struct *)mm)->start_stack);
}

u64 ru_mm_code_start(void *mm)
{
	return READ_ONCE(((struct mm_struct *)mm)->start_code);
}

bool ru_mm_next_vma(void *mm, u64 *start, u64 *end, bool *executable)
{
	MA_STATE(state, &((struct mm_struct *)mm)->mm_mt, *start, *start);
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

void ru_vma_copy(void *area, struct ru_vma_snapshot *copy)
{
	struct vm_area_struct *vma = area;
	vm_flags_t flags = READ_ONCE(vma->vm_flags);
	u64 start = READ_ONCE(vma->vm_start), end = READ_ONCE(vma->vm_end);

	*copy = (struct ru_vma_snapshot){
		.vma = vma,
		.mm = READ_ONCE(vma->vm_mm),
		/* A private mapping of /dev/zero has a file, and is anonymous all the same. */
		.file = data_race(vma_is_anonymous(vma)) ? NULL : READ_ONCE(vma->vm_file),
		.private_data = READ_ONCE(vma->vm_private_data),
		.start = start,
		.end = end,
		.own_start = start,
		.own_end = end,
		.file_offset = (u64)READ_ONCE(vma->vm_pgoff) << PAGE_SHIFT,
		.accessible = flags & VM_ACCESS_FLAGS,
		.freely_readable = (flags & (VM_READ | VM_MAYBE_GUARD)) == VM_READ &&
				   !data_race(vma_pkey(vma)),
		.executable = flags & VM_EXEC,
		.shared = flags & VM_MAYSHARE,
		.io = flags & (VM_IO | VM_PFNMAP),
		.userfaultfd = data_race(userfaultfd_armed(vma)),
		.written = READ_ONCE(vma->anon_vma),
		.takes_breakpoints =
			(flags & (VM_HUGETLB | VM_MAYEXEC | VM_MAYSHARE | VM_WRITE)) == VM_MAYEXEC,
	};
#ifdef CONFIG_PER_VMA_LOCK
	/* A writer locks it before any change, so this is read after the fields. */
	smp_rmb();
	copy->lock_sequence = READ_ONCE(vma->vm_lock_seq);
	copy->attached = refcount_read(&vma->vm_refcnt);
#else
	copy->lock_sequence = ru_mm_sequence(copy->mm);
	copy->attached = true;
#endif
}

bool ru_vma_find(void *mm, u64 address, struct ru_vma_snapshot *copy)
{
	MA_STATE(state, &((struct mm_struct *)mm)->mm_mt, address, address);
	struct vm_area_struct *vma;

	/* A kernel for one CPU has no sequence count. There, this makes each copy a true one. */
	guard(preempt)();
	/* The walk follows the reads of any earlier copy. */
	smp_rmb();
	vma = mas_walk(&state);
	if (!vma || xa_is_zero(vma))
		return false;
	ru_vma_copy(vma, copy);
	copy->start = state.index;
	copy->end = state.last + 1;
	return true;
}

bool ru_special_mapping_name(void *private_data, unsigned char *name, unsigned int size)
{
	const struct vm_special_mapping *special = private_data;
	const char *whole;

	return !copy_from_kernel_nofault(&whole, &special->name, sizeof(whole)) &&
	       !copy_from_kernel_nofault(name, whole, size);
}

bool ru_vma_fault(void *vma, u64 address, bool *unlocked)
{
	vm_fault_t result =
		handle_mm_fault(vma, address, FAULT_FLAG_ALLOW_RETRY | FAULT_FLAG_KILLABLE, NULL);

	*unlocked = result & (VM_FAULT_RETRY | VM_FAULT_COMPLETED);
	return !(result & VM_FAULT_ERROR);
}

u64 ru_path_changed_ns(void *path)
{
	struct timespec64 changed = inode_get_ctime(d_inode(((struct path *)path)->dentry));

	return timespec64_to_ns(&changed);
}

static struct address_space *ru_path_mapping(const struct path *path)
{
	return d_inode(path->dentry)->i_mapping;
}

bool ru_path_rmap_trylock(void *path)
{
	return i_mmap_trylock_read(ru_path_mapping(path));
}

void ru_path_rmap_unlock(void *path)
{
	i_mmap_unlock_read(ru_path_mapping(path));
}

void *ru_path_next_vma(void *path, void *vma)
{
	struct rb_node *node = vma ? rb_next(&((struct vm_area_struct *)vma)->shared.rb) :
				     rb_first_cached(&ru_path_mapping(path)->i_mmap);

	return rb_entry_safe(node, struct vm_area_struct, shared.rb);
}

void *ru_file_mount(void *file)
{
	return file_user_path(file)->mnt;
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
