// SPDX-License-Identifier: GPL-2.0 OR MIT

// Functions whose calls and returns are not simply their first instruction and their last.
#include "common.h"

volatile int twelve = 12;

APART void count_down(volatile int *left)
{
	while (--*left > 0)
		;
}

APART int choose(int number)
{
	switch (number) {
#define CASE(n) case n: sink = n; if (twelve == n) sink = 0; return n * n;
	CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7)
	case 8: sink = 1; sink = 2; return 64;
	case 9: sink = sink + 1; return 81;
	case 10: return 100;
	}
	return -1;
}

int main(void)
{
	for (int i = 0; i < 3; i++) {
		volatile int left = 5 + i;

		count_down(&left);
	}
	for (int i = 0; i < twelve; i++)
		sink = choose(i);
	return 0;
}
