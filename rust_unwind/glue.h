/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The kernel's macros, inline functions and fields, as functions that Rust can call.
 * bindgen reads this file, so it includes nothing.
 */
#ifndef RUST_UNWIND_GLUE_H
#define RUST_UNWIND_GLUE_H

typedef unsigned long long ru_u64;

struct address_space;
struct callback_head;
struct cgroup;
struct file;
struct kprobe;
struct mem_cgroup;
struct mm_struct;
struct path;
struct perf_event;
struct pid_namespace;
struct pt_regs;
struct return_instance;
struct rust_unwind_work;
struct task_struct;
struct vfsmount;
struct vm_area_struct;
struct workqueue_struct;

/* arch/NAME/glue.c. The first two fill general, and return the PC. */
ru_u64 ru_arch_general(struct pt_regs *regs, ru_u64 *general, ru_u64 *flags);
ru_u64 ru_arch_registers(struct task_struct *task, ru_u64 *general, _Bool *compat);
ru_u64 ru_arch_thread_pointer(struct task_struct *task);
const void *ru_arch_vdso_image(struct mm_struct *mm, ru_u64 start, void *private_data);

/* Each of these is in the one folder of arch/ that calls it. */
_Bool ru_x86_has_smap(void);
ru_u64 ru_x86_swap_pc(struct pt_regs *regs, ru_u64 pc);
_Bool ru_arm64_emulates_pan(void);
ru_u64 ru_arm64_vector_length(struct task_struct *task);
_Bool ru_s390_emulates_branches(void);
void *ru_s390_psw(struct pt_regs *regs);
const void *ru_s390_kprobe_instruction(struct kprobe *kp);
const void *ru_s390_uprobe_instruction(void);
ru_u64 ru_s390_swap_uprobe_vaddr(ru_u64 address);

/* sys/glue.c */
unsigned int ru_session_memory_mib(void);
_Bool ru_is_admin(void);
_Bool ru_is_dying(void);
_Bool ru_perf_locked_down(void);
_Bool ru_cpu_online(unsigned int cpu);
unsigned int ru_gfp_no_retry(void);
_Bool ru_is_module_address(ru_u64 address);

/* sys/bpf_glue.c */
int ru_kfuncs_register(void);

/* sys/caller_glue.c. The first two are as in include/rust_unwind_stack.h. */
struct ru_build_id_frame {
	int status;
	unsigned char build_id[20];
	ru_u64 offset_or_address;
};

struct ru_stack {
	ru_u64 cookie;
	const ru_u64 *addresses;
	const struct ru_build_id_frame *build_ids;
	unsigned int depth;
	unsigned int end;
	unsigned int pid;
	unsigned int tid;
};

struct ru_caller_context {
	_Bool are_interrupts_off;
	_Bool has_interrupted_user_mode;
};

/* Each returns a negative errno if it fails. The subscriber is what subscribe has stored. */
struct ru_caller_ops {
	int (*subscribe)(struct rust_unwind_work *work, void **subscriber);
	/* Returns 1 if the thread's walk was queued already. Preemption is off. */
	int (*request)(void *subscriber, const struct ru_caller_context *context, ru_u64 *cookie);
	void (*unsubscribe)(void *subscriber);
	/* Fills one of the arrays, and of stack the cookie, the depth and the end. */
	int (*walk)(struct rust_unwind_work *work, void *frames, unsigned int capacity,
		    _Bool has_build_ids, struct ru_stack *stack);
};

void ru_callers_register(const struct ru_caller_ops *ops);
int ru_caller_walk(struct rust_unwind_work *work, void *frames, unsigned int capacity,
		   _Bool has_build_ids, struct ru_stack *stack);
/* It is under RCU, and NULL once the work is being cancelled. */
void *ru_caller_subscriber(struct rust_unwind_work *work);
void ru_caller_call(struct rust_unwind_work *work, const struct ru_stack *stack);

/* sys/cgroup_glue.c */
struct cgroup *ru_cgroup_get(int descriptor);
void ru_cgroup_put(struct cgroup *cgroup);
_Bool ru_cgroup_has(struct cgroup *cgroup, struct task_struct *task);
/* Returns the length of the path, or 0 if it does not fit. */
unsigned int ru_cgroup_path(struct task_struct *task, unsigned char *path, unsigned int size);
struct mem_cgroup *ru_memcg_get(void);
void ru_memcg_put(struct mem_cgroup *memcg);
struct mem_cgroup *ru_memcg_set_active(struct mem_cgroup *memcg);

