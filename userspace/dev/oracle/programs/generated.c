// SPDX-License-Identifier: GPL-2.0 OR MIT

// Code that no file holds and nothing describes, with a frame pointer and without.
#include <string.h>
#include <sys/mman.h>

#include "mark.h"

typedef void function(void (*callback)(void));

#ifndef OPAQUE_CODE
#define OPAQUE_CODE FRAMELESS_CODE
#endif

static volatile int sink;
static function *volatile inner;

FUNCTION static void leaf(void)
{
	sink++;
}

FUNCTION static void between(void)
{
	inner(leaf);
	KEEP_FRAME();
}

FUNCTION static void first(function *code)
{
	code(between);
	KEEP_FRAME();
}

// Its frame pointer stays in the register, and leads from the generated code past its callers.
FUNCTION static void with_frame_pointer(function *code)
{
	*(volatile char *)__builtin_alloca(sink + 1) = 0;
	inner = code;
	first(code);
	KEEP_FRAME();
}

int main(void)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page + 64, FRAMED_CODE, sizeof(FRAMED_CODE));
	memcpy(page + 128, FRAMELESS_CODE, sizeof(FRAMELESS_CODE));
	memcpy(page + 192, OPAQUE_CODE, sizeof(OPAQUE_CODE));
	__builtin___clear_cache(page, page + 4096);
	if (mprotect(page, 4096, PROT_READ | PROT_EXEC))
		return 1;
	BEGIN();
	((function *)(page + 64))(leaf);
	((function *)(page + 128))(leaf);
	with_frame_pointer((function *)(page + 128));
	with_frame_pointer((function *)(page + 192));
	END();
	return 0;
}
