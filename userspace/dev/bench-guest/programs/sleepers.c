// SPDX-License-Identifier: GPL-2.0 OR MIT
// sleepers COUNT
//
// Starts that many threads, prints a line when all are waiting, and ends when its input does.
#include <pthread.h>
#include <unistd.h>

#include "bench.h"

static pthread_barrier_t started;

static FN void *sleeper(void *unused)
{
	pthread_barrier_wait(&started);
	pause();
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_attr_t small;
	pthread_t thread;

	CHECK(argc == 2 && pthread_barrier_init(&started, NULL, atol(argv[1]) + 1) == 0);
	CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 256 << 10) == 0);
	for (long i = atol(argv[1]); i > 0; i--)
		CHECK(pthread_create(&thread, &small, sleeper, NULL) == 0);
	pthread_barrier_wait(&started);
	sleep(1);
	CHECK(puts("ready") >= 0 && fflush(stdout) == 0);
	return getchar() != EOF;
}