/* sys/cpu_timer_glue.c. Starting and stopping apply to the timer of the caller's CPU. */
struct ru_timers;
struct ru_timer_ops {
	/* Returns the next expiry, or 0 for none. */
	ru_u64 (*expire)(const struct ru_timer_ops *ops, struct pt_regs *regs);
};

struct ru_timers *ru_timers_create(const struct ru_timer_ops *ops);
void ru_timer_start(struct ru_timers *timers, ru_u64 expires);
_Bool ru_timer_is_queued(struct ru_timers *timers);
void ru_timer_stop(struct ru_timers *timers);
void ru_timers_destroy(struct ru_timers *timers);

/* sys/file_glue.c */
struct ru_file_identity {
	ru_u64 device;
	ru_u64 inode;
	ru_u64 generation;
	ru_u64 size;
	ru_u64 changed_ns;
};

struct ru_file_kind {
	_Bool is_regular;
	_Bool is_secretmem;
	_Bool is_inaccessible;
	_Bool is_fuse;
	_Bool is_hugetlb;
	_Bool has_links;
	_Bool is_roots;
};

struct ru_file_identity ru_file_identity(struct file *file);
struct ru_file_kind ru_file_kind(struct file *file);
_Bool ru_file_is_unlinked_and_read_only(struct file *file);
void ru_file_get_paths(struct file *file, struct path *real, struct path *shown);
/* The mount that the file was opened through, above any overlay. */
struct vfsmount *ru_file_mount(struct file *file);
struct address_space *ru_file_mapping(struct file *file);
/* The bytes must lie in one page. */
_Bool ru_file_read_cached(struct file *file, ru_u64 offset, void *to, unsigned int size);
struct address_space *ru_path_mapping(const struct path *path);
ru_u64 ru_path_changed_ns(const struct path *path);
_Bool ru_path_is_fuse(const struct path *path);
int ru_path_permission(const struct path *path);
struct file *ru_path_open(const struct path *path);
_Bool ru_rmap_trylock(struct address_space *mapping);
void ru_rmap_unlock(struct address_space *mapping);
/* The VMA in i_mmap that follows vma, or the first for NULL. */
struct vm_area_struct *ru_rmap_next(struct address_space *mapping, struct vm_area_struct *vma);

/* sys/interrupt_glue.c */
_Bool ru_regs_in_user_mode(struct pt_regs *regs);
ru_u64 ru_regs_pc(struct pt_regs *regs);
_Bool ru_regs_irqs_off(struct pt_regs *regs);
/* Whether the running handler has interrupted a softirq or another handler. */
_Bool ru_in_nested_interrupt(void);
_Bool ru_in_task(void);
void ru_call_on_cpu(unsigned int cpu, void (*function)(void *data, struct pt_regs *regs),
		    void *data);

/* sys/misc_device_glue.c. Each returns 0 or a negative errno. The state is what open has stored. */
struct ru_device_ops {
	int (*open)(void **state);
	int (*ioctl)(void *state, unsigned int command, ru_u64 argument);
	void (*release)(void *state);
};

int ru_device_register(const struct ru_device_ops *ops);
void ru_device_deregister(void);

/* sys/mm_glue.c */
void ru_mm_use(struct mm_struct *mm);
void ru_mm_unuse(struct mm_struct *mm);
ru_u64 ru_mm_initial_sp(struct mm_struct *mm);
ru_u64 ru_mm_code_start(struct mm_struct *mm);
int ru_mm_users(struct mm_struct *mm);
unsigned int ru_mm_map_count(struct mm_struct *mm);
_Bool ru_mm_has_xol_area(struct mm_struct *mm);
_Bool ru_mm_next_vma(struct mm_struct *mm, ru_u64 *start, ru_u64 *end, _Bool *executable);
/* Takes a read fault. Returns false if that failed. */
_Bool ru_vma_fault(struct vm_area_struct *vma, ru_u64 address, _Bool *unlocked);
void ru_pagefault_disable(void);
void ru_pagefault_enable(void);
ru_u64 ru_copy_from_user(void *to, ru_u64 from, ru_u64 size);

/* sys/perf_glue.c */
struct ru_perf_ops {
	/* raw is a tracepoint's struct trace_entry, or NULL. */
	void (*overflow)(const struct ru_perf_ops *ops, struct pt_regs *regs, ru_u64 period,
			 _Bool is_throttled, const void *raw);
};

