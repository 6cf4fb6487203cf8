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

unsigned int ru_cgroup_path(struct task_struct *task, unsigned char *path, unsigned int size)
{
	struct cgroup *cgroup;
	int length;

	guard(rcu)();
	cgroup = task_dfl_cgroup(task);
	/* kernfs takes the square of the depth in steps, and a user may nest cgroups without end. */
	if (cgroup->level > 32)
		return 0;
	/* No cgroup of this hierarchy changes its parent, so this takes no lock. It cuts a long path. */
	length = cgroup_path(cgroup, (char *)path, size);
	return length > 0 && length < size - 1 ? length : 0;
}
#else
struct cgroup *ru_cgroup_get(int descriptor)
{
	return ERR_PTR(-EOPNOTSUPP);
}

void ru_cgroup_put(struct cgroup *cgroup)
{
}

unsigned int ru_cgroup_path(struct task_struct *task, unsigned char *path, unsigned int size)
{
	return 0;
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
