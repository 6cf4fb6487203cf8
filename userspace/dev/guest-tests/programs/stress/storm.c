// SPDX-License-Identifier: GPL-2.0 OR MIT

// storm SEED LIBRARY FILE: changes its mappings, libraries, threads and children as fast as it can,
// and makes FILE once each kind of storm has done a round. Told to stop, it prints how many they did.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "work.h"

#define PAGE 4096
#define VICTIM_PAGES 16

static char *program, *library, *victim_stack;
static atomic_int victim_is_deep;

FN int probed(int number)
{
	for (int i = 0; i < 2000; i++)
		__asm__ volatile("");
	return number;
}

// Never returns, so nothing but a walk reads the frames of its callers.
static FN void victim(int depth)
{
	volatile char padding[PAGE];

	padding[0] = 0;
	if (depth)
		victim(depth - 1);
	for (victim_is_deep = 1; !padding[0]; usleep(1000))
		probed(0), spin();
}

static void *run_victim(void *unused)
{
	ucontext_t context;

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = victim_stack, .ss_size = VICTIM_PAGES * PAGE };
	makecontext(&context, (void (*)(void))victim, 1, VICTIM_PAGES - 6);
	setcontext(&context);
	return NULL;
}

// Takes the callers' part of the victim's stack away, and puts it back.
static void stacks(unsigned int random)
{
	char *page = victim_stack + (VICTIM_PAGES - 1 - random / 4 % 8) * PAGE, saved[PAGE];
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;

	__builtin_memcpy(saved, page, PAGE);
	CHECK((random & 1 ? mprotect(page, PAGE, PROT_NONE) : madvise(page, PAGE, MADV_DONTNEED)) == 0);
	probed(1);
	CHECK(mmap(page, PAGE, PROT_READ | PROT_WRITE, flags, -1, 0) == page);
	__builtin_memcpy(page, saved, PAGE);
}

static void mappings(unsigned int random)
{
	int file = open(program, O_RDONLY | O_CLOEXEC);
	char *code = mmap(NULL, 4 * PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);

	CHECK(code != MAP_FAILED && close(file) == 0);
	CHECK(mprotect(code + random % 4 * PAGE, PAGE, random / 4 % 8) == 0);
	// The code that all threads run leaves the page tables.
	CHECK(madvise((void *)((long)probed & -PAGE), PAGE, MADV_DONTNEED) == 0);
	probed(2);
	CHECK(munmap(code, 4 * PAGE) == 0);
}

static void libraries(unsigned int random)
{
	void *handle = dlopen(library, RTLD_NOW);
	void (*call_back)(int (*)(int));

	CHECK(handle && (call_back = dlsym(handle, "call_back")));
	call_back(probed);
	CHECK(dlclose(handle) == 0);
}

static void *brief(void *for_ever)
{
	do
		probed(3);
	while (for_ever);
	return NULL;
}

static void threads(unsigned int random)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, brief, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

// A child exits, or runs this program again, or is killed on the way.
static void children(unsigned int random)
{
	int status, is_killed = random % 5 == 0;
	pid_t child = random % 5 == 1 ? vfork() : fork();

	if (child == 0) {
		if (random % 5 != 2)
			execl(program, program, random & 64 ? "exec" : "exit", NULL);
		_exit(probed(0));
	}
	if (is_killed)
		usleep(random / 128 % 20000), kill(child, SIGKILL);
	CHECK(waitpid(child, &status, 0) == child && (status == 0 || (is_killed && status == SIGKILL)));
}

// Exits or execs under another thread's feet.
static int be_child(const char *how)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, brief, "for ever") == 0);
	spin();
	if (how[2] == 'e')
		execl(program, program, "exit", NULL);
	return how[2] == 'e';
}

static struct storm {
	void (*round)(unsigned int random);
	unsigned int seed;
	atomic_long rounds;
} storms[] = { { stacks }, { mappings }, { libraries }, { threads }, { children } };

#define EACH(storm) for (struct storm *storm = storms; storm < (&storms)[1]; storm++)

static void *rage(void *argument)
{
	for (struct storm *storm = argument;; storm->rounds++)
		storm->round(rand_r(&storm->seed));
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	program = argv[0];
	if (argc == 2)
		return be_child(argv[1]);
	library = argv[2];
	victim_stack = mmap(NULL, VICTIM_PAGES * PAGE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(pthread_create(&thread, NULL, run_victim, NULL) == 0);
	while (!victim_is_deep)
		usleep(1000);
	EACH(storm) {
		storm->seed = atoi(argv[1]) + (storm - storms);
		CHECK(pthread_create(&thread, NULL, rage, storm) == 0);
	}
	say_ready();
	EACH(storm)
		while (!storm->rounds)
			usleep(10000);
	CHECK(close(creat(argv[3], 0600)) == 0);
	getchar();
	EACH(storm)
		CHECK(dprintf(1, "%ld ", storm->rounds) > 0);
	_exit(0);
}
