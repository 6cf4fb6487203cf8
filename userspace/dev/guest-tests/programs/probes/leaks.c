// SPDX-License-Identifier: GPL-2.0 OR MIT

// leak keeps 1 MiB in small blocks, among many more that are freed. Each other function keeps or
// frees memory in another way. With an argument, it waits to be told before and after.
#include <malloc.h>
#include <sys/mman.h>

#include "work.h"

#define ROUNDS 4096
#define KIB 1024

static void *volatile block;

#ifdef __cplusplus
#define ALLOCATE(size) new char[size]
#define RELEASE(block) delete[] (char *)(block)
extern "C" {
#else
// Through this, all calls have one caller.
static FN void *checked_malloc(size_t size)
{
	void *made = malloc(size);

	CHECK(made);
	return made;
}

#define ALLOCATE checked_malloc
#define RELEASE free
#endif

FN void leak(void)
{
	block = ALLOCATE(256);
}

FN void churn(int round)
{
	block = ALLOCATE(128 + round % 2 * 512);
	RELEASE(block);
}

FN void zeroed(void)
{
	block = calloc(100, KIB);
}

FN void grown(void)
{
	block = NULL;
	for (int size = 50; size <= 200; size += 50)
		block = realloc(block, size * KIB);
}

FN void aligned(void)
{
	void *stored;

	CHECK(!posix_memalign(&stored, 64, 70 * KIB));
	free(stored);
	CHECK(!posix_memalign(&stored, 64, 30 * KIB));
	block = aligned_alloc(64, 20 * KIB);
}

FN void large(void)
{
	block = malloc(512 * KIB);
	free(block);
	block = malloc(300 * KIB);
}

FN void mapped(void)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	char *pages = (char *)mmap(NULL, 256 * KIB, PROT_READ | PROT_WRITE, flags, -1, 0);

	CHECK(!munmap(pages + 64 * KIB, 64 * KIB));
	CHECK(mmap(pages, 32 * KIB, PROT_NONE, flags | MAP_FIXED, -1, 0) == pages);
	CHECK(mmap(NULL, 1 << 30, PROT_NONE, flags, -1, 0) != MAP_FAILED);
}

FN void remapped(void)
{
	void *pages = mmap(NULL, 16 * KIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(mremap(pages, 16 * KIB, 48 * KIB, MREMAP_MAYMOVE) != MAP_FAILED);
}
#ifdef __cplusplus
}
#endif

static void wait_if_asked(int argc)
{
	char byte;

	if (argc > 1) {
		say_ready();
		CHECK(read(0, &byte, 1) >= 0);
	}
}

int main(int argc, char **argv)
{
	wait_if_asked(argc);
	for (int round = 0; round < ROUNDS; round++) {
		leak();
		for (int i = 0; i < 3; i++)
			churn(round);
	}
	zeroed();
	grown();
	aligned();
	large();
	mapped();
	remapped();
	wait_if_asked(argc);
	return 0;
}
