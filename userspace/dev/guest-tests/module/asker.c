// SPDX-License-Identifier: GPL-2.0 OR MIT

// Asks for stacks wherever it is told to, and counts what becomes of that.
#include <linux/delay.h>
#include <linux/hrtimer.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/tracepoint.h>

#ifdef CONFIG_X86
#include <asm/apic.h>
#include <asm/nmi.h>
#endif

#include <rust_unwind_stack.h>

// A kernel function, "sched_switch", "timer", or on x86 "nmi": the timer sends those to CPU 0.
static char *where = "timer";
module_param(where, charp, 0444);
static char *comm = "";
module_param(comm, charp, 0444);
static bool sleeps;
module_param(sleeps, bool, 0444);

static struct rust_unwind_work work;
static bool is_asking = true;
module_param(is_asking, bool, 0644);

// The cookies are summed, so that a wrong one shows.
static atomic64_t asked, refused, answered, whole, cookie_balance;

static int show_counts(char *buffer, const struct kernel_param *parameter)
{
	return sprintf(buffer, "%lld %lld %lld %lld %lld\n", atomic64_read(&asked),
		       atomic64_read(&refused), atomic64_read(&answered), atomic64_read(&whole),
		       atomic64_read(&cookie_balance));
}

static const struct kernel_param_ops counts = { .get = show_counts };
module_param_cb(counts, &counts, NULL, 0444);

static void ask(void)
{
	u64 cookie;
	int status;

	if (!READ_ONCE(is_asking) || strncmp(current->comm, comm, strlen(comm)))
		return;
	status = rust_unwind_deferred_request(&work, &cookie);
	if (status < 0)
		atomic64_inc(&refused);
	if (status == 0) {
		atomic64_inc(&asked);
		atomic64_add(cookie, &cookie_balance);
	}
}

static void count_stack(struct rust_unwind_work *work, const struct rust_unwind_stack *stack)
{
	might_sleep();
	if (sleeps)
		fsleep(200);
	atomic64_sub(stack->cookie, &cookie_balance);
	atomic64_add(stack->end == 0, &whole);
	atomic64_inc(&answered);
}

static int on_call(struct kprobe *probe, struct pt_regs *regs)
{
	ask();
	return 0;
}

static void on_switch(void *data, bool preempt, struct task_struct *previous,
		      struct task_struct *next, unsigned int state)
{
	ask();
}

#ifdef CONFIG_X86
static bool sends_nmis;

static int on_nmi(unsigned int type, struct pt_regs *regs)
{
	ask();
	return NMI_HANDLED;
}

static void start_nmis(void)
{
	sends_nmis = !register_nmi_handler(NMI_LOCAL, on_nmi, 0, "asker");
}

static void send_nmi(void)
{
	__apic_send_IPI_mask(cpumask_of(0), NMI_VECTOR);
}

static void do_nothing(void *data)
{
}

static void stop_nmis(void)
{
	// The last NMI arrives before this later interrupt.
	smp_call_function_single(0, do_nothing, NULL, true);
	unregister_nmi_handler(NMI_LOCAL, "asker");
}
#else
#define sends_nmis false
#define start_nmis() ((void)0)
#define send_nmi() ((void)0)
#define stop_nmis() ((void)0)
#endif

static enum hrtimer_restart on_timer(struct hrtimer *timer)
{
	if (sends_nmis)
		send_nmi();
	else
		ask();
	hrtimer_forward_now(timer, 2 * NSEC_PER_MSEC);
	return HRTIMER_RESTART;
}

static struct kprobe probe = { .pre_handler = on_call };
static struct tracepoint *switches;
static struct hrtimer timer;

static void find_switches(struct tracepoint *tracepoint, void *data)
{
	if (!strcmp(tracepoint->name, "sched_switch"))
		switches = tracepoint;
}

static int __init asker_init(void)
{
	int error = rust_unwind_deferred_init(&work, count_stack);

	if (error)
		return error;
	hrtimer_setup(&timer, on_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	if (!strcmp(where, "nmi"))
		start_nmis();
	if (!strcmp(where, "timer") || sends_nmis) {
		hrtimer_start(&timer, 0, HRTIMER_MODE_REL_PINNED_HARD);
	} else if (!strcmp(where, "sched_switch")) {
		for_each_kernel_tracepoint(find_switches, NULL);
		error = tracepoint_probe_register(switches, on_switch, NULL);
	} else {
		probe.symbol_name = where;
		error = register_kprobe(&probe);
	}
	if (error)
		rust_unwind_deferred_cancel(&work);
	return error;
}

// The work goes first, so that requests race with its end.
static void __exit asker_exit(void)
{
	u64 cookie;

	rust_unwind_deferred_cancel(&work);
	WARN_ON(rust_unwind_deferred_request(&work, &cookie) != -ENOTCONN);
	hrtimer_cancel(&timer);
	if (sends_nmis)
		stop_nmis();
	if (switches) {
		tracepoint_probe_unregister(switches, on_switch, NULL);
		tracepoint_synchronize_unregister();
	}
	if (probe.symbol_name)
		unregister_kprobe(&probe);
}

module_init(asker_init);
module_exit(asker_exit);
MODULE_DESCRIPTION("Asks rust_unwind for stacks, for its tests");
MODULE_LICENSE("Dual MIT/GPL");
