// SPDX-License-Identifier: GPL-2.0 OR MIT

// Works in left(), and then twice as long in right(), in another thread.
#include <pthread.h>

#include "work.h"

static FN void left(void)
{
	work_for(300);
}

INLINE void inlined_helper(void)
{
	work_for(600);
}

static FN void *right(void *unused)
{
	inlined_helper();
	return unused;
}

static FN void *run_thread(void *unused)
{
	pthread_setname_np(pthread_self(), "<script>alert()");
	return right(unused);
}

int main(void)
{
	pthread_t thread;

	left();
	return pthread_create(&thread, NULL, run_thread, NULL) || pthread_join(thread, NULL);
}
