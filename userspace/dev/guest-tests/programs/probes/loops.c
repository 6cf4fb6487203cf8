// SPDX-License-Identifier: GPL-2.0 OR MIT

// Two threads each call a function that begins with a loop, and one that is inlined, three times.
#include <pthread.h>

#include "work.h"

static volatile int sink, three = 3;

FN void count_down(volatile int *left)
{
	while (--*left > 0)
		;
}

FN void never_called(void)
{
	sink = 0;
}

static inline __attribute__((always_inline)) void note(int number)
{
	number += 100;
	sink = number;
}

static FN void *thread(void *unused)
{
	for (int i = 0; i < three; i++) {
		volatile int left = 5 + i;

		count_down(&left);
		note(i);
	}
	return NULL;
}

int main(void)
{
	pthread_t other;

	CHECK(pthread_create(&other, NULL, thread, NULL) == 0);
	thread(NULL);
	CHECK(pthread_join(other, NULL) == 0);
	return 0;
}
