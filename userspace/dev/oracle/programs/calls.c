// SPDX-License-Identifier: GPL-2.0 OR MIT

// Ordinary frames of every shape, lazy binding, the vDSO and the way out through exit.
#include <alloca.h>
#include <stdlib.h>
#include <time.h>

#include "mark.h"

static volatile int sink;

struct triple {
	long a, b, c;
};

FUNCTION static void touch(volatile char *bytes)
{
	bytes[0] = 1;
}

FUNCTION static int recurse(int n)
{
	return n < 2 ? n : recurse(n - 1) * 3 + recurse(n - 2);
}

FUNCTION static int tail_call(int n)
{
	return recurse(n + 1);
}

FUNCTION static void big_frame(void)
{
	char bytes[40000];
	touch(bytes);
}

FUNCTION static void variable_frame(int size)
{
	touch(alloca(size));
	KEEP_FRAME();
}

FUNCTION static int many_arguments(int a, int b, int c, int d, int e, int f, int g, int h)
{
	return a + b + c + d + e + f + g + h;
}

// Realignment, a variable size and arguments on the stack make gcc keep the CFA in a register.
FUNCTION static void realigned(int size)
{
	char aligned[64] __attribute__((aligned(64)));
	char variable[size];
	touch(aligned);
	touch(variable);
	sink = many_arguments(size, sink, 3, 4, 5, 6, sink, sink);
}

// On 32-bit x86 this pops its hidden argument.
FUNCTION static struct triple by_value(long n)
{
	return (struct triple){ n, recurse(2), n };
}

// On s390x, gcc saves the registers that a leaf needs in floating-point ones.
FUNCTION static long crowded_leaf(volatile int *in)
{
	long a = *in, b = *in, c = *in, d = *in, e = *in, f = *in, g = *in, h = *in, i = *in;
	long j = *in, k = *in, l = *in, m = *in;
	*in = 0;
	return (*in + a) * b * c * d * e * f * g * h * i * j * k * l * m;
}

FUNCTION __attribute__((cold)) static void rare(void)
{
	sink++;
}

FUNCTION static int split(int n)
{
	int kept = recurse(2);
	if (n == 3) {
		rare();
		kept += recurse(kept);
		rare();
	}
	return kept + recurse(1);
}

FUNCTION static int dispatch(int n)
{
	switch (n) {
	case 0: return recurse(1) + 1;
	case 1: return split(3) + 2;
	case 2: return by_value(n).b;
	case 3: return tail_call(2);
	case 4: variable_frame(100); return 4;
	case 5: realigned(24); return 5;
	default: big_frame(); return 6;
	}
}

static int compare(const void *a, const void *b)
{
	return dispatch(0) * (*(const int *)a - *(const int *)b);
}

FUNCTION __attribute__((noreturn)) static void leave(void)
{
	exit(0);
}

int main(void)
{
	int numbers[] = { 3, 1, 2 };
	struct timespec now;

	BEGIN();
	for (int n = 0; n < 7; n++)
		sink = dispatch(n);
	sink = crowded_leaf(&sink);
	qsort(numbers, 3, sizeof(int), compare);
	// The vDSO starts again at each tick, so stepping may never get through a precise clock.
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	leave();
}
