// SPDX-License-Identifier: GPL-2.0 OR MIT

// Generated code that calls a function. One copy gets a new name in the perf map for each
// generation, and another gets its name only at the exit.
#include <string.h>
#include <sys/mman.h>

#include "work.h"

typedef void caller(void (*)(void));

#if defined(__x86_64__)
// push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
static const unsigned char CODE[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#elif defined(__aarch64__)
// stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret
static const unsigned CODE[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
#else
// stmg %r14, %r15, 112(%r15); aghi %r15, -160; basr %r14, %r2; lmg %r14, %r15, 272(%r15); br %r14
static const unsigned short CODE[] = { 0xebef, 0xf070, 0x0024, 0xa7fb, 0xff60, 0x0de2, 0xebef, 0xf110, 0x0004, 0x07fe };
#endif

static FN void in_even(void) { work_for(100); }
static FN void in_odd(void) { work_for(100); }
static FN void in_late(void) { work_for(100); }

int main(void)
{
	char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64], *late = code + 64;
	FILE *map;

	CHECK(code != MAP_FAILED);
	memcpy(code, CODE, sizeof(CODE));
	memcpy(late, CODE, sizeof(CODE));
	__builtin___clear_cache(code, code + 4096);
	sprintf(path, "/tmp/perf-%d.map", getpid());
	CHECK(map = fopen(path, "w"));
	for (int generation = 0; generation < 10; generation++) {
		fprintf(map, "%lx 40 %s\n", (long)code, generation % 2 ? "odd" : "even");
		fflush(map);
		((caller *)code)(generation % 2 ? in_odd : in_even);
	}
	((caller *)late)(in_late);
	fprintf(map, "%lx 40 late\n", (long)late);
	return 0;
}
