/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The kernel's macros and inline functions, as functions that Rust can call.
 * bindgen reads this file, so it includes nothing: kernel types are void pointers.
 */
#ifndef RUST_UNWIND_GLUE_H
#define RUST_UNWIND_GLUE_H

typedef unsigned long long ru_u64;

/* Each returns 0 or a negative errno. The state is what open has stored. */
struct ru_device_operations {
	int (*open)(void **state);
	int (*ioctl)(void *state, unsigned int command, ru_u64 argument);
	void (*release)(void *state);
};

int ru_device_register(const struct ru_device_operations *operations);
void ru_device_deregister(void);
unsigned int ru_session_memory_mib(void);
void ru_module_get(void);
void ru_module_put(void);
void ru_synchronize_rcu_tasks(void);
void *ru_workqueue_create(void);
void ru_workqueue_destroy(void *workqueue);

void ru_synchronize_rcu(void);
_Bool ru_is_admin(void);
_Bool ru_is_dying(void);
_Bool ru_perf_locked_down(void);
unsigned int ru_cpu(void);
unsigned int ru_cpu_limit(void);
_Bool ru_cpu_online(unsigned int cpu);
ru_u64 ru_now(void);
void ru_sleep_us(unsigned int microseconds);
unsigned int ru_gfp_no_retry(void);
void *ru_memcg_get(void);
void ru_memcg_put(void *memcg);
void *ru_memcg_set_active(void *memcg);

/*
 * Each architecture's file has the first five, and those of the others that its Rust file uses.
 * The first two fill GENERAL_REGISTERS and REGISTER_COUNT words of general, and return the PC.
 */
ru_u64 ru_arch_general(void *regs, ru_u64 *general, ru_u64 *flags);
ru_u64 ru_arch_registers(void *task, ru_u64 *general, _Bool *compat);
ru_u64 ru_arch_thread_pointer(void *task);
_Bool ru_arch_irqs_off(void *regs);
const void *ru_arch_vdso_image(void *mm, ru_u64 start, void *private_data);
_Bool ru_arch_can_read_inline(void);
ru_u64 ru_arch_vector_length(void *task);
ru_u64 ru_arch_get_user(ru_u64 address, ru_u64 on_fault);

struct ru_task_names {
	unsigned int pid;
	unsigned int tid;
	unsigned char comm[16];
};

void *ru_task_find(unsigned int tid);
void ru_task_names(void *task, void *pid_ns, struct ru_task_names *names);
_Bool ru_task_has_user_stack(void *task);
ru_u64 ru_task_exec_id(void *task);
unsigned int ru_task_cpu(void *task);
_Bool ru_task_on_cpu(void *task);
ru_u64 ru_task_switches(void *task);
void ru_task_lock(void *task);
void ru_task_unlock(void *task);
void *ru_task_mm(void *task);
ru_u64 ru_task_altstack(void *task, ru_u64 *size);
unsigned int ru_task_kernel_stack(void *task, ru_u64 *entries, unsigned int capacity);
unsigned int ru_kernel_stack(ru_u64 *entries, unsigned int capacity);

_Bool ru_regs_in_user_mode(void *regs);
ru_u64 ru_regs_pc(void *regs);
/* Whether the running handler has interrupted a softirq or another handler. */
_Bool ru_in_nested_interrupt(void);
void ru_call_on_cpu(unsigned int cpu, void (*function)(void *data, void *regs), void *data);

/* The context of timers begins with this. It returns the next expiry, or 0 for none. */
struct ru_timer_target {
	ru_u64 (*expire)(const struct ru_timer_target *target, void *regs);
};

/* There is a timer for each CPU. Starting and stopping apply to the caller's. */
void *ru_timers_create(const struct ru_timer_target *target);
void ru_timer_start(void *timers, ru_u64 expires);
_Bool ru_timer_is_queued(void *timers);
void ru_timer_stop(void *timers);
void ru_timers_destroy(void *timers);

