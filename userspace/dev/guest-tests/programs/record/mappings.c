// SPDX-License-Identifier: GPL-2.0 OR MIT

// Works in one chain of calls, while other threads change the mappings in the way that it is told.
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "work.h"

#define PAGE 4096
#define PAGE_OF(address) ((char *)((unsigned long)(address) & -PAGE))
#define LARGE (128 << 20)
#ifndef UNTOUCHED
#define UNTOUCHED (64 * PAGE)
#endif

static char *volatile stack_page;
static volatile int has_begun;

// The program's .sframe is in such a segment, so that a walk finds it absent.
static int drop_read_only_pages(struct dl_phdr_info *program, size_t size, void *unused)
{
	for (const ElfW(Phdr) *it = program->dlpi_phdr; it < program->dlpi_phdr + program->dlpi_phnum; it++)
		if (it->p_type == PT_LOAD && it->p_flags == PF_R)
			CHECK(!madvise(PAGE_OF(program->dlpi_addr + it->p_vaddr), it->p_memsz, MADV_DONTNEED));
	return 1;
}

// Each mprotect visits every page, and holds the mmap lock for that long.
static void *hold(void *unused)
{
	char *area = mmap(0, LARGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	CHECK(area != MAP_FAILED);
	for (int round = 0;; round++) {
		if (round % 16 == 0)
			dl_iterate_phdr(drop_read_only_pages, 0);
		CHECK(!mprotect(area, LARGE, round % 2 ? PROT_READ : PROT_NONE));
		has_begun = 1;
	}
}

// Splits and merges the very mappings that a walk looks up, and has their structs freed and reused.
static void *split(void *unused)
{
	char *pages[] = { PAGE_OF(spin), PAGE_OF(poll), PAGE_OF(poll) - 8 * PAGE, stack_page };

	for (;; has_begun = 1) {
		for (int i = 0; i < 4; i++) {
			char *other = mmap(0, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

			CHECK(!madvise(pages[i], PAGE, MADV_RANDOM));
			CHECK(!munmap(other, PAGE));
			CHECK(!madvise(pages[i], PAGE, MADV_NORMAL));
		}
	}
}

// A fork locks every mapping.
static void *spawn(void *unused)
{
	for (;; has_begun = 1) {
		pid_t child = fork();

		if (!child)
			_exit(0);
		CHECK(waitpid(child, 0, 0) == child);
	}
}

FN void middle(void *(*change)(void *))
{
	// A copy of the stack meets these pages, which only a fault could bring in.
	volatile char untouched[UNTOUCHED];
	pthread_t thread;

	untouched[0] = 0;
	stack_page = PAGE_OF(untouched);
	for (int i = 0; i < 2; i++)
		CHECK(!pthread_create(&thread, 0, change, 0));
	while (!has_begun)
		spin();
	say_ready();
	work();
}

FN void outer(const char *way)
{
	middle(!strcmp(way, "hold") ? hold : !strcmp(way, "split") ? split : spawn);
}

int main(int argc, char **argv)
{
	outer(argv[1]);
	return 0;
}
