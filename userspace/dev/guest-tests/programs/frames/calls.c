// SPDX-License-Identifier: GPL-2.0 OR MIT

// calls plt|vdso|vfork|thread: does that over and over, from repeat().
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>

#include "work.h"

static volatile int sink;

static FN void use_plt(void)
{
	for (int i = 0; i < 1000; i++)
		sink = abs(sink);
}

static FN void use_vdso(void)
{
	struct timespec now;

	for (int i = 0; i < 1000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

// Long enough to be sampled, on a machine of any speed.
INLINE void live_briefly(void)
{
	while (cpu_microseconds() < 3000)
		spin();
}

static FN void use_vfork(void)
{
	pid_t child = vfork();

	if (child == 0) {
		live_briefly();
		_exit(0);
	}
	CHECK(waitpid(child, NULL, 0) == child);
}

static FN void *thread(void *argument)
{
	live_briefly();
	return argument;
}

// glibc makes its threads with clone3.
static FN void use_thread(void)
{
	pthread_t id;

	CHECK(pthread_create(&id, NULL, thread, NULL) == 0 && pthread_join(id, NULL) == 0);
}

static FN void repeat(void (*action)(void))
{
	while (!told())
		action();
}

int main(int argc, char **argv)
{
	if (!strcmp(argv[1], "plt"))
		repeat(use_plt);
	else if (!strcmp(argv[1], "vdso"))
		repeat(use_vdso);
	else
		repeat(strcmp(argv[1], "vfork") ? use_thread : use_vfork);
	return 0;
}
