/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* All that the module has to spell differently for some series of Linux. */
#ifndef RUST_UNWIND_COMPAT_H
#define RUST_UNWIND_COMPAT_H

#include <linux/mm.h>
#include <linux/perf_event.h>
#include <linux/sched/coredump.h>
#include <linux/version.h>

/* Before Linux 6.19, a guard region gives its mapping an anon_vma instead. */
#ifndef VM_MAYBE_GUARD
#define VM_MAYBE_GUARD 0
#endif

/* Whether the caller's own user may trace it. Linux 7.2 moved that from the mm to the task. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 2, 0)
static inline bool ru_is_dumpable(void)
{
	return get_dumpable(current->mm) == SUID_DUMP_USER;
}
#else
#include <linux/sched/exec_state.h>

static inline bool ru_is_dumpable(void)
{
	guard(rcu)();
	return READ_ONCE(rcu_dereference(current->exec_state)->dumpable) == TASK_DUMPABLE_OWNER;
}
#endif

/* Before Linux 7.3, a module can ask only this one of perf's three questions. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 3, 0)
#define perf_allow_cpu perf_allow_kernel
#define perf_allow_tracepoint perf_allow_kernel
#endif

#endif
