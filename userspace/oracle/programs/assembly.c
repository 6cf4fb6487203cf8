// SPDX-License-Identifier: GPL-2.0 OR MIT

// Calls the functions of assembly.S, which call back.
#include <stdlib.h>

#include "mark.h"

typedef void function(void (*callback)(void));
function pushes, realigns, probes, jumps_away, cfa_in_slot, cfa_in_rbx, forgets_push, never_returns;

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
	pushes(nested);
	realigns(nested);
	probes(leaf);
	jumps_away(leaf);
	cfa_in_slot(nested);
	cfa_in_rbx(nested);
	forgets_push(leaf);
	never_returns(finish);
	return 1;
}
