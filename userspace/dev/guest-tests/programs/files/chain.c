// SPDX-License-Identifier: GPL-2.0 OR MIT

// An ordinary chain of calls. With an argument, it works for that many milliseconds of CPU time.
#include "work.h"

#ifndef MIDDLE
#define MIDDLE middle
#define PADDING 200
#endif
#ifdef SCATTERED
#define PLACE(name) __attribute__((section(name)))
#else
#define PLACE(name)
#endif

PLACE(".far") FN void MIDDLE(const char *milliseconds)
{
	volatile char padding[PADDING];

	padding[0] = 0;
	if (milliseconds) {
		work_for(atoi(milliseconds) + padding[0]);
	} else {
		say_ready();
		work();
	}
}

PLACE(".farther") FN void outer(const char *milliseconds)
{
	MIDDLE(milliseconds);
}

int main(int argc, char **argv)
{
	outer(argv[1]);
	return 0;
}
