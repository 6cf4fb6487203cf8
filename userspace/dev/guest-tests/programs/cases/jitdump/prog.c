// SPDX-License-Identifier: GPL-2.0 OR MIT
// Generated code whose instructions do not show its caller. Only a jitdump names and describes it.
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "work.h"

// The assembler makes the code and its CFI, laid out as the format expects.
__asm__(".section .rodata\n .balign 8\n"
	"code: sub $40, %rsp\n 1: call *%rdi\n jmp *%rax\n"
	"epilogue: add $40, %rsp\n 2: ret\n code_end: .balign 8\n"
	"cfi: .long 4f - 3f\n 3: .long 0\n .byte 1\n .asciz \"zR\"\n .byte 1, 0x78, 16, 1, 0x1b\n"
	".byte 0x0c, 7, 8, 0x90, 1\n .balign 8\n"
	"4: .long cfi_end - 5f\n 5: .long 5b - cfi, code - ., code_end - code\n"
	".byte 0, 0x40 + 1b - code, 0x0e, 48, 0x40 + 2b - 1b, 0x0e, 8\n .balign 8\n"
	"cfi_end: .text");
extern const char code[], epilogue[], code_end[], cfi[], cfi_end[];

static char *loaded;
static int dump;

static void put(const void *bytes, size_t size)
{
	CHECK(write(dump, bytes, size) == (ssize_t)size);
}

static void begin_record(uint64_t kind, uint64_t size)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	put((uint64_t[]){ kind | (16 + size) << 32, now.tv_sec * 1000000000ULL + now.tv_nsec }, 16);
}

static FN const char *middle(void)
{
	work_for(300);
	return loaded + (epilogue - code);
}

int main(void)
{
	uint64_t size = code_end - code, cfi_size = cfi_end - cfi;
	char path[32];

	loaded = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(loaded, code, size);
	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	CHECK((dump = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600)) >= 0);
	put((uint32_t[10]){ 0x4a695444, 1, 40, 62, 0, getpid() }, 40);
	CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) != MAP_FAILED);
	begin_record(4, 24 + cfi_size);
	put((uint64_t[]){ cfi_size, 0, 0 }, 24);
	put(cfi, cfi_size);
	begin_record(0, 40 + sizeof("dumped") + size);
	put((uint64_t[]){ 0, (uint64_t)loaded, (uint64_t)loaded, size, 0 }, 40);
	put("dumped", sizeof("dumped"));
	put(code, size);
	((void (*)(const char *(*)(void)))loaded)(middle);
	return 0;
}
