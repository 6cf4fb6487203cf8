// SPDX-License-Identifier: GPL-2.0 OR MIT

// chain CALLS WARM_UP WORK THREADS [LIBRARY...]
//
// Runs WORK instructions beneath CALLS distinct functions, and prints the CPU time that it took.
// The work is split among THREADS new threads, if that is not 0. With libraries, each call goes to
// the next of them. Before that it runs WARM_UP instructions twice, with a rest in between.
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "steps.h"

#define MOST_LIBRARIES 1000
#define MOST_THREADS 1000
// With libraries, the stack is built this often, each time from the next ones.
#define ROUNDS 100

static struct link paths[ROUNDS][MOST_CALLS + 1] = { { EACH_STEP(LINK) } };
static long rounds = 1, share;
static pthread_barrier_t together;
static atomic_long spent;

static inline __attribute__((always_inline)) void descend(long instructions)
{
	for (long round = 0; round < rounds; round++)
		paths[round]->call(paths[round], instructions / rounds / TURN_INSTRUCTIONS);
}

static FN void warm_up(long instructions)
{
	descend(instructions);
}

// The samples that count are those with this on their stack.
static FN void measure(void)
{
	long start = cpu_nanoseconds();

	descend(share);
	spent += cpu_nanoseconds() - start;
}

static FN void *worker(void *unused)
{
	pthread_barrier_wait(&together);
	measure();
	pthread_barrier_wait(&together);
	return NULL;
}

static void route_through(char **libraries, long count, long calls)
{
	static struct link hops[MOST_LIBRARIES];

	CHECK(count <= MOST_LIBRARIES);
	for (long i = 0; i < count; i++) {
		void *library = dlopen(libraries[i], RTLD_NOW);

		CHECK(library && (hops[i].call = dlsym(library, "hop")));
	}
	rounds = ROUNDS;
	for (long i = 0; i < rounds * calls; i++)
		paths[i / calls][i % calls] = hops[i % count];
}

int main(int argc, char **argv)
{
	static pthread_t handles[MOST_THREADS];

	CHECK(argc >= 5);
	long calls = atol(argv[1]), threads = atol(argv[4]), workers = threads ?: 1;

	CHECK(calls <= MOST_CALLS && threads <= MOST_THREADS);
	share = atol(argv[3]) / workers;
	if (argc > 5)
		route_through(argv + 5, argc - 5, calls);
	for (long round = 0; round < rounds; round++)
		paths[round][calls].call = spin;

	// The first has the tables loaded, and the second fills the caches.
	warm_up(atol(argv[2]));
	sleep(2);
	warm_up(atol(argv[2]));

	CHECK(pthread_barrier_init(&together, NULL, workers) == 0);
	if (threads == 0)
		worker(NULL);
	for (long i = 0; i < threads; i++)
		CHECK(pthread_create(&handles[i], NULL, worker, NULL) == 0);
	for (long i = 0; i < threads; i++)
		CHECK(pthread_join(handles[i], NULL) == 0);
	printf("%ld\n", spent);
	return 0;
}
