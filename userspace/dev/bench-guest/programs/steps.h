// SPDX-License-Identifier: GPL-2.0 OR MIT
// Distinct functions that call each other, and work of an exact length.
#ifndef STEPS_H
#define STEPS_H

#include "bench.h"

#define MOST_CALLS 120

// Nearly all of a turn is no-ops, which cost an emulator next to nothing.
#define TURN_INSTRUCTIONS 64
#if defined(__x86_64__)
#define TURNS "1: .rept 62; nop; .endr; dec %0; jnz 1b"
#elif defined(__aarch64__)
#define TURNS "1: .rept 62; nop; .endr; subs %0, %0, 1; b.ne 1b"
#elif defined(__s390x__)
#define TURNS "1: .rept 62; lgr %0, %0; .endr; aghi %0, -1; jne 1b"
#endif

// Neither the frames nor the functions are all of one size.
#define STEP(n)                                                            \
	static FN void step_##n(const struct link *self, long turns)       \
	{                                                                  \
		char locals[8 + n % 7 * 24];                               \
                                                                           \
		__asm__ volatile("" : : "r"(locals) : "memory");           \
		self[1].call(self + 1, turns);                             \
		__asm__ volatile(".rept " #n " * 37 % 97; nop; .endr");    \
	}
#define LINK(n) { step_##n },
#define TEN(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7) F(n##8) F(n##9)
#define EACH_STEP(F)                                                 \
	TEN(F, ) TEN(F, 1) TEN(F, 2) TEN(F, 3) TEN(F, 4) TEN(F, 5)   \
	TEN(F, 6) TEN(F, 7) TEN(F, 8) TEN(F, 9) TEN(F, 10) TEN(F, 11)

EACH_STEP(STEP)

static FN void nothing(void)
{
}

static FN void spin(const struct link *self, long turns)
{
	// A leaf would get no frame pointer.
	nothing();
	__asm__ volatile(TURNS : "+r"(turns) : : "cc");
	nothing();
}

#endif
