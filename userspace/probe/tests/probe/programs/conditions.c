// SPDX-License-Identifier: GPL-2.0 OR MIT

// Calls take with each row, after printing which of the tests C finds true of it.
#include <stdio.h>

struct row {
	int small;
	unsigned long large;
	const struct row *next;
	signed char tiny;
};

static const struct row rows[] = {
	{ -5, 1, &rows[1], -1 },
	{ 0, ~0ul, 0, 100 },
	{ 7, 4096, &rows[0], -128 },
	{ 2147483647, 1ul << 63, &rows[2], 0 },
};

__attribute__((noinline)) void take(int index, const struct row *row, int small)
{
	__asm__ volatile("" : : "r"(index), "r"(row), "r"(small) : "memory");
}

int main(void)
{
	for (int index = 0; index < 4; index++) {
		const struct row *row = &rows[index];
		int small = row->small;

		printf("%d%d%d%d%d%d%d%d\n", small < 0, small >= -5 && small != 7, row->large > 4096,
		       row->large <= 0x8000000000000000, !row->next || row->next->small < 0,
		       row->tiny < small, (row->large & 0x1001) == 0 || !(small > 0), !!(small & 2));
		take(index, row, small);
	}
	return 0;
}
