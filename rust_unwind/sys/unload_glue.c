// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/module.h>
#include <linux/workqueue.h>

#include "../glue.h"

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

void ru_synchronize_rcu_tasks(void)
{
	synchronize_rcu_tasks();
}

struct workqueue_struct *ru_workqueue_create(void)
{
	return alloc_workqueue(KBUILD_MODNAME, WQ_UNBOUND, WQ_MAX_ACTIVE);
}
