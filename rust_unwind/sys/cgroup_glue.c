// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/cgroup.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

#include "../glue.h"

#ifdef CONFIG_CGROUPS
struct cgroup *ru_cgroup_get(int descriptor)
{
	return cgroup_get_from_fd(descriptor);
}

void ru_cgroup_put(struct cgroup *cgroup)
{
	cgroup_put(cgroup);
}
#else
struct cgroup *ru_cgroup_get(int descriptor)
{
	return ERR_PTR(-EOPNOTSUPP);
}

void ru_cgroup_put(struct cgroup *cgroup)
{
}
#endif

bool ru_cgroup_has(struct cgroup *cgroup, struct task_struct *task)
{
	guard(rcu)();
	return task_under_cgroup_hierarchy(task, cgroup);
}

struct mem_cgroup *ru_memcg_get(void)
{
	return get_mem_cgroup_from_mm(current->mm);
}

void ru_memcg_put(struct mem_cgroup *memcg)
{
	mem_cgroup_put(memcg);
}

struct mem_cgroup *ru_memcg_set_active(struct mem_cgroup *memcg)
{
	return set_active_memcg(memcg);
}
