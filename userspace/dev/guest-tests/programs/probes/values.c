// SPDX-License-Identifier: GPL-2.0 OR MIT

// Calls functions once each, with values of every kind.
#include <string.h>
#include <sys/mman.h>

#include "work.h"

#ifdef __clang__
#define KEEP(value) (void)(value)
#else
#define KEEP(value) ({ __asm__ volatile("" : : "g"(value) : "memory"); })
#endif

struct vector {
	short a[4];
};

struct job {
	long id;
	const char *name;
	char tag[4];
	unsigned urgent : 1;
	int level : 5;
	unsigned wide : 17;
	union {
		unsigned char bytes[2][2];
		float unused;
	};
	double weight;
	struct vector v;
	struct job *next;
};

unsigned int counter = 0xfeedbeef;
struct job last = { .id = 99, .name = "last" };

FN int submit(struct job *job, int delta, unsigned char small, struct vector v, const char *text,
	      long f, long g, long h, long i)
{
	int local = delta * 3;

	KEEP(job), KEEP(small), KEEP(v), KEEP(text), KEEP(f), KEEP(g), KEEP(h), KEEP(i);
	return local;
}

FN struct job *follow(struct job *job)
{
	return job->next;
}

FN void texts(const char *untouched, const char *endless, const char *bad, const char *odd)
{
	KEEP(untouched), KEEP(endless), KEEP(bad), KEEP(odd);
}

// With an argument, it first waits for its input to end.
int main(int argc, char **argv)
{
	static char endless[3000];
	struct job job = { -7, "first", { 'f', 'u', 'l', 'l' }, 1, -9, 100000, { { { 1, 2 }, { 3, 4 } } },
			   2.5, { { 10, 20, -30, 40 } }, &last };
	FILE *own = fopen(argv[0], "r");

	if (argc > 1) {
		say_ready();
		getchar();
	}
	CHECK(submit(&job, -5, 200, job.v, "text", 6, 7, 8, -9) == -15);
	CHECK(follow(&job) == &last);
	memset(endless, 'x', sizeof(endless) - 1);
	// The first is in a page that is not present. It starts with the letters of the ELF magic.
	texts((char *)mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fileno(own), 0) + 1, endless, (char *)8,
	      "a\"\n\033[2J\xff");
	return 0;
}
