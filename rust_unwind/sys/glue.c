// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/hugetlb.h>
#include <linux/magic.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/pagemap.h>
#include <linux/pid_namespace.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/security.h>
#include <linux/stacktrace.h>
#include <linux/uaccess.h>
#include <linux/uprobes.h>

#include "glue.h"

#if !defined(CONFIG_PERF_EVENTS) || !defined(CONFIG_STACKTRACE)
#error "rust_unwind needs a kernel with CONFIG_PERF_EVENTS and CONFIG_STACKTRACE"
#endif

void ru_synchronize_rcu(void)
{
	synchronize_rcu();
}

bool ru_is_admin(void)
{
	return ns_capable_noaudit(&init_user_ns, CAP_SYS_ADMIN);
}

bool ru_is_dying(void)
{
	return fatal_signal_pending(current);
}

bool ru_perf_locked_down(void)
{
	return security_locked_down(LOCKDOWN_PERF);
}

unsigned int ru_cpu(void)
{
	return raw_smp_processor_id();
}

unsigned int ru_cpu_limit(void)
{
	return nr_cpu_ids;
}

bool ru_cpu_online(unsigned int cpu)
{
	return cpu < nr_cpu_ids && cpu_online(cpu);
}

u64 ru_now(void)
{
	return ktime_get_mono_fast_ns();
}

void ru_sleep_us(unsigned int microseconds)
{
	usleep_range(microseconds, 2 * microseconds);
}

unsigned int ru_gfp_no_retry(void)
{
	return (__force unsigned int)__GFP_NORETRY;
}

void *ru_memcg_get(void)
{
	return get_mem_cgroup_from_mm(current->mm);
}

void ru_memcg_put(void *memcg)
{
	mem_cgroup_put(memcg);
}

void *ru_memcg_set_active(void *memcg)
{
	return set_active_memcg(memcg);
}

void *ru_task_find(unsigned int tid)
{
	guard(rcu)();
	return get_pid_task(find_vpid(tid), PIDTYPE_PID);
}

void ru_task_names(void *task, void *pid_ns, struct ru_task_names *names)
{
	/* Near the end of its exit, a task has only these numbers left. */
	bool is_global = pid_ns == &init_pid_ns;

	names->pid = is_global ? task_tgid_nr(task) : __task_pid_nr_ns(task, PIDTYPE_TGID, pid_ns);
	names->tid = is_global ? task_pid_nr(task) : __task_pid_nr_ns(task, PIDTYPE_PID, pid_ns);
	/* The kernel pads it with zeros, and never sets its last byte. */
	static_assert(sizeof(names->comm) == TASK_COMM_LEN);
	memcpy(names->comm, ((struct task_struct *)task)->comm, TASK_COMM_LEN);
}

bool ru_task_has_user_stack(void *task)
{
	struct task_struct *t = task;

	return READ_ONCE(t->mm) && !(READ_ONCE(t->flags) & (PF_KTHREAD | PF_USER_WORKER | PF_EXITING));
}

u64 ru_task_exec_id(void *task)
{
	return READ_ONCE(((struct task_struct *)task)->self_exec_id);
}

unsigned int ru_task_cpu(void *task)
{
	return task_cpu(task);
}

bool ru_task_on_cpu(void *task)
{
	return smp_load_acquire(&((struct task_struct *)task)->on_cpu);
}

u64 ru_task_switches(void *task)
{
	struct task_struct *t = task;

	return READ_ONCE(t->nvcsw) + READ_ONCE(t->nivcsw);
}

void ru_task_lock(void *task)
{
	task_lock(task);
}

void ru_task_unlock(void *task)
{
	task_unlock(task);
}

void *ru_task_mm(void *task)
{
	return READ_ONCE(((struct task_struct *)task)->mm);
}

u64 ru_task_altstack(void *task, u64 *size)
{
	struct task_struct *t = task;

	*size = READ_ONCE(t->sas_ss_size);
	return READ_ONCE(t->sas_ss_sp);
}

unsigned int ru_task_kernel_stack(void *task, u64 *entries, unsigned int capacity)
{
	return stack_trace_save_tsk(task, (unsigned long *)entries, capacity, 0);
}

unsigned int ru_kernel_stack(u64 *entries, unsigned int capacity)
{
	return stack_trace_save((unsigned long *)entries, capacity, 0);
}

#ifdef CONFIG_UPROBES
/* Another thread may free its uprobe state at any time, so these reads tolerate faults. */
#define peek(to, from) (!copy_from_kernel_nofault(&(to), &(from), sizeof(to)))

u64 ru_uprobe_stepping_address(void *task)
{
	struct uprobe_task *utask = READ_ONCE(((struct task_struct *)task)->utask);
	struct uprobe *active;
	u64 address;

	if (utask && peek(active, utask->active_uprobe) && active && peek(address, utask->vaddr))
		return address;
	return 0;
}

