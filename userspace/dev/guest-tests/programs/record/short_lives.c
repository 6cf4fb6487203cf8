// SPDX-License-Identifier: GPL-2.0 OR MIT

// short_lives threads|children MILLISECONDS: once told, takes turns at equal work with threads or
// children that each do it once, until it has had that much CPU time itself. Then it prints a line.
#include <pthread.h>
#include <sys/wait.h>

#include "work.h"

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
	CHECK(count == 3);
	say_ready();
	wait_until_told();
	for (long turn = 0; cpu_microseconds() < atol(words[2]) * 1000; turn++) {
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
	say_ready();
	wait_until_told();
	return 0;
}