/* As in struct perf_event_attr, whose bit-fields depend on the byte order. */
struct ru_perf_attributes {
	unsigned int kind;
	ru_u64 config[4];
	ru_u64 period;
	_Bool freq;
	_Bool wants_raw;
	_Bool exclude_user;
	_Bool exclude_kernel;
	_Bool exclude_guest;
	_Bool inherit;
	_Bool disabled;
	_Bool enable_on_exec;
};

int ru_perf_allow_kernel(void);
int ru_perf_allow_cpu(void);
int ru_perf_allow_tracepoint(void);
struct perf_event *ru_perf_create(struct task_struct *task, int cpu,
				  const struct ru_perf_attributes *attributes,
				  const struct ru_perf_ops *ops);
/* The kernel's own, which its crate has no binding for. */
int perf_event_release_kernel(struct perf_event *event);
_Bool ru_perf_can_interrupt(struct perf_event *event);
_Bool ru_perf_is_counter(struct perf_event *event);
_Bool ru_perf_is_dynamic_probe(struct perf_event *event);
_Bool ru_perf_is_sched_switch(struct perf_event *event);
_Bool ru_trace_entry_irqs_off(const void *raw);
_Bool ru_perf_is_off(struct perf_event *event);
unsigned int ru_perf_pmu_type(struct perf_event *event);
_Bool ru_perf_task_has(struct task_struct *task, const struct ru_perf_ops *ops);

/* sys/poll_glue.c */
int ru_poll(struct file *file, unsigned int timeout_ms, ru_u64 *time);

/* sys/probe_glue.c */
struct ru_probe;
struct ru_probe_ops {
	_Bool (*wants_current)(const struct ru_probe_ops *ops);
	_Bool (*wants_space)(const struct ru_probe_ops *ops, struct mm_struct *mm);
	/* Returns whether the breakpoint is wanted. */
	_Bool (*uprobe_hit)(const struct ru_probe_ops *ops, struct pt_regs *regs, ru_u64 offset);
	/* Returns whether the instruction is to be skipped. */
	_Bool (*kprobe_hit)(const struct ru_probe_ops *ops, struct pt_regs *regs, struct kprobe *kp,
			    ru_u64 address, _Bool is_entry);
	void (*kretprobe_hit)(const struct ru_probe_ops *ops, struct pt_regs *regs, ru_u64 address);
};

/* The result is for kfree. */
struct ru_probe *ru_probe_new(const struct ru_probe_ops *ops);
int ru_uprobe_register(struct ru_probe *probe, struct file *file, ru_u64 offset, ru_u64 semaphore);
int ru_kprobe_register(struct ru_probe *probe, ru_u64 address, _Bool disabled, _Bool post_handler);
int ru_kretprobe_register(struct ru_probe *probe, ru_u64 address, unsigned int active_calls);
_Bool ru_kprobes_locked_down(void);
_Bool ru_kprobe_is_ftrace(struct ru_probe *probe);
int ru_kprobe_enable(struct ru_probe *probe);
ru_u64 ru_kprobe_missed(struct ru_probe *probe);
void ru_uprobes_unregister(struct ru_probe **probes, unsigned int count);
void ru_kprobes_unregister(struct ru_probe **probes, unsigned int count);
void ru_kretprobes_unregister(struct ru_probe **probes, unsigned int count);
struct pt_regs *ru_user_regs(void);

/* sys/sched_glue.c. The walk of threads stops, and returns false, once visit has. */
_Bool ru_for_each_thread(_Bool only_own_process,
			 _Bool (*visit)(void *data, struct task_struct *task), void *data);
int ru_own_thread_count(void);
void ru_sched_yield_if_due(void);
struct task_struct *ru_task_next(unsigned int *global_tid);
unsigned int ru_task_global_pid(struct task_struct *task);
unsigned int ru_task_cpu(struct task_struct *task);
ru_u64 ru_task_switches(struct task_struct *task);
_Bool ru_task_on_cpu(struct task_struct *task);
unsigned int ru_task_state(struct task_struct *task);
_Bool ru_task_is_queued(struct task_struct *task);
_Bool ru_task_is_in_iowait(struct task_struct *task);
_Bool ru_task_is_exiting(struct task_struct *task);

/* sys/task_glue.c */
struct ru_task_names {
	unsigned int pid;
	unsigned int tid;
	unsigned char comm[16];
};

struct ru_uretprobe {
	ru_u64 sp;
	ru_u64 return_address;
};

