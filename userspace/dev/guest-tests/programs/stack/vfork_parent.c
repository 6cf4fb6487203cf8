// SPDX-License-Identifier: GPL-2.0 OR MIT

// Stays in vfork until standard input ends.
#include "work.h"

static FN void spawn(void)
{
	char byte;

	if (vfork() == 0) {
		CHECK(dprintf(1, "%d\n", getppid()) > 0);
		_exit(read(0, &byte, 1));
	}
}

int main(void)
{
	spawn();
	return 0;
}
