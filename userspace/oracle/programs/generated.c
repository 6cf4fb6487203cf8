// SPDX-License-Identifier: GPL-2.0 OR MIT

// Code that no file holds and nothing describes, with a frame pointer and without.
#include <string.h>
#include <sys/mman.h>

#include "mark.h"

typedef void function(void (*callback)(void));

static volatile int sink;

FUNCTION static void leaf(void)
{
	sink++;
}

int main(void)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page + 64, FRAMED_CODE, sizeof(FRAMED_CODE));
	memcpy(page + 128, FRAMELESS_CODE, sizeof(FRAMELESS_CODE));
	__builtin___clear_cache(page, page + 4096);
	if (mprotect(page, 4096, PROT_READ | PROT_EXEC))
		return 1;
	BEGIN();
	((function *)(page + 64))(leaf);
	((function *)(page + 128))(leaf);
	END();
	return 0;
}
