// SPDX-License-Identifier: GPL-2.0 OR MIT

// How the programs keep busy: until they are told to stop, or for an amount of CPU time.
#ifndef WORK_H
#define WORK_H

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// A function that keeps its name and a frame of its own.
#define FN __attribute__((noipa, unused))
#define INLINE static inline __attribute__((always_inline))

#define CHECK(condition)                    \
	do {                                \
		if (!(condition)) {         \
			perror(#condition); \
			_exit(1);           \
		}                           \
	} while (0)

// Whether a byte has arrived on standard input, or it has ended.
INLINE int told(void)
{
	struct pollfd input = { .fd = 0, .events = POLLIN };
	char byte;

	return poll(&input, 1, 0) > 0 && read(0, &byte, 1) >= 0;
}

INLINE void say_ready(void)
{
	CHECK(dprintf(1, "%d\n", getpid()) > 0);
}

INLINE long long cpu_microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static FN void spin(void)
{
	for (int i = 0; i < 100000; i++)
		__asm__ volatile("");
}

static FN void work(void)
{
	while (!told())
		spin();
}

static FN void work_for(int milliseconds)
{
	long long end = cpu_microseconds() + milliseconds * 1000LL;

	while (cpu_microseconds() < end)
		spin();
}

#endif
