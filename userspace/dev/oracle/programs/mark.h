// SPDX-License-Identifier: GPL-2.0 OR MIT

// Any header of the C library says whether it is glibc.
#include <limits.h>

#include "machine.h"

#ifdef __clang__
#define FUNCTION __attribute__((noinline))
#else
#define FUNCTION __attribute__((noipa))
#endif

// Written after a call, this keeps the call from becoming a jump.
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

// Stepping starts at BEGIN, with the callers that the C library reports, and stops at END.
#if defined(__GLIBC__) && !defined(UNMARKED) && !defined(MARKED_ELSEWHERE)
#include <execinfo.h>
#define BEGIN()                                     \
	do {                                        \
		static void *frames[16];            \
		long count = backtrace(frames, 16); \
		BREAKPOINT(frames + 1, count - 1);  \
	} while (0)
#define END() BREAKPOINT(0L, 0L)
#else
#define BEGIN()
#define END()
#endif
