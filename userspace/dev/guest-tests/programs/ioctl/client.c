// SPDX-License-Identifier: GPL-2.0 OR MIT

/*
 * A client with nothing but the uapi header. It unwinds itself, and checks the frames against the
 * compiler's own return addresses. With an argument it uploads that table, and without one it has
 * its own .sframe read in place.
 */
#include <err.h>
#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/ioctl.h>

#include "rust_unwind.h"

#define CHECK(condition) ((condition) ? (void)0 : err(1, "line %d: %s", __LINE__, #condition))
#define RETURN_ADDRESS() __builtin_extract_return_addr(__builtin_return_address(0))
#define SEGMENT_SFRAME 0x6474e554

static int device;
static void *returns[3];
static struct rust_unwind_frame frames[16];
static struct rust_unwind_self self = { .size = sizeof(self), .capacity = 16 };

/* The C library has no unwind data here, so the topmost frame must be ours. */
__attribute__((noipa)) static long inner(void)
{
	returns[0] = RETURN_ADDRESS();
#if defined(__x86_64__)
	long result = SYS_ioctl;
	__asm__ volatile("syscall" : "+a"(result)
			 : "D"((long)device), "S"((long)RUST_UNWIND_UNWIND_SELF), "d"(&self)
			 : "rcx", "r11", "memory");
#elif defined(__aarch64__)
	register long result __asm__("x0") = device, command __asm__("x1") = RUST_UNWIND_UNWIND_SELF;
	register long argument __asm__("x2") = (long)&self, number __asm__("x8") = SYS_ioctl;
	__asm__ volatile("svc 0" : "+r"(result) : "r"(command), "r"(argument), "r"(number) : "memory");
#elif defined(__s390x__)
	register long result __asm__("r2") = device, command __asm__("r3") = RUST_UNWIND_UNWIND_SELF;
	register long argument __asm__("r4") = (long)&self;
	__asm__ volatile("svc %3" : "+d"(result) : "d"(command), "d"(argument), "i"(SYS_ioctl) : "memory");
#endif
	return result;
}

__attribute__((noipa)) static long middle(void)
{
	volatile char pad[300];

	pad[0] = 0;
	returns[1] = RETURN_ADDRESS();
	return inner() + pad[0];
}

__attribute__((noipa)) static long outer(void)
{
	returns[2] = RETURN_ADDRESS();
	return middle();
}

static struct rust_unwind_location locate(const void *address)
{
	struct rust_unwind_location location = { .size = sizeof(location), .address = (uintptr_t)address };

	CHECK(ioctl(device, RUST_UNWIND_FIND_OBJECT, &location) == 0);
	return location;
}

static const ElfW(Phdr) *find_segment(uint32_t type, uint32_t flags)
{
	const ElfW(Phdr) *headers = (const void *)getauxval(AT_PHDR);

	for (size_t i = 0; i < getauxval(AT_PHNUM); i++)
		if (headers[i].p_type == type && (headers[i].p_flags & flags) == flags)
			return &headers[i];
	errx(1, "no segment of type %#x", type);
}

#ifdef __s390x__
/* Its linker makes no segment for the section. */
static const ElfW(Phdr) *find_sframe(void)
{
	extern const char __ehdr_start[];
	__attribute__((weak)) extern const char sframe_start[], sframe_end[];
	static ElfW(Phdr) header;

	header.p_vaddr = header.p_offset = sframe_start - __ehdr_start;
	header.p_filesz = sframe_end - sframe_start;
	return &header;
}
#else
static const ElfW(Phdr) *find_sframe(void)
{
	return find_segment(SEGMENT_SFRAME, 0);
}
#endif

int main(int argc, char **argv)
{
	static char table[1 << 16];
	const ElfW(Phdr) *text = find_segment(PT_LOAD, PF_X);
	struct rust_unwind_info info = { .size = sizeof(info) };
	struct rust_unwind_segment segment = { text->p_offset, text->p_filesz, text->p_vaddr };
	struct rust_unwind_section section = {
		.size = sizeof(section), .segment_count = 1, .segments = (uintptr_t)&segment,
	};

	CHECK((device = open(RUST_UNWIND_DEVICE, O_RDONLY)) >= 0);
	CHECK(ioctl(device, RUST_UNWIND_QUERY, &info) == 0);
	CHECK(info.abi_version == RUST_UNWIND_ABI_VERSION && info.features & RUST_UNWIND_FEATURE_IN_PLACE);
	section.object = locate(outer).object;

	if (argc > 1) {
		FILE *file = fopen(argv[1], "r");

		CHECK(file);
		section.data = (uintptr_t)table;
		section.data_size = fread(table, 1, sizeof(table), file);
		CHECK(ioctl(device, RUST_UNWIND_UPLOAD_TABLE, &section) == 0);
	} else {
		const ElfW(Phdr) *sframe = find_sframe();

		segment.section_offset -= sframe->p_vaddr;
		section.data = getauxval(AT_PHDR) - find_segment(PT_PHDR, 0)->p_vaddr + sframe->p_vaddr;
		section.data_size = sframe->p_filesz;
		section.file_offset = sframe->p_offset;
		CHECK(ioctl(device, RUST_UNWIND_REGISTER_SECTION, &section) == 0);
	}

	/* Ourselves, three callers, and the C library, where the unwind data ends. */
	self.frames = (uintptr_t)frames;
	CHECK(outer() == 0);
	CHECK(self.depth == 5 && self.end == RUST_UNWIND_END_NO_UNWIND_DATA);
	CHECK(frames[0].flags == RUST_UNWIND_FRAME_INTERRUPTED && frames[4].object != section.object);
	for (int i = 0; i < 3; i++) {
		CHECK(frames[i + 1].object == section.object && frames[i + 1].flags == 0);
		CHECK(frames[i + 1].offset == locate(returns[i]).file_offset);
		CHECK(frames[i + 1].method == (argc > 1 ? RUST_UNWIND_METHOD_TABLE : RUST_UNWIND_METHOD_IN_PLACE));
	}

	if (argc == 1) {
		CHECK(ioctl(device, RUST_UNWIND_UNREGISTER_SECTION, &section) == 0);
		CHECK(outer() == 0);
		CHECK(self.depth == 1 && self.end == RUST_UNWIND_END_NO_UNWIND_DATA);
	}
	puts("the frames agree");
	return 0;
}
