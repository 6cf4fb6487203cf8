// SPDX-License-Identifier: GPL-2.0 OR MIT

// Works until told, beneath two inlined functions.
#include "work.h"

INLINE void inner(void)
{
	work();
}

INLINE void middle(void)
{
	say_ready();
	inner();
}

static FN void outer(void)
{
	middle();
}

int main(void)
{
	outer();
	return 0;
}
