// SPDX-License-Identifier: GPL-2.0 OR MIT

// Functions that an optimiser calls in its own way.
#include "common.h"

struct pair { long first, second; };
struct packed { unsigned low:3, middle:9; int x, y, z; };
volatile int one = 1;

// Its first argument is a constant, and nobody wants its result.
static KEPT int repeat(int times, double scale, int value)
{
	for (int i = 0; i < times; i++)
		sink = value * scale;
	return value * 3;
}

// It wants only a member of its first argument.
static KEPT long member(const struct pair *pair, long added)
{
	sink = added;
	return pair->second + added;
}

static KEPT int ignoring(int unused, int value)
{
	sink = value;
	return value + one;
}

// clang passes nothing for the first, though the function keeps its signature.
KEPT int exported(int unused, int value)
{
	return value + one;
}

APART void use(long value)
{
	sink = value;
}

// It changes its parameter without an instruction.
APART void bump(long number)
{
	number += 5;
	use(number * one);
}

APART void pieces(int low, int middle, int x, int y, int z)
{
	struct packed v = { low, middle, x, y, z };

	use(1), use(v.low), use(v.middle), use(v.x), use(v.y), use(v.z);
}

int main(void)
{
	struct pair pair = { one, one + 19 };

	repeat(7, one, one + 99);
	repeat(7, one, one + 199);
	use(member(&pair, one + 2));
	use(member(&pair, one + 3));
	use(ignoring(one + 10, one + 20));
	use(ignoring(one + 11, one + 21));
	use(exported(one + 30, one + 40));
	bump(one);
	pieces(one, one + 1, one + 2, one + 3, one + 4);
	return 0;
}
