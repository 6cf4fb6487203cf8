// SPDX-License-Identifier: GPL-2.0 OR MIT

// Any header of the C library says whether it is glibc.
#include <limits.h>

#ifdef __clang__
#define FUNCTION __attribute__((noinline))
#else
#define FUNCTION __attribute__((noipa))
#endif

// Written after a call, this keeps the call from becoming a jump.
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

// Stepping starts at BEGIN, with the callers that the C library reports, and stops at END.
#if defined(__GLIBC__) && !defined(UNMARKED)
#include <execinfo.h>
#define BEGIN()                                                                    \
	do {                                                                       \
		static void *frames[16];                                           \
		long count = backtrace(frames, 16);                                \
		__asm__ volatile("int3" ::"a"(frames + 1), "c"(count - 1) : "memory"); \
	} while (0)
#define END() __asm__ volatile("int3" ::: "memory")
#else
#define BEGIN()
#define END()
#endif
