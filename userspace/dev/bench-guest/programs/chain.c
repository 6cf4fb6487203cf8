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

#include "bench.h"

#define MOST_CALLS 120
#define MOST_LIBRARIES 1000
#define MOST_THREADS 1000
// With libraries, the stack is built this often, each time from the next ones.
#define ROUNDS 100

// Nearly all of a turn is no-ops, which cost an emulator next to nothing.
#define TURN_INSTRUCTIONS 64
#if defined(__x86_64__)
#define TURNS "1: .rept 62; nop; .endr; dec %0; jnz 1b"
#elif defined(__aarch64__)
#define TURNS "1: .rept 62; nop; .endr; subs %0, %0, 1; b.ne 1b"
#elif defined(__s390x__)
#define TURNS "1: .rept 62; lgr %0, %0; .endr; aghi %0, -1; jne 1b"
#endif

// Neither the frames nor the functions are all of one size.
#define STEP(n)                                                            \
	static FN void step_##n(const struct link *self, long turns)       \
	{                                                                  \
		char locals[8 + n % 7 * 24];                               \
                                                                           \
		__asm__ volatile("" : : "r"(locals) : "memory");           \
		self[1].call(self + 1, turns);                             \
		__asm__ volatile(".rept " #n " * 37 % 97; nop; .endr");    \
	}
#define LINK(n) { step_##n },
#define TEN(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7) F(n##8) F(n##9)
#define EACH_STEP(F)                                                 \
	TEN(F, ) TEN(F, 1) TEN(F, 2) TEN(F, 3) TEN(F, 4) TEN(F, 5)   \
	TEN(F, 6) TEN(F, 7) TEN(F, 8) TEN(F, 9) TEN(F, 10) TEN(F, 11)

EACH_STEP(STEP)

static struct link paths[ROUNDS][MOST_CALLS + 1] = { { EACH_STEP(LINK) } };
static long rounds = 1, share;
static pthread_barrier_t together;
static atomic_long spent;

static FN void nothing(void)
{
}

static FN void spin(const struct link *self, long turns)
{
	// A leaf would get no frame pointer.
	nothing();
	__asm__ volatile(TURNS : "+r"(turns) : : "cc");
	nothing();
}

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
