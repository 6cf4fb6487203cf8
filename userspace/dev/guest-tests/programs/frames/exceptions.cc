// SPDX-License-Identifier: GPL-2.0 OR MIT

// Throws through a few frames and a destructor, over and over.
#include "work.h"

static volatile int destroyed;

struct Cleanup {
	FN ~Cleanup() { destroyed = 1; }
};

static FN void thrower()
{
	throw 1;
}

static FN void passer()
{
	Cleanup cleanup;
	thrower();
}

static FN void repeat()
{
	while (!told()) {
		try {
			passer();
		} catch (int) {
		}
	}
}

int main()
{
	repeat();
	return !destroyed;
}
