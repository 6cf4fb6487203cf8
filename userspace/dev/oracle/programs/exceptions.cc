// SPDX-License-Identifier: GPL-2.0 OR MIT

// An exception that passes several frames and a destructor on its way to the handler.
#include "mark.h"

static volatile int sink;

struct Guard {
	FUNCTION ~Guard() { sink = sink + 1; }
};

FUNCTION static void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else if (sink >= 0)
		throw 7;
	KEEP_FRAME();
}

FUNCTION static void guarded()
{
	Guard guard;
	descend(1);
}

FUNCTION static int catcher()
{
	try {
		guarded();
	} catch (int value) {
		return value;
	}
	return 0;
}

int main()
{
	// The first throw binds the runtime's functions, which other programs cover.
	catcher();
	BEGIN();
	int caught = catcher();
	END();
	return caught != 7;
}
