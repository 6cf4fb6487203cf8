// SPDX-License-Identifier: GPL-2.0 OR MIT

// Calls a function that does nothing, for another tool to probe.
#include "work.h"

FN void marked(void)
{
#ifdef __x86_64__
	// A label would be taken for the name of what follows it, so these are variables.
	__asm__ volatile(".balign 16\n"
			 ".type short_no_op, @object; short_no_op: .byte 0x0f, 0x1f, 0x44, 0, 0\n"
			 ".type long_no_op, @object; long_no_op: .byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0");
#endif
}

FN void caller(void)
{
	marked();
}

FN void repeat(void)
{
	while (!told())
		for (int i = 0; i < 100; i++)
			caller();
}

int main(void)
{
	repeat();
	return 0;
}
