// SPDX-License-Identifier: GPL-2.0 OR MIT

// A library in which the old version of each function passes its calls to the new one.
#include "common.h"

#ifdef LIBRARY
#define VERSIONS(name, old) \
	APART int new_##name(int number) { sink = number; return number + 1; } \
	APART int old_##name(int number) { return old; } \
	__asm__(".symver new_" #name ", " #name "@@NEW; .symver old_" #name ", " #name "@OLD");

VERSIONS(jumping, new_jumping(number * 2))
VERSIONS(calling, new_calling(number * 2) + 100)
int by_stub(int number);
VERSIONS(by_stub, by_stub(number * 2))
#else
#include <signal.h>

#define BOTH(name) \
	int name(int), old_##name(int); \
	__asm__(".symver old_" #name ", " #name "@OLD"); \
	static void call_##name(void) { name(1), old_##name(2), name(3); }

BOTH(jumping)
BOTH(calling)
BOTH(by_stub)

int main(void)
{
	raise(SIGTRAP);
	call_jumping(), call_calling(), call_by_stub();
	return 0;
}
#endif
