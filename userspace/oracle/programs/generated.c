// SPDX-License-Identifier: GPL-2.0 OR MIT

// Code that no file holds and nothing describes, with a frame pointer and without.
#include <string.h>
#include <sys/mman.h>

#include "mark.h"

typedef void function(void (*callback)(void));

// push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
static const unsigned char framed[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
// push %rbx; call *%rdi; pop %rbx; ret
static const unsigned char frameless[] = { 0x53, 0xff, 0xd7, 0x5b, 0xc3 };

static volatile int sink;

FUNCTION static void leaf(void)
{
	sink++;
}

int main(void)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page + 64, framed, sizeof(framed));
	memcpy(page + 128, frameless, sizeof(frameless));
	if (mprotect(page, 4096, PROT_READ | PROT_EXEC))
		return 1;
	BEGIN();
	((function *)(page + 64))(leaf);
	((function *)(page + 128))(leaf);
	END();
	return 0;
}
