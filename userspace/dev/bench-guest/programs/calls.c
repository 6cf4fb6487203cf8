// SPDX-License-Identifier: GPL-2.0 OR MIT

// calls COUNT
//
// Calls probed() COUNT times beneath 16 frames in all, and prints the CPU time that it took.
#include <unistd.h>

#include "bench.h"

// Besides these there are probed, main, two of the C library, and _start.
#define NESTED 11

static FN void nothing(long number)
{
}

// With a call, both builds start with a push, which the kernel emulates.
FN long probed(long number)
{
	nothing(number);
	return number;
}

static FN void nest(int depth, long count)
{
	if (depth > 1)
		nest(depth - 1, count);
	for (long i = 0; depth == 1 && i < count; i++)
		probed(i);
	__asm__ volatile("");
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	long count = atol(argv[1]), start = 0;

	// The first round fills the caches.
	for (int round = 0; round < 2; round++) {
		sleep(1);
		start = cpu_nanoseconds();
		nest(NESTED, count);
	}
	printf("%ld\n", cpu_nanoseconds() - start);
	return 0;
}
