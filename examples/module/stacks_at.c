// SPDX-License-Identifier: GPL-2.0 OR MIT

/*
 * Logs the user stack of each call of a kernel function by one program.
 *
 *	insmod stacks_at.ko function=do_sys_openat2 comm=ls
 */
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/sched.h>

#include <rust_unwind_stack.h>

static char *function = "do_sys_openat2";
module_param(function, charp, 0444);
MODULE_PARM_DESC(function, "The kernel function to probe");

static char *comm = "ls";
module_param(comm, charp, 0444);
MODULE_PARM_DESC(comm, "The name of the threads that count");

static struct rust_unwind_work work;

/* A tool would keep its event under the cookie, until the stack comes. */
static int on_call(struct kprobe *probe, struct pt_regs *regs)
{
	u64 cookie;
	int status;

	if (strcmp(current->comm, comm))
		return 0;
	status = rust_unwind_deferred_request(&work, &cookie);
	if (status < 0)
		pr_info_ratelimited("stacks_at: no stack: %pe\n", ERR_PTR(status));
	return 0;
}

static void log_user_stack(struct rust_unwind_work *work, const struct rust_unwind_stack *stack)
{
	/* Callbacks may run at the same time, and their lines should not mix. */
	static DEFINE_MUTEX(printing);

	guard(mutex)(&printing);
	pr_info("stack %llu of thread %u, end %u\n", stack->cookie, stack->tid, stack->end);
	for (u32 i = 0; i < stack->depth; i++) {
		const struct bpf_stack_build_id *frame = &stack->build_ids[i];

		if (frame->status == BPF_STACK_BUILD_ID_VALID)
			pr_info("  %#llx %20phN+%#llx\n", stack->addresses[i], frame->build_id,
				frame->offset);
		else
			pr_info("  %#llx\n", stack->addresses[i]);
	}
}

static struct kprobe probe = { .pre_handler = on_call };

static int __init stacks_at_init(void)
{
	int error = rust_unwind_deferred_init(&work, log_user_stack);

	if (error)
		return error;
	probe.symbol_name = function;
	error = register_kprobe(&probe);
	if (error)
		rust_unwind_deferred_cancel(&work);
	return error;
}

static void __exit stacks_at_exit(void)
{
	unregister_kprobe(&probe);
	rust_unwind_deferred_cancel(&work);
}

module_init(stacks_at_init);
module_exit(stacks_at_exit);
MODULE_DESCRIPTION("Logs the user stacks of a kernel function's calls");
MODULE_LICENSE("Dual MIT/GPL");
