// SPDX-License-Identifier: GPL-2.0 OR MIT

// Works beneath a frame so large that a hand-off takes long to copy it.
#include <string.h>

#include "work.h"

int main(void)
{
	char locals[900 << 10];

	memset(locals, 1, sizeof(locals));
	__asm__ volatile("" : : "r"(locals) : "memory");
	work();
}
