// SPDX-License-Identifier: GPL-2.0 OR MIT

// The guide's ./server. Its pool is idle, query_database waits, remember leaks, and reply writes.
// --validate adds 400 ms of CPU time. With --forever it only spins, and with --deadlock it hangs.
#include <fcntl.h>
#include <pthread.h>
#include <string.h>

#include "work.h"

#define REQUESTS 10
#define POOL_SIZE 6

static void *volatile block;
static int client;
static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER, orders = PTHREAD_MUTEX_INITIALIZER;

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

FN void query_database(int table)
{
	usleep(table == 7 ? 400000 : 70000);
}

FN void remember(void)
{
	for (int i = 0; i < 30; i++)
		block = malloc(1024);
	CHECK(write(client, block, 100) == 100);
}

FN void reply(void)
{
	for (int i = 0; i < 100; i++) {
		block = malloc(1024);
		CHECK(i || write(client, block, 1000) == 1000);
		free(block);
	}
}

FN void *audit(void *unused)
{
	pthread_setname_np(pthread_self(), "audit");
	pthread_mutex_lock(&orders);
	pthread_mutex_lock(&accounts);
	return unused;
}

FN void deadlock(void)
{
	pthread_t thread;

	pthread_mutex_lock(&accounts);
	CHECK(!pthread_create(&thread, NULL, audit, NULL));
	while (!pthread_mutex_trylock(&orders)) {
		pthread_mutex_unlock(&orders);
		usleep(1000);
	}
	pthread_mutex_lock(&orders);
}

int main(int argc, char **argv)
{
	const char *option = argc > 1 ? argv[1] : "";
	pthread_t thread;

	for (int i = 0; i < POOL_SIZE; i++)
		CHECK(!pthread_create(&thread, NULL, wait_for_work, NULL));
	CHECK((client = open("/dev/null", O_WRONLY)) >= 0);
	if (!strcmp(option, "--deadlock"))
		deadlock();
	while (!strcmp(option, "--forever"))
		work_for(1000);
	for (int i = 0; i < REQUESTS; i++) {
		parse();
		if (!strcmp(option, "--validate"))
			validate();
		query_database(i);
		remember();
		reply();
	}
	return 0;
}
