// SPDX-License-Identifier: GPL-2.0 OR MIT

// shapes NAME: works beneath the function NAME, which calls the function that it is given.
#include <alloca.h>
#include <dlfcn.h>
#include <ucontext.h>

#include "work.h"

typedef void callback(void);

static volatile long size = 40;

static FN void keep(void *first, void *second)
{
}

static FN void realigned(callback *next, long b, long c, long d, long e, long f, long on_stack)
{
	_Alignas(128) char aligned[128];
	char varying[size + on_stack];

	keep(aligned, varying);
	next();
}

FN void with_drap(callback *next)
{
	realigned(next, 2, 3, 4, 5, 6, 7);
}

FN void with_alloca(callback *next)
{
	keep(alloca(size), alloca(size * 100));
	next();
}

static FN __attribute__((cold)) void rarely(callback *next)
{
	next();
}

FN void with_cold_part(callback *next)
{
	char padding[100];

	keep(padding, NULL);
	if (size) {
		rarely(next);
		keep(NULL, padding);
	}
}

static FN void coroutine(void)
{
	work();
}

FN void with_coroutine(callback *unused)
{
	ucontext_t home, away;

	CHECK(getcontext(&away) == 0);
	away.uc_stack = (stack_t){ .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };
	away.uc_link = &home;
	makecontext(&away, coroutine, 0);
	CHECK(swapcontext(&home, &away) == 0);
}

// Its size varies, so its caller is found only if the frame pointer was restored properly.
FN void outer(void (*shape)(callback *))
{
	char varying[size];

	keep(varying, NULL);
	shape(work);
}

int main(int argc, char **argv)
{
	void *shape = dlsym(RTLD_DEFAULT, argv[1]);

	CHECK(shape);
	outer(shape);
	return 0;
}
