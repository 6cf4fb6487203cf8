// SPDX-License-Identifier: GPL-2.0 OR MIT
// generated framed|bare|patched FRAMES MAPPINGS steady|changing WORK
//
// Runs WORK instructions in FRAMES frames of generated x86-64 code, which keep frame pointers or do
// not, and prints the CPU time that it took after a warm-up. The process has about MAPPINGS mappings.
// If they are changing, one is made and removed every 50,000 instructions. Patched code is bare, and
// its innermost function is rewritten as often, so that nothing that is learnt of it lasts.
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench.h"

#define PAGE 4096L
#define OWN_MAPPINGS 25
#define WARM_UP 50000000
#define BETWEEN_CHANGES 50000
#define TURN_INSTRUCTIONS 64

static unsigned char *next;
static int keeps_frames, changes, patches, *immediate;

#define EMIT(bytes) (next = mempcpy(next, bytes, sizeof(bytes) - 1))

// A function that calls `callee`, or else makes as many turns as its argument says.
static unsigned char *generate(unsigned char *callee)
{
	unsigned char *start = next;

	EMIT("\x55"); // push %rbp, which also aligns the stack as the ABI asks
	if (keeps_frames)
		EMIT("\x48\x89\xe5"); // mov %rsp, %rbp
	EMIT("\x57\x57"); // push %rdi, twice
	if (callee) {
		int distance = callee - (next + 5);

		EMIT("\xe8"); // call
		next = mempcpy(next, &distance, sizeof(distance));
	} else {
		next = memset(next, 0x90, TURN_INSTRUCTIONS - 2) + TURN_INSTRUCTIONS - 2;
		EMIT("\x48\xff\xcf\x75\xbd"); // dec %rdi; jnz to the first nop
		immediate = (int *)(next + 1);
		EMIT("\xb8...."); // mov $N, %eax
	}
	EMIT("\x5f\x5f"); // pop %rdi, twice
	EMIT("\x5d\xc3"); // pop %rbp; ret
	return start;
}

static FN void work(void (*code)(long), long instructions)
{
	for (; instructions > 0; instructions -= BETWEEN_CHANGES) {
		code(BETWEEN_CHANGES / TURN_INSTRUCTIONS);
		if (patches)
			++*immediate;
		if (changes)
			munmap(mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE);
	}
}

int main(int argc, char **argv)
{
	CHECK(argc == 6 && atol(argv[2]) <= 100 && atol(argv[3]) > OWN_MAPPINGS);
	keeps_frames = strcmp(argv[1], "framed") == 0;
	patches = strcmp(argv[1], "patched") == 0;
	changes = strcmp(argv[4], "changing") == 0;

	long count = atol(argv[3]) - OWN_MAPPINGS;
	char *pages = mmap(NULL, count * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned char *code = NULL;

	for (long i = 0; i < count; i += 2)
		CHECK(mprotect(pages + i * PAGE, PAGE, PROT_READ) == 0);
	next = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (long i = atol(argv[2]); i > 0; i--)
		code = generate(code);

	// Every recording then reads the kernel's symbols, so that drops out of a comparison.
	for (int i = 0; i < 200000; i++)
		getppid();
	work((void (*)(long))code, WARM_UP);
	sleep(2);
	work((void (*)(long))code, WARM_UP);
	long start = cpu_nanoseconds();

	work((void (*)(long))code, atol(argv[5]));
	printf("%ld\n", cpu_nanoseconds() - start);
	return 0;
}
