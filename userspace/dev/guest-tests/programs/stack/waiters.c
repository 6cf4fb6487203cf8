// SPDX-License-Identifier: GPL-2.0 OR MIT

// waiters N: N threads and the main one sleep in epoll_wait until standard input ends.
// It fails if a wait is interrupted, or a signal arrives.
#include <pthread.h>
#include <signal.h>
#include <sys/epoll.h>

#include "work.h"

static void signalled(int number)
{
	_exit(100 + number);
}

static FN void await_input(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int set = epoll_create1(0);

	CHECK(epoll_ctl(set, EPOLL_CTL_ADD, 0, &event) == 0);
	CHECK(epoll_wait(set, &event, 1, -1) == 1);
}

static FN void *waiter(void *argument)
{
	await_input();
	return argument;
}

int main(int argc, char **argv)
{
	int count = atoi(argv[1]);
	pthread_t threads[count + 1];

	for (int number = 1; number < NSIG; number++)
		signal(number, signalled);
	for (int i = 0; i < count; i++)
		CHECK(pthread_create(&threads[i], NULL, waiter, NULL) == 0);
	say_ready();
	await_input();
	for (int i = 0; i < count; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
	return 0;
}
