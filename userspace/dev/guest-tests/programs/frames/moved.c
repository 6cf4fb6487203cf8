// SPDX-License-Identifier: GPL-2.0 OR MIT

// moved page|all|huge: works in code that it has copied to anonymous memory, at the same address.
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "work.h"

#define HUGE_PAGE_SIZE (2 << 20)
#define MOVED FN __attribute__((section("moved")))

extern char __start_moved[];
__asm__(".section moved, \"ax\"; .balign 4096; .text");

static volatile int size = 64;

MOVED void inner(void)
{
	work();
}

MOVED void middle(void)
{
	inner();
}

FN void between(void)
{
	middle();
}

// Only this one keeps a frame pointer, which leads past the other three.
FN void outer(void)
{
	*(volatile char *)__builtin_alloca(size) = 0;
	between();
}

static void move(unsigned long start, unsigned long end, unsigned long page, int flags)
{
	char *place = (char *)(start & -page);
	size_t used = end - (unsigned long)place, whole = (used + page - 1) & -page;
	char *copy = mmap(NULL, whole, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	CHECK(copy != MAP_FAILED);
	memcpy(copy, place, used);
	__builtin___clear_cache(copy, copy + used);
	CHECK(mprotect(copy, whole, PROT_READ | PROT_EXEC) == 0);
	CHECK(mremap(copy, whole, whole, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place);
}

// With huge pages, it stops after the first object, which is the program.
static int move_text(struct dl_phdr_info *object, size_t unused, void *is_huge)
{
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		unsigned long start = object->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X && start != getauxval(AT_SYSINFO_EHDR))
			move(start, start + segment->p_filesz, is_huge ? HUGE_PAGE_SIZE : 4096,
			     is_huge ? MAP_HUGETLB : 0);
	}
	return is_huge != NULL;
}

int main(int count, char **arguments)
{
	if (!strcmp(arguments[1], "page"))
		move((unsigned long)__start_moved, (unsigned long)__start_moved + 4096, 4096, 0);
	else
		dl_iterate_phdr(move_text, strcmp(arguments[1], "huge") ? NULL : arguments);
	outer();
	return 0;
}
