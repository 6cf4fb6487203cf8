// SPDX-License-Identifier: GPL-2.0 OR MIT

// Built twice, with code of the same layout but other names and frame sizes.
#include "work.h"

FN void ENTRY(void)
{
	volatile char padding[PADDING];

	for (int i = 0; i < PADDING; i++)
		padding[i] = 0;
	work();
	(void)padding[0];
}
