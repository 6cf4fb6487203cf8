// SPDX-License-Identifier: GPL-2.0 OR MIT

// Waits for known reasons. consume sleeps until another process's produce wakes it, and nap until a
// timer does. compete shares a CPU with its twin. read_file reads the file that is named.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "work.h"

#define ROUNDS 5

static FN void produce(int pipe)
{
	usleep(100000);
	CHECK(write(pipe, "", 1) == 1);
}

static FN void consume(int pipe)
{
	char byte;

	CHECK(read(pipe, &byte, 1) == 1);
}

static FN void nap(void)
{
	usleep(200000);
}

static FN void *compete(void *unused)
{
	work_for(200);
	return unused;
}

static FN void read_file(const char *path)
{
	int file = open(path, O_RDONLY);
	char byte;

	// One process asks for the page, and the other waits until it is filled.
	CHECK(fork() >= 0);
	for (int i = 0; i < 200; i++)
		CHECK(!posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) && pread(file, &byte, 1, 0) == 1);
	wait(NULL);
}

int main(int argc, char **argv)
{
	cpu_set_t first = { { 1 } };
	pthread_t twin;
	int ends[2];

	if (argc > 1) {
		read_file(argv[1]);
		return 0;
	}
	CHECK(!pipe(ends));
	if (!fork()) {
		prctl(PR_SET_NAME, "producer");
		for (int i = 0; i < ROUNDS; i++)
			produce(ends[1]);
		_exit(0);
	}
	for (int i = 0; i < ROUNDS; i++)
		consume(ends[0]);
	wait(NULL);
	nap();
	CHECK(!sched_setaffinity(0, sizeof(first), &first) && !pthread_create(&twin, NULL, compete, NULL));
	compete(NULL);
	return pthread_join(twin, NULL);
}
