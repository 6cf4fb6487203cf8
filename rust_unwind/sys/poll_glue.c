// SPDX-License-Identifier: GPL-2.0 OR MIT

#include <linux/poll.h>
#include <linux/sched/signal.h>

#include "../glue.h"

struct ru_poll {
	poll_table table;
	struct file *file;
	wait_queue_head_t *queue;
	wait_queue_entry_t entry;
	u64 time;
};

static int ru_poll_wake(wait_queue_entry_t *entry, unsigned int mode, int flags, void *key)
{
	struct ru_poll *poll = container_of(entry, struct ru_poll, entry);

	if (key && !(key_to_poll(key) & EPOLLIN))
		return 0;
	if (!poll->time)
		WRITE_ONCE(poll->time, ktime_get_mono_fast_ns());
	return default_wake_function(entry, mode, flags, key);
}

/* Only the first queue of the file itself is joined, as nothing holds any other file. */
static void ru_poll_join(struct file *file, wait_queue_head_t *queue, poll_table *table)
{
	struct ru_poll *poll = container_of(table, struct ru_poll, table);

	if (poll->queue || file != poll->file)
		return;
	poll->queue = queue;
	init_waitqueue_func_entry(&poll->entry, ru_poll_wake);
	poll->entry.private = current;
	add_wait_queue(queue, &poll->entry);
}

int ru_poll(struct file *file, unsigned int timeout_ms, u64 *time)
{
	struct ru_poll poll = { .file = file };
	bool was_ready;

	init_poll_funcptr(&poll.table, ru_poll_join);
	poll.table._key = EPOLLIN;
	was_ready = vfs_poll(file, &poll.table) & EPOLLIN;
	set_current_state(TASK_INTERRUPTIBLE);
	if (!was_ready && !READ_ONCE(poll.time))
		schedule_timeout(msecs_to_jiffies(timeout_ms));
	__set_current_state(TASK_RUNNING);
	if (poll.queue)
		remove_wait_queue(poll.queue, &poll.entry);
	/* An event that came before the wait would have the time of a later one. */
	*time = was_ready ? 0 : poll.time;
	return !was_ready && !poll.time && signal_pending(current) ? -EINTR : 0;
}
