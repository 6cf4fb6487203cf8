// SPDX-License-Identifier: GPL-2.0 OR MIT

// crowd threads|processes COUNT
//
// Starts that many, has each work for a few milliseconds, and prints /proc/meminfo while all live.
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

#define WORK_NANOSECONDS 3000000

static int done[2], leave[2];

static void *member(void *unused)
{
	char byte = 0;

	for (long start = cpu_nanoseconds(); cpu_nanoseconds() - start < WORK_NANOSECONDS;)
		for (int i = 0; i < 10000; i++)
			__asm__ volatile("");
	CHECK(write(done[1], &byte, 1) == 1 && read(leave[0], &byte, 1) == 0);
	return NULL;
}

int main(int argc, char **argv)
{
	CHECK(argc == 3 && pipe(done) == 0 && pipe(leave) == 0);
	for (long i = atol(argv[2]); i > 0; i--) {
		pthread_t thread;
		char byte;

		if (strcmp(argv[1], "threads") == 0) {
			CHECK(pthread_create(&thread, NULL, member, NULL) == 0);
		} else {
			pid_t child = fork();

			CHECK(child >= 0);
			if (child == 0) {
				close(leave[1]);
				member(NULL);
				_exit(0);
			}
		}
		CHECK(read(done[0], &byte, 1) == 1);
	}
	// The kernel's counts settle meanwhile.
	CHECK(system("sleep 2; cat /proc/meminfo") == 0);
	close(leave[1]);
	while (wait(NULL) > 0)
		;
	return 0;
}
