// SPDX-License-Identifier: GPL-2.0 OR MIT

// What the benchmarks' programs share.
#ifndef BENCH_H
#define BENCH_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// A function that keeps its name and a frame of its own.
#define FN __attribute__((noipa))

#define CHECK(condition)                    \
	do {                                \
		if (!(condition)) {         \
			perror(#condition); \
			exit(1);            \
		}                           \
	} while (0)

// One of a list of functions, each of which calls the next.
struct link {
	void (*call)(const struct link *self, long turns);
};

static inline long cpu_nanoseconds(void)
{
	struct timespec now;

	CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) == 0);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

#endif
