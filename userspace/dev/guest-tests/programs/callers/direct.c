// SPDX-License-Identifier: GPL-2.0 OR MIT

// Calls getppid without the C library, as often as its argument says.
// On x86-64 its registers are the same each time.
#include <sys/syscall.h>

#include "work.h"

static long calls_left;

FN void inner(void)
{
#if defined(__x86_64__)
	__asm__ volatile("1: mov %1, %%eax; syscall; decq %0; jnz 1b"
			 : "+m"(calls_left)
			 : "i"(SYS_getppid)
			 : "rax", "rcx", "r11", "cc");
#elif defined(__aarch64__)
	while (calls_left--)
		__asm__ volatile("mov x8, %0; svc 0" : : "i"(SYS_getppid) : "x0", "x8");
#else
	while (calls_left--)
		__asm__ volatile("svc %0" : : "i"(SYS_getppid) : "r2");
#endif
}

FN void outer(void)
{
	inner();
}

int main(int argc, char **argv)
{
	calls_left = atol(argv[1]);
	outer();
	return 0;
}
