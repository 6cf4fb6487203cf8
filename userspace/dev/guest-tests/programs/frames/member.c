// SPDX-License-Identifier: GPL-2.0 OR MIT

// A library of one function, whose name is NAME, for archived.c to map.
void NAME(void (*next)(void))
{
	volatile char padding[200];

	padding[0] = 0;
	next();
	padding[1] = padding[0];
}
