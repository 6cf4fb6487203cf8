// SPDX-License-Identifier: GPL-2.0 OR MIT

// leaves spin: runs each of the leaf functions in turn, over and over.
// leaves plain|siginfo: each of them faults, in the handler of the one before. The last handler works.
#include <signal.h>
#include <string.h>

#include "work.h"

// It moves its return address or frame pointer, and then counts down from *rounds.
typedef void leaf(const long *rounds);
extern leaf *const leaves[];

static leaf *const *next = leaves;
static volatile long size = 40;

static FN void keep(void *memory)
{
}

// Its size varies, so its caller is found only if the frame pointer was restored properly.
static FN void outer(leaf *function, const long *rounds)
{
	char varying[size];

	keep(varying);
	function(rounds);
}

static FN void handler(int number)
{
	if (*next)
		outer(*next++, NULL);
	say_ready();
	work();
	_exit(0);
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_NODEFER };

	if (strcmp(argv[1], "spin")) {
		action.sa_flags |= strcmp(argv[1], "siginfo") ? 0 : SA_SIGINFO;
		CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
		outer(*next++, NULL);
	}
	while (!told())
		for (next = leaves; *next; next++)
			outer(*next, &(long){ 100000 });
	return 0;
}