void ru_task_work_init(void *work, void (*function)(void *work, ru_u64 return_address));
void **ru_task_work_list(void *task);
ru_u64 ru_task_work_lock(void *task);
void ru_task_work_unlock(void *task, ru_u64 flags);
void ru_notify_resume(void);
void ru_sync_resume_interrupts(void);

struct ru_uretprobe {
	ru_u64 sp;
	ru_u64 return_address;
};

ru_u64 ru_uprobe_stepping_address(void *task);
void *ru_uretprobe_first(void *task);
_Bool ru_uretprobe_read(void **instance, struct ru_uretprobe *probe);

struct ru_vma_snapshot {
	void *vma;
	void *mm;
	void *file;
	void *private_data;
	/* The range that the tree has it at. During a split or a merge, its own differs. */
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

void *ru_mm_get(void *task);
void ru_mm_put(void *mm);
void ru_mm_grab(void *mm);
void ru_mm_drop(void *mm);
void ru_mm_use(void *mm);
void ru_mm_unuse(void *mm);
/* It is odd while the mmap lock is held for writing, and always on a kernel for one CPU. */
unsigned int ru_mm_sequence(void *mm);
ru_u64 ru_mm_initial_sp(void *mm);
ru_u64 ru_mm_code_start(void *mm);
_Bool ru_mm_next_vma(void *mm, ru_u64 *start, ru_u64 *end, _Bool *executable);
/* These two follow no pointer of the VMA's. */
void ru_vma_copy(void *vma, struct ru_vma_snapshot *copy);
_Bool ru_vma_find(void *mm, ru_u64 address, struct ru_vma_snapshot *copy);
/* Copies the first bytes of its name. It tolerates any pointer. */
_Bool ru_special_mapping_name(void *private_data, unsigned char *name, unsigned int size);
/* Takes a read fault. Returns false if that failed. */
_Bool ru_vma_fault(void *vma, ru_u64 address, _Bool *unlocked);

void ru_pagefault_disable(void);
void ru_pagefault_enable(void);
ru_u64 ru_copy_from_user(void *to, ru_u64 from, ru_u64 size);

struct ru_file_identity {
	ru_u64 device;
	ru_u64 inode;
	ru_u64 generation;
	ru_u64 size;
	ru_u64 changed_ns;
};

void ru_file_identity(void *file, struct ru_file_identity *identity);
_Bool ru_file_is_unlinked_and_read_only(void *file);
/* Takes a count, unless the last one is gone. */
void *ru_file_try_get(void *file);
/* Secret memory and a virtual machine's own count as devices. */
_Bool ru_file_is_device(void *file);
_Bool ru_file_is_fuse(void *file);
_Bool ru_file_is_unnamed_hugetlb(void *file);
/* Whether the running task's page table has that page of the file there. It takes no lock. */
_Bool ru_file_is_mapped_at(void *file, ru_u64 offset, ru_u64 address);
_Bool ru_file_rmap_trylock(void *file);
void ru_file_rmap_unlock(void *file);
_Bool ru_file_is_roots(void *file);
void ru_file_get_paths(void *file, void *real, void *shown);
/* The bytes must lie in one page. */
_Bool ru_file_read_cached(void *file, ru_u64 offset, void *to, unsigned int size);
int ru_path_fuse_permission(void *path);
void *ru_path_open(void *path);
int ru_poll(void *file, unsigned int timeout_ms, ru_u64 *time);
/* These three are of the path's inode. */
ru_u64 ru_path_changed_ns(void *path);
_Bool ru_path_rmap_trylock(void *path);
void ru_path_rmap_unlock(void *path);
/* The mapping of the path's inode that follows vma, or the first for NULL. Under the rmap lock. */
void *ru_path_next_vma(void *path, void *vma);
/* The mount that it was opened through, above any overlay. */
void *ru_file_mount(void *file);

/* An event's context begins with this. */
struct ru_perf_target {
	void (*handler)(const struct ru_perf_target *target, void *event, void *data, void *regs);
};

/* As in struct perf_event_attr. */
struct ru_perf_attributes {
	unsigned int kind;
	ru_u64 config;
	ru_u64 period;
	_Bool freq;
	_Bool exclude_user;
	_Bool exclude_kernel;
	_Bool inherit;
	_Bool on_exec;
};

int ru_perf_allow_kernel(void);
int ru_perf_allow_cpu(void);
int ru_perf_allow_tracepoint(void);
void *ru_perf_create(void *task, int cpu, const struct ru_perf_attributes *attributes,
		     const struct ru_perf_target *target);
void ru_perf_release(void *event);
ru_u64 ru_perf_period(void *data);
_Bool ru_perf_is_throttled(void *event);
_Bool ru_perf_is_off(void *event);
unsigned int ru_perf_pmu_type(void *event);
_Bool ru_perf_task_has(void *task, ru_u64 target);

/* With the argument that its hook passes on. */
enum ru_tracepoint {
	RU_TASK_NEWTASK, /* the new task */
	RU_SCHED_PREPARE_EXEC, /* null if the effective user or group changes */
	RU_TASK_RENAME, /* only in an exec */
	RU_SCHED_PROCESS_EXEC, /* null if the task is not dumpable */
	RU_SCHED_SWITCH, /* the next task */
	RU_SCHED_ENTRY,
	RU_SCHED_EXIT, /* null if there was no switch */
	RU_IRQ_HANDLER_EXIT, /* the handler's function */
};

/* The context of a hook begins with this. To kCFI, an enum would not be the integer that Rust takes. */
struct ru_tracepoint_target {
	void (*hit)(const struct ru_tracepoint_target *target, unsigned int tracepoint, void *argument,
		    ru_u64 caller);
};

int ru_tracepoint_hook(enum ru_tracepoint tracepoint, const struct ru_tracepoint_target *target);
void ru_tracepoint_unhook(enum ru_tracepoint tracepoint, const struct ru_tracepoint_target *target);
void ru_tracepoint_synchronize(void);

/* It stops, and returns false, once visit has. */
_Bool ru_for_each_thread(_Bool only_own_process, _Bool (*visit)(void *data, void *task), void *data);
/* Whether more than its process uses the caller's address space, as after a vfork. */
_Bool ru_mm_has_other_users(void);
_Bool ru_task_is_being_forked(void *task);
_Bool ru_task_is_queued(void *task);
_Bool ru_task_is_exiting(void *task);
void ru_sched_yield_if_due(void);
_Bool ru_is_module_address(ru_u64 address);
unsigned int ru_task_global_tid(void *task);
unsigned int ru_task_global_pid(void *task);
_Bool ru_task_is_runnable(void *task);
void *ru_task_next(unsigned int *global_tid);
void *ru_cgroup_get(int descriptor);
void ru_cgroup_put(void *cgroup);
_Bool ru_cgroup_has(void *cgroup, void *task);

/* A probe's context begins with this. */
struct ru_probe_target {
	_Bool (*wants_current)(const struct ru_probe_target *target);
	_Bool (*wants_space)(const struct ru_probe_target *target, void *mm);
	void (*hit)(const struct ru_probe_target *target, void *regs, ru_u64 address, _Bool entry);
};

void *ru_uprobe_attach(void *file, ru_u64 offset, const struct ru_probe_target *target);
/* With active_calls, it probes the function's returns. */
void *ru_kprobe_attach(ru_u64 address, unsigned int active_calls,
		       const struct ru_probe_target *target);
void ru_uprobes_detach(void **probes, unsigned int count);
void ru_kprobes_detach(void **probes, unsigned int count);
void ru_kretprobes_detach(void **probes, unsigned int count);
void ru_probe_free(void *probe);
ru_u64 ru_kprobe_missed(void *probe);
void *ru_user_regs(void);
_Bool ru_read_kernel_nofault(void *to, ru_u64 from, ru_u64 size);
_Bool ru_read_user_nofault(void *to, ru_u64 from, ru_u64 size);

#endif
