// SPDX-License-Identifier: GPL-2.0 OR MIT

// A library with one link for chain.c.
#include "bench.h"

void hop(const struct link *self, long turns)
{
	self[1].call(self + 1, turns);
}
