// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/kthread.h>
#include <linux/magic.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/pagemap.h>
#include <linux/perf_event.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/security.h>
#include <linux/stacktrace.h>
#include <linux/task_work.h>
#include <linux/uaccess.h>
#include <linux/uprobes.h>
#include <linux/userfaultfd_k.h>

#include "glue.h"

#if !defined(CONFIG_PERF_EVENTS) || !defined(CONFIG_STACKTRACE)
#error "rust_unwind needs a kernel with CONFIG_PERF_EVENTS and CONFIG_STACKTRACE"
#endif
#if defined(CONFIG_PREEMPTION) && !defined(CONFIG_TASKS_RCU)
#error "rust_unwind needs CONFIG_TASKS_RCU to unload safely: CONFIG_KPROBES selects it"
#endif

void ru_module_get(void)
{
	__module_get(THIS_MODULE);
}

void ru_module_put(void)
{
	module_put(THIS_MODULE);
}

void ru_synchronize_rcu(void)
{
	synchronize_rcu();
}

void ru_synchronize_rcu_tasks(void)
{
	synchronize_rcu_tasks();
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
	names->pid = __task_pid_nr_ns(task, PIDTYPE_TGID, pid_ns);
	names->tid = __task_pid_nr_ns(task, PIDTYPE_PID, pid_ns);
	/* The kernel pads it with zeros, and never sets its last byte. */
	static_assert(sizeof(names->comm) == TASK_COMM_LEN);
	memcpy(names->comm, ((struct task_struct *)task)->comm, TASK_COMM_LEN);
}

bool ru_task_has_user_stack(void *task)
{
	return is_user_task(task);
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

bool ru_regs_in_user_mode(void *regs)
{
	return user_mode((struct pt_regs *)regs);
}

u64 ru_regs_pc(void *regs)
{
	return instruction_pointer((struct pt_regs *)regs);
}

/* The function is kept beside the callback_head, so that each call has its exact type. */
struct ru_work {
	struct callback_head head;
	void (*function)(void *work, u64 return_address);
};
static_assert(sizeof(struct ru_work) == 3 * sizeof(void *));

static void ru_task_work_run(struct callback_head *head)
{
	container_of(head, struct ru_work, head)->function(head, _RET_IP_);
}

int ru_task_work_add(void *work, void (*function)(void *work, u64 return_address))
{
	struct ru_work *w = work;

	w->function = function;
	init_task_work(&w->head, ru_task_work_run);
	/* A kprobe may be past the thread's last look for work. An interrupt makes it look again. */
	return task_work_add(current, &w->head,
			     in_nmi() || !in_hardirq() ? TWA_NMI_CURRENT : TWA_RESUME);
}

void **ru_task_work_list(void *task)
{
	static_assert(offsetof(struct callback_head, next) == 0);
	return (void **)&((struct task_struct *)task)->task_works;
}

u64 ru_task_work_lock(void *task)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&((struct task_struct *)task)->pi_lock, flags);
	return flags;
}

