// SPDX-License-Identifier: GPL-2.0 OR MIT

// Calls the functions of assembly.S, which call back.
#include <stdlib.h>

#include "mark.h"

typedef void function(void (*callback)(void));
function ROUTINES, never_returns;
static function *const routines[] = { ROUTINES };

static volatile int sink;

FUNCTION void described(void (*callback)(void))
{
	callback();
	KEEP_FRAME();
}

FUNCTION static void leaf(void)
{
	sink++;
}

static void nested(void)
{
	pushes(leaf);
	KEEP_FRAME();
}

static void finish(void)
{
	END();
	exit(0);
}

int main(void)
{
	BEGIN();
	for (size_t index = 0; index < sizeof(routines) / sizeof(*routines); index++)
		routines[index](nested);
	never_returns(finish);
	return 1;
}
