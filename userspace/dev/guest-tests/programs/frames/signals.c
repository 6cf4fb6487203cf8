// SPDX-License-Identifier: GPL-2.0 OR MIT

// signals WORDS: works in the handler of a SIGSEGV, within another. The words can be `alternate`
// for a stack of its own, `siginfo`, and `first-byte` for one fault at the start of a function.
#include <signal.h>
#include <string.h>

#include "work.h"

static char alternate_stack[1 << 16];
static volatile int nestings, zero;

// Looking up the byte before first_byte would find this function, and a rule of another size.
static FN void midway(volatile int *nowhere)
{
	volatile char padding[300];

	padding[0] = 0;
	(void)*nowhere;
	zero = padding[0];
	abort();
}

static FN void first_byte(volatile int *nowhere)
{
	(void)*nowhere;
}

static FN void handler(int number)
{
	if (nestings-- > 0)
		midway(NULL);
	say_ready();
	work();
	_exit(0);
}

int main(int argc, char **argv)
{
	stack_t stack = { .ss_sp = alternate_stack, .ss_size = sizeof(alternate_stack) };
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_NODEFER };

	if (strstr(argv[1], "alternate"))
		action.sa_flags |= SA_ONSTACK;
	if (strstr(argv[1], "siginfo"))
		action.sa_flags |= SA_SIGINFO;
	CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGSEGV, &action, NULL) == 0);
	if (strstr(argv[1], "first-byte"))
		first_byte(NULL);
	nestings = 1;
	midway(NULL);
	return 1;
}
