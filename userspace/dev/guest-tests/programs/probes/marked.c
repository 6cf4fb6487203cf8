// SPDX-License-Identifier: GPL-2.0 OR MIT

// USDT probes whose arguments are in registers, in memory and constant. It fails unless it finds
// its semaphore raised. With an argument, it prints that each time that it is told to.
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#include "work.h"

#define SEMAPHORE(name) volatile unsigned short shop_##name##_semaphore __attribute__((section(".probes")))

SEMAPHORE(sold);
SEMAPHORE(closed);

struct item {
	long padding[3];
	short change;
	const char *name;
};

long stock[4] = { 10, 20, 30, 40 };

static FN int sell(const struct item *item, long index, signed char small)
{
	if (!shop_sold_semaphore)
		return 0;
	DTRACE_PROBE7(shop, sold, item->name, item->change, index, small, -7, stock[index], stock[1]);
	return 1;
}

static FN void close_shop(void)
{
	DTRACE_PROBE(shop, closed);
}

int main(int argc, char **argv)
{
	const struct item items[] = { { .change = -300, .name = "tea" }, { .change = 5, .name = "teapot" } };
	int raised = 0;

	while (argc > 1) {
		CHECK(dprintf(1, "%d\n", shop_sold_semaphore) > 0);
		while (!told())
			usleep(10000);
	}
	for (int i = 0; i < 2; i++)
		raised += sell(&items[i], i + 2, -i);
	close_shop();
	return raised != 2;
}
