// SPDX-License-Identifier: GPL-2.0 OR MIT

// Waits in three ways and then works. For each, it prints the function, and the nanoseconds that
// passed in it by the clock and on the CPU.
#include <pthread.h>
#include <semaphore.h>

#include "work.h"

#define ROUNDS 4

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t asked, locked;
static int ends[2];

static void *helper(void *argument)
{
	for (int i = 0; i < ROUNDS; i++) {
		sem_wait(&asked);
		pthread_mutex_lock(&lock);
		sem_post(&locked);
		usleep(150000);
		pthread_mutex_unlock(&lock);
	}
	for (int i = 0; i < ROUNDS; i++) {
		usleep(200000);
		CHECK(write(ends[1], "", 1) == 1);
	}
	return argument;
}

static FN void sleeping(void)
{
	usleep(100000);
}

static FN void locking(void)
{
	sem_post(&asked);
	sem_wait(&locked);
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
}

static FN void reading(void)
{
	char byte;

	CHECK(read(ends[0], &byte, 1) == 1);
}

static FN void working(void)
{
	work_for(75);
}

static long long nanoseconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static FN void measure(const char *name, void (*function)(void))
{
	long long wall = 0, cpu = 0;

	for (int i = 0; i < ROUNDS; i++) {
		cpu -= nanoseconds(CLOCK_THREAD_CPUTIME_ID);
		wall -= nanoseconds(CLOCK_MONOTONIC);
		function();
		wall += nanoseconds(CLOCK_MONOTONIC);
		cpu += nanoseconds(CLOCK_THREAD_CPUTIME_ID);
	}
	printf("%s %lld %lld\n", name, wall, cpu);
}

int main(void)
{
	pthread_t thread;

	CHECK(pipe(ends) == 0 && sem_init(&asked, 0, 0) == 0 && sem_init(&locked, 0, 0) == 0);
	CHECK(pthread_create(&thread, NULL, helper, NULL) == 0);
	measure("sleeping", sleeping);
	measure("locking", locking);
	measure("reading", reading);
	measure("working", working);
	return 0;
}
