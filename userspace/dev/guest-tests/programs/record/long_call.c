// SPDX-License-Identifier: GPL-2.0 OR MIT

// Stays in one system call, which never sleeps, until it is killed.
#include <fcntl.h>
#include <sys/mman.h>

#include "work.h"

static FN void fill(int source, char *buffer, size_t size)
{
	CHECK(read(source, buffer, size) > 0);
}

int main(void)
{
	// The same few pages again and again, so that it needs no memory.
	const size_t piece = 4 << 20, size = 2000 << 20;
	int pages = memfd_create("pages", 0), source = open("/dev/urandom", O_RDONLY);
	char *buffer = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(buffer != MAP_FAILED && source >= 0 && !ftruncate(pages, piece));
	for (size_t at = 0; at < size; at += piece)
		CHECK(mmap(buffer + at, piece, PROT_WRITE, MAP_SHARED | MAP_FIXED, pages, 0) != MAP_FAILED);
	say_ready();
	fill(source, buffer, size);
	return 1;
}
