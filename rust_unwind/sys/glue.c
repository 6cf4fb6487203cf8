// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/gfp.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/security.h>
#include <linux/user_namespace.h>

#include "../glue.h"

#if !defined(CONFIG_PERF_EVENTS) || !defined(CONFIG_STACKTRACE)
#error "rust_unwind needs a kernel with CONFIG_PERF_EVENTS and CONFIG_STACKTRACE"
#endif

static unsigned int session_memory_mib = 2048;
module_param(session_memory_mib, uint, 0444);
MODULE_PARM_DESC(session_memory_mib, "The most memory that one session may hold, in MiB");

unsigned int ru_session_memory_mib(void)
{
	return session_memory_mib;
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

bool ru_cpu_online(unsigned int cpu)
{
	return cpu < nr_cpu_ids && cpu_online(cpu);
}

unsigned int ru_gfp_no_retry(void)
{
	return (__force unsigned int)__GFP_NORETRY;
}

bool ru_is_module_address(u64 address)
{
	return within_module(address, THIS_MODULE);
}
