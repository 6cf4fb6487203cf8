// SPDX-License-Identifier: GPL-2.0 OR MIT

// short_lives threads|children MILLISECONDS: once told, takes turns at equal work with threads or
// children that each do it once, for that much CPU time. Prints the nanoseconds that all of it took.
#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "work.h"

static long long nanoseconds(struct timeval time)
{
	return time.tv_sec * 1000000000LL + time.tv_usec * 1000LL;
}

static long long cpu_time(void)
{
	struct timespec own;
	struct rusage children;

	CHECK(!clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own) && !getrusage(RUSAGE_CHILDREN, &children));
	return own.tv_sec * 1000000000LL + own.tv_nsec + nanoseconds(children.ru_utime) +
	       nanoseconds(children.ru_stime);
}

// The length varies, so that the turns cannot keep step with a clock.
static FN void take_turn(long turn)
{
	for (long i = 0; i < 2 + turn * 7 % 5; i++)
		spin();
}

static FN void *in_short_life(void *turn)
{
	take_turn((long)turn);
	return NULL;
}

static FN void in_main_thread(long turn)
{
	take_turn(turn);
}

static void wait_until_told(void)
{
	char byte;

	CHECK(read(0, &byte, 1) >= 0);
}

int main(int count, char **words)
{
	long long start;

	CHECK(count == 3);
	say_ready();
	wait_until_told();
	start = cpu_time();
	for (long turn = 0; cpu_time() - start < atol(words[2]) * 1000000LL; turn++) {
		if (words[1][0] == 't') {
			pthread_t thread;

			CHECK(!pthread_create(&thread, NULL, in_short_life, (void *)turn));
			CHECK(!pthread_join(thread, NULL));
		} else {
			if (!fork())
				_exit(in_short_life((void *)turn) != NULL);
			CHECK(wait(NULL) > 0);
		}
		in_main_thread(turn);
	}
	CHECK(dprintf(1, "%lld\n", cpu_time() - start) > 0);
	wait_until_told();
	return 0;
}
