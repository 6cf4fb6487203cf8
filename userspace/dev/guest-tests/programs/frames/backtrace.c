// SPDX-License-Identifier: GPL-2.0 OR MIT

// Prints what glibc's backtrace() finds beneath witness(), and then works in that same call.
#include <alloca.h>
#include <execinfo.h>
#include <signal.h>

#include "work.h"

static volatile long size = 40;

static FN void witness(void)
{
	void *addresses[64];
	int count = backtrace(addresses, 64);

	say_ready();
	for (int i = 1; i < count; i++)
		dprintf(1, "%lx ", (long)addresses[i]);
	dprintf(1, "\n");
	work();
	_exit(0);
}

static FN void with_alloca(int levels)
{
	*(volatile char *)alloca(size * levels) = 0;
	levels > 1 ? with_alloca(levels - 1) : witness();
}

static FN void handler(int number)
{
	with_alloca(3);
}

static FN int compare(const void *left, const void *right)
{
	volatile char padding[70000];

	padding[0] = 0;
	return raise(SIGUSR1) + padding[0];
}

int main(void)
{
	int numbers[16] = { 0 };

	signal(SIGUSR1, handler);
	qsort(numbers, 16, sizeof(*numbers), compare);
	return 1;
}
