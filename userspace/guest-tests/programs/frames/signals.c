// SPDX-License-Identifier: GPL-2.0 OR MIT

// signals nested|alternate|first-byte: works in the handler of a SIGILL.
#include <signal.h>
#include <string.h>

#include "work.h"

static char alternate_stack[1 << 16];
static volatile int nestings, zero;

// Looking up the byte before first_byte would find this function, and a rule of another size.
static FN void midway(void)
{
	volatile char padding[300];

	padding[0] = 0;
	__asm__ volatile("ud2");
	zero = padding[0];
	abort();
}

static FN void first_byte(void)
{
	__asm__ volatile("ud2");
}

static FN void handler(int number)
{
	if (nestings-- > 0)
		midway();
	work();
	_exit(0);
}

int main(int argc, char **argv)
{
	stack_t stack = { .ss_sp = alternate_stack, .ss_size = sizeof(alternate_stack) };
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_NODEFER };

	if (!strcmp(argv[1], "alternate"))
		action.sa_flags |= SA_ONSTACK | SA_SIGINFO;
	CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGILL, &action, NULL) == 0);
	if (!strcmp(argv[1], "first-byte")) {
		CHECK(!memcmp(first_byte, "\x0f\x0b", 2));
		first_byte();
	}
	nestings = 1;
	midway();
	return 1;
}