void ru_task_work_unlock(void *task, u64 flags)
{
	raw_spin_unlock_irqrestore(&((struct task_struct *)task)->pi_lock, (unsigned long)flags);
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

bool ru_mm_version(void *mm, unsigned int *version)
{
	return mmap_lock_speculate_try_begin(mm, version);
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

static bool ru_is_uprobes_page(struct vm_area_struct *vma)
{
	const char *name = !vma->vm_file && vma->vm_ops && vma->vm_ops->name ?
				   vma->vm_ops->name(vma) : NULL;

	return name && !strcmp(name, "[uprobes]");
}

void ru_vma_describe(void *area, struct ru_vma *description)
{
	struct vm_area_struct *vma = area;
	/* A private mapping of /dev/zero has a file, and is anonymous all the same. */
	struct file *file = vma_is_anonymous(vma) ? NULL : vma->vm_file;

	*description = (struct ru_vma){
		.start = vma->vm_start,
		.end = vma->vm_end,
		.file_offset = (u64)vma->vm_pgoff << PAGE_SHIFT,
		.file = file,
		.vdso = !file && vma->vm_private_data ? ru_arch_vdso_image(vma) : NULL,
		.uprobes = ru_is_uprobes_page(vma),
		.accessible = vma_is_accessible(vma),
		.executable = vma->vm_flags & VM_EXEC,
		.shared = vma->vm_flags & VM_MAYSHARE,
		.device = (vma->vm_flags & (VM_IO | VM_PFNMAP)) ||
			  (file && (!S_ISREG(file_inode(file)->i_mode) ||
				    file_inode(file)->i_sb->s_magic == SECRETMEM_MAGIC)),
		.served_by_userspace = userfaultfd_armed(vma) ||
				       (file && file_inode(file)->i_sb->s_magic == FUSE_SUPER_MAGIC),
		.written = data_race(vma->anon_vma),
		.takes_breakpoints = (vma->vm_flags & (VM_HUGETLB | VM_MAYEXEC | VM_MAYSHARE |
						       VM_WRITE)) == VM_MAYEXEC,
	};
}

bool ru_vma_fault(void *vma, u64 address, bool *unlocked)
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
	struct folio *folio = filemap_get_folio(((struct file *)file)->f_mapping, offset >> PAGE_SHIFT);
	bool is_readable;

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

/* What perf.rs assumes. */
static_assert(PERF_TYPE_SOFTWARE == 1 && PERF_COUNT_SW_CPU_CLOCK == 0 && PERF_COUNT_SW_DUMMY == 9);
/* What event.rs assumes. */
static_assert(PERF_TYPE_HARDWARE == 0 && PERF_TYPE_HW_CACHE == 3 && PERF_COUNT_SW_TASK_CLOCK == 1 &&
	      PERF_COUNT_SW_CONTEXT_SWITCHES == 3 && PERF_COUNT_SW_CPU_MIGRATIONS == 4 &&
	      PERF_COUNT_SW_EMULATION_FAULTS == 8 && PERF_COUNT_SW_CGROUP_SWITCHES == 11);

static void ru_perf_overflow(struct perf_event *event, struct perf_sample_data *data,
			     struct pt_regs *regs)
{
	const struct ru_perf_target *target = event->overflow_handler_context;

	target->handler(target, data, regs);
}

u64 ru_perf_period(void *data)
{
	return ((struct perf_sample_data *)data)->period;
}

void *ru_perf_create(void *task, int cpu, const struct ru_perf_event *event, bool inherit,
		     bool on_exec, const struct ru_perf_target *target)
{
	struct perf_event_attr attr = {
		.type = event->kind,
		.size = sizeof(attr),
		.config = event->config,
		.sample_period = event->period,
		.freq = event->freq,
		.exclude_idle = event->exclude_idle,
		.exclude_user = event->exclude_user,
		.exclude_kernel = event->exclude_kernel,
		.exclude_guest = event->kind != PERF_TYPE_SOFTWARE,
		.inherit = inherit,
		.disabled = on_exec,
		.enable_on_exec = on_exec,
	};
	struct perf_event *made =
		perf_event_create_kernel_counter(&attr, cpu, task, ru_perf_overflow, (void *)target);

	/* Only the system call refuses a counter that can never interrupt. */
	if (!IS_ERR(made) && (made->pmu->capabilities & PERF_PMU_CAP_NO_INTERRUPT)) {
		perf_event_release_kernel(made);
		return ERR_PTR(-EOPNOTSUPP);
	}
	return made;
}

void ru_perf_release(void *event)
{
	perf_event_release_kernel(event);
}

bool ru_perf_task_has(void *task, u64 target, bool only_enabled)
{
	struct perf_event_context *context;
	struct perf_event *event;

	guard(rcu)();
	context = rcu_dereference(((struct task_struct *)task)->perf_event_ctxp);
	if (!context)
		return false;
	list_for_each_entry_rcu(event, &context->event_list, event_entry)
		if (event->overflow_handler_context == (void *)target &&
		    (!only_enabled || READ_ONCE(event->state) > PERF_EVENT_STATE_OFF))
			return true;
	return false;
}

static u64 ru_perf_process_mm(struct task_struct *process, u64 target)
{
	struct task_struct *thread;

	for_each_thread(process, thread)
		if (READ_ONCE(thread->mm) && ru_perf_task_has(thread, target, true))
			return (unsigned long)READ_ONCE(thread->mm);
	return 0;
}

unsigned int ru_perf_mms(u64 target, bool only_own, u64 *mms, unsigned int capacity)
{
	struct task_struct *process;
	unsigned int count = 0;

	guard(rcu)();
	/* After a vfork, the caller's address space is another process's too. */
	if (only_own && atomic_read(&current->mm->mm_users) <= get_nr_threads(current)) {
		mms[0] = ru_perf_process_mm(current, target);
		return mms[0] != 0;
	}
	for_each_process(process) {
		u64 mm = ru_perf_process_mm(process, target);

		if (mm && (!only_own || mm == (unsigned long)current->mm) && count++ < capacity)
			mms[count - 1] = mm;
	}
	return count;
}
