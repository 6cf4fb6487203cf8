// SPDX-License-Identifier: GPL-2.0 OR MIT

// reload LIBRARY FUNCTION LIBRARY FUNCTION: runs each in turn, at the same address.
#include <dlfcn.h>

#include "work.h"

static FN void first(void (*entry)(void))
{
	entry();
}

static FN void second(void (*entry)(void))
{
	entry();
}

int main(int argc, char **argv)
{
	void *library, *entry;

	CHECK(library = dlopen(argv[1], RTLD_NOW));
	CHECK(entry = dlsym(library, argv[2]));
	first(entry);
	CHECK(dlclose(library) == 0);
	CHECK(library = dlopen(argv[3], RTLD_NOW));
	CHECK(dlsym(library, argv[4]) == entry);
	second(entry);
	return 0;
}
