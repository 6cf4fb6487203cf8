// SPDX-License-Identifier: GPL-2.0 OR MIT

// Takes 300 page faults in one function, and sleeps 20 times in another. It prints the context
// switches that the kernel counted around that.
#include <sys/mman.h>
#include <sys/resource.h>

#include "work.h"

#define PAGES 300

static FN void touch(volatile char *pages, long size)
{
	for (int i = 0; i < PAGES; i++)
		pages[i * size] = 1;
}

static FN void nap(void)
{
	for (int i = 0; i < 20; i++)
		usleep(20000);
}

static long switches(void)
{
	struct rusage usage;

	CHECK(getrusage(RUSAGE_THREAD, &usage) == 0);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

int main(void)
{
	long size = getpagesize(), before;
	char *pages = mmap(NULL, PAGES * size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED);
	touch(pages, size);
	before = switches();
	nap();
	printf("%ld\n", switches() - before);
	return 0;
}
