// SPDX-License-Identifier: GPL-2.0 OR MIT

// A C program calls Go from three threads. One works, one parks, and one goes on into C and waits.
#include <pthread.h>

#include "work.h"

void Spin(void), Park(void), WaitInC(void);

void c_wait(void)
{
	for (;;)
		pause();
}

static FN void *parker(void *unused)
{
	Park();
	return NULL;
}

static FN void *waiter(void *unused)
{
	WaitInC();
	return NULL;
}

static FN void outer(void)
{
	Spin();
}

int main(void)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, parker, NULL) == 0);
	CHECK(pthread_create(&thread, NULL, waiter, NULL) == 0);
	while (!told())
		outer();
	return 0;
}
