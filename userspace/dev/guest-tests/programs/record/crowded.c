// SPDX-License-Identifier: GPL-2.0 OR MIT

// Waits, with more executable mappings below the C library's than a hand-off could list.
#include <sys/mman.h>

#include "work.h"

#define MAPPINGS 10000

static FN void wait_in_libc(void)
{
	char byte;

	say_ready();
	CHECK(read(0, &byte, 1) >= 0);
}

int main(void)
{
	char *pages = mmap(NULL, MAPPINGS * 4096L, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long i = 0; i < MAPPINGS; i += 2)
		CHECK(mprotect(pages + i * 4096, 4096, PROT_READ | PROT_EXEC) == 0);
	wait_in_libc();
}
