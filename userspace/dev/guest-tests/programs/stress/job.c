// SPDX-License-Identifier: GPL-2.0 OR MIT

// A program of a few KiB. It works for 5 ms, writes a line, and exits when its input ends.
// A test makes different ones by replacing the digits of its function's name and its build ID.
#include <sys/syscall.h>

#include "work.h"

// The C library is not initialised, so only its plain system calls work.
INLINE long long cpu_nanoseconds(void)
{
	struct timespec now;

	syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

INLINE void inlined_loop(void)
{
	long long end = cpu_nanoseconds() + 5000000;

	while (cpu_nanoseconds() < end)
		spin();
}

static FN void job_00000000(void)
{
	inlined_loop();
}

void _start(void)
{
	char byte;

	job_00000000();
	syscall(SYS_write, 1, "\n", 1);
	syscall(SYS_read, 0, &byte, 1);
	syscall(SYS_exit, 0);
}
