// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/pagemap.h>
#include <linux/pkeys.h>
#include <linux/uaccess.h>
#include <linux/userfaultfd_k.h>

#include "../glue.h"
#include "compat.h"

#if defined(CONFIG_SMP) && !defined(CONFIG_PER_VMA_LOCK)
#error "rust_unwind needs CONFIG_PER_VMA_LOCK, which every SMP kernel of its architectures has"
#endif

unsigned int ru_mm_sequence(struct mm_struct *mm)
{
	smp_rmb();
#ifdef CONFIG_PER_VMA_LOCK
	return raw_read_seqcount(&mm->mm_lock_seq);
#else
	return 1;
#endif
}

void ru_vma_copy(struct vm_area_struct *vma, struct ru_vma_snapshot *copy)
{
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

bool ru_vma_find(struct mm_struct *mm, u64 address, struct ru_vma_snapshot *copy)
{
	MA_STATE(state, &mm->mm_mt, address, address);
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

bool ru_file_is_mapped_at(struct file *file, u64 offset, u64 address)
{
	struct folio *folio;
	struct page *page;
	bool is_mapped;

	if (get_user_pages_fast_only(address & PAGE_MASK, 1, 0, &page) != 1)
		return false;
	folio = page_folio(page);
	is_mapped = READ_ONCE(folio->mapping) == file->f_mapping &&
		    page_pgoff(folio, page) == offset >> PAGE_SHIFT;
	folio_put(folio);
	return is_mapped;
}