void *ru_uretprobe_first(void *task)
{
	struct uprobe_task *utask = READ_ONCE(((struct task_struct *)task)->utask);
	void *first;

	return utask && peek(first, utask->return_instances) ? first : NULL;
}

bool ru_uretprobe_read(void **instance, struct ru_uretprobe *probe)
{
	struct return_instance *ri = *instance;

	return ri && peek(probe->sp, ri->stack) &&
	       peek(probe->return_address, ri->orig_ret_vaddr) && peek(*instance, ri->next);
}
#else
u64 ru_uprobe_stepping_address(void *task)
{
	return 0;
}

void *ru_uretprobe_first(void *task)
{
	return NULL;
}

bool ru_uretprobe_read(void **instance, struct ru_uretprobe *probe)
{
	return false;
}
#endif

void ru_file_identity(void *file, struct ru_file_identity *identity)
{
	struct inode *inode = file_inode(file);
	struct timespec64 changed = inode_get_ctime(inode);

	*identity = (struct ru_file_identity){
		.device = inode->i_sb->s_dev,
		.inode = inode->i_ino,
		.generation = inode->i_generation,
		.size = i_size_read(inode),
		.changed_ns = timespec64_to_ns(&changed),
	};
}

bool ru_file_is_unlinked_and_read_only(void *file)
{
	struct file *f = file;

	return d_unlinked(f->f_path.dentry) && !(f->f_mode & (FMODE_WRITE | FMODE_BACKING));
}

void *ru_file_try_get(void *file)
{
	struct file *f = file;

	return get_file_active(&f);
}

bool ru_file_is_device(void *file)
{
	struct inode *inode = file_inode(file);

	return !S_ISREG(inode->i_mode) || inode->i_sb->s_magic == SECRETMEM_MAGIC ||
	       mapping_inaccessible(((struct file *)file)->f_mapping);
}

bool ru_file_is_fuse(void *file)
{
	return file_inode(file)->i_sb->s_magic == FUSE_SUPER_MAGIC;
}

bool ru_file_is_unnamed_hugetlb(void *file)
{
	return is_file_hugepages((struct file *)file) && !READ_ONCE(file_inode(file)->i_nlink);
}

bool ru_file_is_mapped_at(void *file, u64 offset, u64 address)
{
	struct folio *folio;
	struct page *page;
	bool is_mapped;

	if (get_user_pages_fast_only(address & PAGE_MASK, 1, 0, &page) != 1)
		return false;
	folio = page_folio(page);
	is_mapped = READ_ONCE(folio->mapping) == ((struct file *)file)->f_mapping &&
		    page_pgoff(folio, page) == offset >> PAGE_SHIFT;
	folio_put(folio);
	return is_mapped;
}

bool ru_file_rmap_trylock(void *file)
{
	return i_mmap_trylock_read(((struct file *)file)->f_mapping);
}

void ru_file_rmap_unlock(void *file)
{
	i_mmap_unlock_read(((struct file *)file)->f_mapping);
}

bool ru_file_is_roots(void *file)
{
	return uid_eq(file_inode(file)->i_uid, GLOBAL_ROOT_UID);
}

void ru_file_get_paths(void *file, void *real, void *shown)
{
	*(struct path *)real = ((struct file *)file)->f_path;
	*(struct path *)shown = *file_user_path(file);
	path_get(real);
	path_get(shown);
}

bool ru_file_read_cached(void *file, u64 offset, void *to, unsigned int size)
{
	struct address_space *mapping = ((struct file *)file)->f_mapping;
	struct folio *folio;
	bool is_readable;

	/* A large folio may reach past the last page of its file. */
	if ((offset & PAGE_MASK) >= i_size_read(mapping->host) || ru_file_is_device(file))
		return false;
	folio = filemap_get_folio(mapping, offset >> PAGE_SHIFT);
	if (IS_ERR(folio))
		return false;
	is_readable = folio_test_uptodate(folio) && !folio_contain_hwpoisoned_page(folio);
	if (is_readable)
		memcpy_from_folio(to, folio, offset_in_folio(folio, offset), size);
	folio_put(folio);
	return is_readable;
}

int ru_path_fuse_permission(void *path)
{
	struct inode *inode = d_inode(((struct path *)path)->dentry);

	if (inode->i_sb->s_magic != FUSE_SUPER_MAGIC)
		return 0;
	return inode_permission(&nop_mnt_idmap, inode, MAY_OPEN);
}

void *ru_path_open(void *path)
{
	/* O_NONBLOCK: do not wait for the holder of a lease. */
	return dentry_open(path, O_RDONLY | O_LARGEFILE | O_NONBLOCK, current_cred());
}
