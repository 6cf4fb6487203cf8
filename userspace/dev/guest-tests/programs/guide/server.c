// SPDX-License-Identifier: GPL-2.0 OR MIT

// The guide's ./server. Its pool is idle, query_database waits, and remember leaks.
// --validate adds 400 ms of CPU time, and with --forever it only spins.
#include <pthread.h>
#include <string.h>

#include "work.h"

#define REQUESTS 10
#define POOL_SIZE 6

static void *volatile block;

FN void *wait_for_work(void *unused)
{
	pthread_setname_np(pthread_self(), "pool");
	for (;;)
		pause();
	return unused;
}

FN void parse(void)
{
	work_for(5);
}

FN void validate(void)
{
	work_for(40);
}

FN void query_database(void)
{
	usleep(100000);
}

FN void remember(void)
{
	for (int i = 0; i < 30; i++)
		block = malloc(16);
}

FN void reply(void)
{
	for (int i = 0; i < 10; i++) {
		block = malloc(16);
		free(block);
	}
}

int main(int argc, char **argv)
{
	const char *option = argc > 1 ? argv[1] : "";
	pthread_t thread;

	for (int i = 0; i < POOL_SIZE; i++)
		CHECK(!pthread_create(&thread, NULL, wait_for_work, NULL));
	while (!strcmp(option, "--forever"))
		work_for(1000);
	for (int i = 0; i < REQUESTS; i++) {
		parse();
		if (!strcmp(option, "--validate"))
			validate();
		query_database();
		remember();
		reply();
	}
	return 0;
}
