// SPDX-License-Identifier: GPL-2.0 OR MIT

// archived FILE OFFSET...: maps the libraries at those offsets of one file, and works beneath them.
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "work.h"

typedef void relay(void (*next)(void));

static relay *second;

static relay *map(int file, long offset)
{
	char *base = mmap(NULL, 1 << 16, PROT_READ, MAP_PRIVATE, file, offset);
	Elf64_Ehdr *header = (void *)base;

	CHECK(base != MAP_FAILED);
	for (Elf64_Phdr *it = (void *)(base + header->e_phoff), *end = it + header->e_phnum; it < end; it++)
		if (it->p_type == PT_LOAD && it->p_flags & PF_X)
			CHECK(mmap(base + it->p_vaddr, it->p_filesz, PROT_READ | PROT_EXEC,
				   MAP_PRIVATE | MAP_FIXED, file, offset + it->p_offset) != MAP_FAILED);
	return (relay *)(base + header->e_entry);
}

FN void between(void)
{
	if (second)
		second(work);
	else
		work();
}

int main(int count, char **arguments)
{
	int file = open(arguments[1], O_RDONLY);

	second = count > 3 ? map(file, atol(arguments[3])) : NULL;
	map(file, atol(arguments[2]))(between);
	return 0;
}
