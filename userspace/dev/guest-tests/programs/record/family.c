// SPDX-License-Identifier: GPL-2.0 OR MIT

// Works until told. Then a thread that already existed, a new thread and a child each use
// 300 ms of CPU time.
#include <pthread.h>
#include <sys/wait.h>

#include "work.h"

#define MILLISECONDS 300

static pthread_barrier_t go;

// A first look at the clock faults pages in, which can take 35 ms that work_for would not count.
INLINE void work_a_share(void)
{
	cpu_microseconds();
	work_for(MILLISECONDS);
}

static FN void *old_thread(void *argument)
{
	pthread_barrier_wait(&go);
	work_a_share();
	return argument;
}

static FN void *new_thread(void *argument)
{
	work_a_share();
	return argument;
}

static FN void child(void)
{
	work_a_share();
	_exit(0);
}

int main(void)
{
	pthread_t old, new;
	int status;

	CHECK(pthread_barrier_init(&go, NULL, 2) == 0);
	CHECK(pthread_create(&old, NULL, old_thread, NULL) == 0);
	say_ready();
	work();

	if (fork() == 0)
		child();
	pthread_barrier_wait(&go);
	CHECK(pthread_create(&new, NULL, new_thread, NULL) == 0);
	CHECK(pthread_join(old, NULL) == 0 && pthread_join(new, NULL) == 0);
	CHECK(wait(&status) > 0 && status == 0);
	return 0;
}
