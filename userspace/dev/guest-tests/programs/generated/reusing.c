// SPDX-License-Identifier: GPL-2.0 OR MIT

// A compiler that puts a second function in the place of the first, when it is told to. Neither has a
// frame pointer. The second has a larger frame, and in it the first's return address, where that was.
// With "libgcc" or "gdb", only the CFI that is registered in that way shows the caller.
#include <elf.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "work.h"

// There are enough of them for libgcc's tree to have inner nodes.
#define FUNCTIONS 300
#define ROOM 512
#define FIRST_FRAME 40
#define SECOND_FRAME 104
#define FILLERS 100

void __register_frame(void *), __deregister_frame(void *);

struct entry {
	struct entry *next, *previous;
	void *image;
	uint64_t size;
};

struct {
	uint32_t version, action;
	struct entry *relevant, *first;
} __jit_debug_descriptor = { 1 };

struct __attribute__((packed)) cfi {
	uint32_t cie_size, cie_id;
	uint8_t cie[16];
	uint32_t fde_size, cie_distance;
	uint64_t start, size;
	uint8_t rows[16];
	uint32_t terminator;
};

static struct image {
	Elf64_Ehdr header;
	Elf64_Shdr sections[3];
	char names[24];
	struct cfi cfi;
	struct entry entry;
} images[FUNCTIONS];

static const char *mode, *epilogue;
static uint8_t *arena;

static uint8_t *emit(uint8_t *to, const uint8_t *bytes, size_t size)
{
	return mempcpy(to, bytes, size);
}
#define EMIT(to, ...) (to = emit(to, (uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ })))

static uint8_t *fill(uint8_t *to, int count)
{
	while (count--)
		EMIT(to, 0x49, 0xff, 0xc3); // inc %r11
	return to;
}

static void list_for_gdb(struct image *image)
{
	image->header = (Elf64_Ehdr){
		.e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		.e_type = ET_REL, .e_machine = EM_X86_64, .e_version = EV_CURRENT, .e_ehsize = sizeof(Elf64_Ehdr),
		.e_shoff = offsetof(struct image, sections), .e_shentsize = sizeof(Elf64_Shdr), .e_shnum = 3, .e_shstrndx = 1,
	};
	memcpy(image->names, "\0.shstrtab\0.eh_frame", 21);
	image->sections[1] = (Elf64_Shdr){ 1, SHT_STRTAB, .sh_offset = offsetof(struct image, names), 21 };
	image->sections[2] = (Elf64_Shdr){ 11, SHT_PROGBITS, .sh_offset = offsetof(struct image, cfi), sizeof(struct cfi) };
	if (!image->entry.image) {
		image->entry = (struct entry){ __jit_debug_descriptor.first, NULL, image, offsetof(struct image, entry) };
		__jit_debug_descriptor.first = &image->entry;
	}
}

// The function calls its first argument, and keeps its second where FIRST_FRAME ends.
static void *compile(int number, uint8_t frame)
{
	struct image *image = &images[number];
	uint8_t *start = arena + number * ROOM, *end = start;

	if (!strcmp(mode, "libgcc") && image->cfi.size)
		__deregister_frame(&image->cfi);
	EMIT(end, 0x48, 0x83, 0xec, frame); // sub $frame, %rsp
	EMIT(end, 0x48, 0x89, 0x74, 0x24, frame > FIRST_FRAME ? FIRST_FRAME : 0); // mov %rsi, ...(%rsp)
	// The two differ only far from their call.
	end = fill(end, FILLERS / 10);
	EMIT(end, 0xff, 0xd7); // call *%rdi
	end = fill(end, FILLERS);
	if (strcmp(mode, "inferred"))
		EMIT(end, 0xff, 0xe0); // jmp *%rax
	epilogue = (char *)end;
	EMIT(end, 0x48, 0x83, 0xc4, frame, 0xc3); // add $frame, %rsp; ret

	uint16_t body = end - start - 5;
	image->cfi = (struct cfi){
		20, 0, { 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1 },
		36, 28, (uint64_t)start, end - start, { 0x44, 0x0e, frame + 8, 0x03, body, body >> 8, 0x0e, 8 },
	};
	if (!strcmp(mode, "libgcc"))
		__register_frame(&image->cfi);
	if (!strcmp(mode, "gdb"))
		list_for_gdb(image);
	return start;
}

static void *first_return_address;

static FN const char *callee(void)
{
	work();
	return epilogue;
}

static FN const char *note_caller(void)
{
	first_return_address = ((void **)__builtin_dwarf_cfa())[FIRST_FRAME / 8];
	return epilogue;
}

typedef void generated(const char *(*)(void), void *);

static FN void first(generated *function, const char *(*argument)(void))
{
	function(argument, first_return_address);
}

static FN void second(generated *function)
{
	function(callee, first_return_address);
}

int main(int argc, char **argv)
{
	mode = argv[1];
	arena = mmap(NULL, FUNCTIONS * ROOM, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int number = 0; number < FUNCTIONS; number++)
		compile(number, 8);
	first(compile(FUNCTIONS / 2, FIRST_FRAME), note_caller);
	first(compile(FUNCTIONS / 2, FIRST_FRAME), callee);
	second(compile(FUNCTIONS / 2, SECOND_FRAME));
	// Nothing is registered once the process has gone, so its last samples need it for a while.
	while (!told())
		usleep(1000);
	return 0;
}