struct task_struct *ru_task_find(unsigned int tid);
void ru_task_names(struct task_struct *task, struct pid_namespace *ns, struct ru_task_names *names);
_Bool ru_task_has_user_stack(struct task_struct *task);
ru_u64 ru_task_runtime(struct task_struct *task);
ru_u64 ru_task_exec_id(struct task_struct *task);
unsigned int ru_task_process(struct task_struct *task, ru_u64 *start_time);
void ru_task_lock(struct task_struct *task);
void ru_task_unlock(struct task_struct *task);
struct mm_struct *ru_task_mm(struct task_struct *task);
ru_u64 ru_task_altstack(struct task_struct *task, ru_u64 *size);
unsigned int ru_task_kernel_stack(struct task_struct *task, ru_u64 *entries, unsigned int capacity);
unsigned int ru_kernel_stack(ru_u64 *entries, unsigned int capacity);
ru_u64 ru_uprobe_stepping_address(struct task_struct *task);
struct return_instance *ru_uretprobe_first(struct task_struct *task);
_Bool ru_uretprobe_read(struct return_instance **instance, struct ru_uretprobe *probe);

/* sys/task_work_glue.c */
void ru_task_work_init(struct callback_head *head,
		       void (*function)(struct callback_head *head, ru_u64 return_address));
struct callback_head **ru_task_work_list(struct task_struct *task);
ru_u64 ru_task_work_lock(struct task_struct *task);
void ru_task_work_unlock(struct task_struct *task, ru_u64 flags);
void ru_notify_resume(void);
void ru_sync_resume_interrupts(void);

/* sys/tracepoint_glue.c. Each has the task or the value that its hook passes on. */
enum ru_tracepoint {
	RU_TASK_NEWTASK, /* the new task */
	RU_SCHED_PREPARE_EXEC, /* whether the effective user and group stay */
	RU_TASK_RENAME, /* only in an exec */
	RU_SCHED_PROCESS_EXEC, /* whether the task is dumpable */
	RU_SCHED_SWITCH, /* the next task */
	RU_SCHED_ENTRY,
	RU_SCHED_EXIT, /* the hook's return address, or 0 if there was no switch */
	RU_SCHED_WAKING, /* the task that is woken */
	RU_IRQ_HANDLER_EXIT, /* the handler's function */
	RU_CPUHP_EXIT,
};

/* To kCFI, an enum would not be the integer that Rust takes. */
struct ru_tracepoint_ops {
	void (*hit)(const struct ru_tracepoint_ops *ops, unsigned int tracepoint,
		    struct task_struct *task, ru_u64 value);
};

int ru_tracepoint_hook(enum ru_tracepoint tracepoint, const struct ru_tracepoint_ops *ops);
void ru_tracepoint_unhook(enum ru_tracepoint tracepoint, const struct ru_tracepoint_ops *ops);
void ru_tracepoint_synchronize(void);

/* sys/unload_glue.c */
void ru_module_get(void);
void ru_module_put(void);
void ru_synchronize_rcu_tasks(void);
struct workqueue_struct *ru_workqueue_create(void);

/* sys/vma_glue.c */
struct ru_vma_snapshot {
	struct vm_area_struct *vma;
	struct mm_struct *mm;
	struct file *file;
	void *private_data;
	/* The range that the maple tree has it at. During a split or a merge, its own differs. */
	ru_u64 start;
	ru_u64 end;
	ru_u64 own_start;
	ru_u64 own_end;
	ru_u64 file_offset;
	/* The sequence of the last writer that locked it. */
	unsigned int lock_sequence;
	_Bool attached;
	_Bool accessible;
	/* Neither a protection key nor a guard region stands in the way of a read. */
	_Bool freely_readable;
	_Bool executable;
	_Bool shared;
	_Bool io;
	_Bool userfaultfd;
	_Bool written;
	_Bool takes_breakpoints;
};

/* mm_lock_seq is odd while mmap_lock is held for writing, and always on a kernel for one CPU. */
unsigned int ru_mm_sequence(struct mm_struct *mm);
/* These two follow no pointer of the VMA's. */
void ru_vma_copy(struct vm_area_struct *vma, struct ru_vma_snapshot *copy);
_Bool ru_vma_find(struct mm_struct *mm, ru_u64 address, struct ru_vma_snapshot *copy);
/* Copies the first bytes of a vm_special_mapping's name. It tolerates any pointer. */
_Bool ru_special_mapping_name(void *private_data, unsigned char *name, unsigned int size);
/* Whether the running task's page table has that page of the file there. It takes no lock. */
_Bool ru_file_is_mapped_at(struct file *file, ru_u64 offset, ru_u64 address);

#endif
