// SPDX-License-Identifier: GPL-2.0 OR MIT
// wander CALLS
//
// Makes that many calls among 2,048 functions, and prints the CPU time that it took. The stack is
// about 46 frames deep, and its innermost third changes between two samples.
#include "bench.h"

#define FUNCTIONS 2048

static unsigned long state = 88172645463325252, left;
static int (*const table[FUNCTIONS])(int);

static inline unsigned long next(void)
{
	state ^= state << 13;
	state ^= state >> 7;
	state ^= state << 17;
	return state;
}

// The chance of one more call, in 1,024.
#define CHANCE(depth) ((depth) < 28 ? 1000 : (depth) < 40 ? 600 : (depth) < 60 ? 420 : 0)
#define DEFINE(n)                                                    \
	static FN int f##n(int depth)                                \
	{                                                            \
		volatile char pad[8 + 0##n % 13 * 24];               \
                                                                     \
		pad[0] = 0##n % 100;                                 \
		for (int i = 0; i < 40; i++)                         \
			pad[1] = i;                                  \
		while (left && next() % 1024 < CHANCE(depth)) {      \
			left--;                                      \
			pad[2] = table[next() % FUNCTIONS](depth + 1); \
		}                                                    \
		return pad[0];                                       \
	}
#define LIST(n) f##n,
// The numbers are octal.
#define EIGHT(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7)
#define SIXTY_FOUR(F, n)                                              \
	EIGHT(F, n##0) EIGHT(F, n##1) EIGHT(F, n##2) EIGHT(F, n##3)   \
	EIGHT(F, n##4) EIGHT(F, n##5) EIGHT(F, n##6) EIGHT(F, n##7)
#define QUARTER(F, n)                                                                     \
	SIXTY_FOUR(F, n##0) SIXTY_FOUR(F, n##1) SIXTY_FOUR(F, n##2) SIXTY_FOUR(F, n##3)   \
	SIXTY_FOUR(F, n##4) SIXTY_FOUR(F, n##5) SIXTY_FOUR(F, n##6) SIXTY_FOUR(F, n##7)
#define EACH(F) QUARTER(F, 0) QUARTER(F, 1) QUARTER(F, 2) QUARTER(F, 3)

EACH(DEFINE)
static int (*const table[FUNCTIONS])(int) = { EACH(LIST) };

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	long start = cpu_nanoseconds();

	for (left = atol(argv[1]); left;) {
		left--;
		table[next() % FUNCTIONS](0);
	}
	printf("%ld\n", cpu_nanoseconds() - start);
	return 0;
}
