// SPDX-License-Identifier: GPL-2.0 OR MIT

#include "_cgo_export.h"

#define FN __attribute__((noipa, optimize("omit-frame-pointer", "no-optimize-sibling-calls")))

// It leaves nothing of Go's in any register.
FN void c_spin(void)
{
	for (int i = 0; i < 1000000; i++)
#if defined(__x86_64__)
		__asm__ volatile("xor %%ebp, %%ebp; xor %%r14d, %%r14d" ::: "rbp", "r14");
#elif defined(__aarch64__)
		__asm__ volatile("mov x28, xzr" ::: "x28");
#else
		__asm__ volatile("lghi %%r13, 0" ::: "r13");
#endif
}

// After the callback, the goroutine's stack is no longer where it was.
FN void c_outer(void)
{
	callback();
	c_spin();
}
