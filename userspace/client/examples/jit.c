// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A JIT compiler that lets profilers see through its code, with only the uapi header.
 *
 *   gcc -O2 -I rust_unwind/uapi -o jit userspace/client/examples/jit.c
 *   runwind record -o jit.folded -- ./jit
 */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "rust_unwind.h"

/*
 * The code calls its argument from a frame without a frame pointer. Each row has the offset at
 * which it starts, its form, the CFA's distance from SP and, if the return address is saved at a
 * place that the header does not fix, that place's distance from the CFA.
 */
enum { CFA_FROM_SP = 3, CFA_FROM_SP_AND_RA = 5 };

#if defined(__x86_64__)
enum { ABI = 3, FIXED_RA = -8, ROW_COUNT = 3 };
static const uint8_t code[] = {
	0x48, 0x83, 0xec, 0x28, /*  0: sub $40, %rsp */
	0xff, 0xd7,		/*  4: call *%rdi */
	0x48, 0x83, 0xc4, 0x28, /*  6: add $40, %rsp */
	0xc3,			/* 10: ret */
};
static const int8_t rows[] = {
	0,  CFA_FROM_SP, 8,
	4,  CFA_FROM_SP, 48,
	10, CFA_FROM_SP, 8,
};
#elif defined(__aarch64__)
enum { ABI = 2, FIXED_RA = 0, ROW_COUNT = 3 };
static const uint32_t code[] = {
	0xf81d0ffe, /*  0: str x30, [sp, -48]! */
	0xd63f0000, /*  4: blr x0 */
	0xf84307fe, /*  8: ldr x30, [sp], 48 */
	0xd65f03c0, /* 12: ret */
};
static const int8_t rows[] = {
	0,  CFA_FROM_SP, 0,
	4,  CFA_FROM_SP_AND_RA, 48, -48,
	12, CFA_FROM_SP, 0,
};
#elif defined(__s390x__)
enum { ABI = 4, FIXED_RA = 0, ROW_COUNT = 3 };
static const uint16_t code[] = {
	0xebef, 0xf070, 0x0024, /*  0: stmg %r14, %r15, 112(%r15) */
	0xa7fb, 0xff60,		/*  6: aghi %r15, -160 */
	0x0de2,			/* 10: basr %r14, %r2 */
	0xebef, 0xf110, 0x0004, /* 12: lmg %r14, %r15, 272(%r15) */
	0x07fe,			/* 18: br %r14 */
};
#define SCALED(distance) (((distance) - 160) / 8)
static const int8_t rows[] = {
	0,  CFA_FROM_SP, SCALED(160),
	10, CFA_FROM_SP_AND_RA, SCALED(320), -48,
	18, CFA_FROM_SP, SCALED(160),
};
#endif

/* An SFrame version 3 section for one function. */
struct __attribute__((packed)) section {
	uint16_t magic;
	uint8_t version, flags, abi;
	int8_t fixed_fp, fixed_ra;
	uint8_t auxiliary_size;
	uint32_t function_count, row_count, rows_size, index_offset, rows_offset;

	int64_t function_start; /* from the start of the section */
	uint32_t function_size, function_rows;

	uint16_t function_row_count;
	uint8_t function_info, function_type, block_size;
	int8_t rows[sizeof(rows)];
};

enum { SORTED = 1 };

static void describe(struct section *section, const void *text)
{
	*section = (struct section){
		.magic = 0xdee2, .version = 3, .flags = SORTED, .abi = ABI, .fixed_ra = FIXED_RA,
		.function_count = 1, .row_count = ROW_COUNT,
		.rows_size = 5 + sizeof(section->rows), .rows_offset = 16,
		.function_start = (intptr_t)text - (intptr_t)section,
		.function_size = sizeof(code),
		.function_row_count = ROW_COUNT,
	};
	memcpy(section->rows, rows, sizeof(rows));
}

static void name(const void *text)
{
	char path[64];
	FILE *map;

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	map = fopen(path, "w");
	if (!map || fprintf(map, "%jx %zx generated\n", (uintmax_t)(uintptr_t)text, sizeof(code)) < 0 ||
	    fclose(map))
		err(1, "%s", path);
}

static void work(void)
{
	while (clock() < CLOCKS_PER_SEC / 2)
		for (volatile int i = 0; i < 100000; i++)
			;
}

int main(void)
{
	/* The module reads the section where it is, until it is unregistered. */
	static struct section section;
	int device = open(RUST_UNWIND_DEVICE, O_RDONLY | O_CLOEXEC);
	void *text = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rust_unwind_range range = {
		.size = sizeof(range),
		.text = (uintptr_t)text,
		.text_size = sizeof(code),
		.section = (uintptr_t)&section,
		.section_size = sizeof(section),
	};

	if (device < 0)
		err(1, RUST_UNWIND_DEVICE);
	if (text == MAP_FAILED)
		err(1, "mmap");
	memcpy(text, code, sizeof(code));
	__builtin___clear_cache(text, (char *)text + sizeof(code));
	describe(&section, text);
	name(text);

	if (ioctl(device, RUST_UNWIND_REGISTER_RANGE, &range))
		err(1, "register");
	((void (*)(void (*)(void)))text)(work);
	if (ioctl(device, RUST_UNWIND_UNREGISTER_RANGE, &range))
		err(1, "unregister");
	return 0;
}
