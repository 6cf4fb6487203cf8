// SPDX-License-Identifier: GPL-2.0 OR MIT

// longjmp, and coroutines where the C library has them.
#include <setjmp.h>
#include <ucontext.h>

#include "mark.h"

static volatile int sink;
static jmp_buf back;

FUNCTION static void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else if (!sink)
		longjmp(back, 1);
	KEEP_FRAME();
}

#ifdef __GLIBC__
static ucontext_t home, away;
static char stack[1 << 16];

FUNCTION static void yield(void)
{
	swapcontext(&away, &home);
	KEEP_FRAME();
}

static void coroutine(void)
{
	yield();
	yield();
	KEEP_FRAME();
}

FUNCTION static void resume(void)
{
	swapcontext(&home, &away);
	KEEP_FRAME();
}

FUNCTION static void switch_contexts(void)
{
	getcontext(&away);
	away.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	away.uc_link = &home;
	makecontext(&away, coroutine, 0);
	for (int turn = 0; turn < 3; turn++)
		resume();
}
#else
static void switch_contexts(void)
{
}
#endif

int main(void)
{
	BEGIN();
	if (!setjmp(back))
		descend(3);
	switch_contexts();
	END();
	return 0;
}
