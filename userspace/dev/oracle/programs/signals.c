// SPDX-License-Identifier: GPL-2.0 OR MIT

// Handlers of both kinds: nested, on an alternate stack, and for a call through a null pointer.
// The oracle also sends SIGUSR2 before each instruction of work(), its first included.
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>

#include "mark.h"

static volatile int sink;
static char alternate[1 << 16];
static sigjmp_buf recovery;
static void (*volatile nowhere)(void);

FUNCTION static int leaf(int n)
{
	return n + sink;
}

FUNCTION static int work(int n)
{
	int kept = leaf(n);
	return n ? work(n - 1) * kept + leaf(kept) : kept;
}

static void plain(int number)
{
	sink = leaf(number);
}

static void nesting(int number, siginfo_t *info, void *context)
{
	raise(SIGALRM);
	KEEP_FRAME();
}

static void recover(int number)
{
	siglongjmp(recovery, 1);
}

int main(void)
{
	stack_t stack = { .ss_sp = alternate, .ss_size = sizeof(alternate) };
	struct sigaction action = { .sa_sigaction = nesting, .sa_flags = SA_SIGINFO | SA_ONSTACK };

	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &action, NULL);
	signal(SIGALRM, plain);
	signal(SIGSEGV, recover);
	BEGIN();
	raise(SIGUSR1);
	if (!sigsetjmp(recovery, 1))
		nowhere();
	signal(SIGUSR2, plain);
	sink = work(2);
	signal(SIGUSR2, SIG_IGN);
	END();
	return 0;
}
