// SPDX-License-Identifier: GPL-2.0 OR MIT

// Both sides of pthread_create, clone, fork and vfork.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mark.h"

static volatile int sink;
static char stack[1 << 16] __attribute__((aligned(16)));

FUNCTION static int leaf(void)
{
	return sink;
}

static void *thread(void *argument)
{
	sink = leaf();
	return argument;
}

static int cloned(void *argument)
{
	return leaf() * 2;
}

FUNCTION static int succeeds(pid_t child)
{
	int status;
	if (child == 0)
		_exit(leaf());
	return waitpid(child, &status, 0) == child && status == 0;
}

int main(void)
{
	pthread_t id;
	pid_t child;

	BEGIN();
	if (pthread_create(&id, NULL, thread, NULL) || pthread_join(id, NULL))
		return 1;
	if (!succeeds(clone(cloned, stack + sizeof(stack), SIGCHLD, NULL)) || !succeeds(fork()))
		return 1;
	child = vfork();
	if (child == 0)
		_exit(0);
	if (!succeeds(child))
		return 1;
	END();
	return 0;
}
