// SPDX-License-Identifier: GPL-2.0 OR MIT
// turns PROCESSES ROUNDS
//
// The processes pass a token around. In its turn, each maps a page, works beneath some distinct
// functions, and unmaps the page. Prints their CPU time for the rounds after a warm-up.
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "steps.h"

#define MOST_PROCESSES 100
#define WARM_UP_ROUNDS 20
#define INSTRUCTIONS_OF_A_TURN 300000
#define LEAST_CALLS 20

static struct link path[MOST_CALLS + 1] = { EACH_STEP(LINK) };

static FN void take_turns(const struct link *first, int from, int to, long rounds)
{
	for (char token; rounds > 0; rounds--) {
		CHECK(read(from, &token, 1) == 1);
		void *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		first->call(first, INSTRUCTIONS_OF_A_TURN / TURN_INSTRUCTIONS);
		CHECK(munmap(page, 4096) == 0 && write(to, &token, 1) == 1);
	}
}

int main(int argc, char **argv)
{
	static int pipes[MOST_PROCESSES][2];

	CHECK(argc == 3 && atol(argv[1]) <= MOST_PROCESSES);
	long count = atol(argv[1]);
	atomic_long *spent = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	for (long i = 0; i < count; i++)
		CHECK(pipe(pipes[i]) == 0);
	for (long i = 0; i < count; i++) {
		if (fork() != 0)
			continue;
		int from = pipes[i][0], to = pipes[(i + 1) % count][1];

		path[i % 64 + LEAST_CALLS + i % 32].call = spin;
		take_turns(&path[i % 64], from, to, WARM_UP_ROUNDS);
		sleep(2);
		take_turns(&path[i % 64], from, to, WARM_UP_ROUNDS);
		long start = cpu_nanoseconds();

		take_turns(&path[i % 64], from, to, atol(argv[2]));
		*spent += cpu_nanoseconds() - start;
		_exit(0);
	}
	CHECK(write(pipes[0][1], "", 1) == 1);
	for (int status; wait(&status) > 0;)
		CHECK(status == 0);
	printf("%ld\n", *spent);
	return 0;
}
