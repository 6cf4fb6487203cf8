// SPDX-License-Identifier: GPL-2.0 OR MIT

/*
 * 64 functions, each of which calls whatever the next link names. They differ in the size of
 * their frames and in the registers that they save. -DROWS=N gives each N more rows of CFI.
 */

struct link {
	long (*function)(struct link *);
	void *return_address;
};

#define TEXT(x) #x
#define EXPANDED(x) TEXT(x)

#ifdef ROWS
#define ADD_ROWS                                     \
	asm volatile(".rept " EXPANDED(ROWS) " / 2\n" \
		     "push %rax\n"                    \
		     ".cfi_adjust_cfa_offset 8\n"     \
		     "pop %rax\n"                     \
		     ".cfi_adjust_cfa_offset -8\n"    \
		     ".endr")
#else
#define ADD_ROWS
#endif

/* The calls are evenly spaced, so they do not collide in framehop's direct-mapped cache. */
#define DEFINE(high, low)                                                              \
	__attribute__((noipa, aligned(256))) static long f##high##low(struct link *link) \
	{                                                                              \
		volatile long locals[1 + 2 * high];                                    \
		link->return_address = __builtin_return_address(0);                    \
		locals[0] = low;                                                       \
		long a = low % 4 > 0 ? locals[0] : 0;                                  \
		long b = low % 4 > 1 ? locals[0] : 0;                                  \
		long c = low % 4 > 2 ? locals[0] : 0;                                  \
		ADD_ROWS;                                                              \
		asm volatile(".p2align 7" : "+D"(link) : : "memory");                  \
		long result = link[1].function(link + 1);                              \
		return ((result ^ a) * (b + 1) ^ c) + locals[0];                       \
	}
#define NAME(high, low) f##high##low,

#define EIGHT(X, h) X(h, 0) X(h, 1) X(h, 2) X(h, 3) X(h, 4) X(h, 5) X(h, 6) X(h, 7)
#define ALL(X) \
	EIGHT(X, 0) EIGHT(X, 1) EIGHT(X, 2) EIGHT(X, 3) EIGHT(X, 4) EIGHT(X, 5) EIGHT(X, 6) EIGHT(X, 7)

ALL(DEFINE)

long (*const functions[])(struct link *) = { ALL(NAME) };
