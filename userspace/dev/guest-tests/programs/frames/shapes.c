// SPDX-License-Identifier: GPL-2.0 OR MIT

// shapes NAME: works beneath the function NAME, which calls the function that it is given.
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "work.h"

// More than the size of the functions in assembly that are copied.
#define COPY_SIZE 64

typedef void callback(void);
typedef void shape(callback *);

static volatile long size = 40;

static FN void keep(void *first, void *second)
{
}

static FN void realigned(callback *next, long b, long c, long d, long e, long f, long on_stack)
{
	_Alignas(128) char aligned[128];
	char varying[size + on_stack];

	// This says nothing, but no assembler puts such a function in .sframe.
	__asm__ volatile(".cfi_escape 0");
	keep(aligned, varying);
	next();
}

FN void with_drap(callback *next)
{
	realigned(next, 2, 3, 4, 5, 6, 7);
}

FN void with_alloca(callback *next)
{
	keep(alloca(size), alloca(size * 100));
	next();
}

static FN __attribute__((cold)) void rarely(callback *next)
{
	next();
}

FN void with_cold_part(callback *next)
{
	char padding[100];

	keep(padding, NULL);
	if (size) {
		rarely(next);
		keep(NULL, padding);
	}
}

static FN void coroutine(void)
{
	work();
}

FN void with_coroutine(callback *unused)
{
	ucontext_t home, away;

	CHECK(getcontext(&away) == 0);
	away.uc_stack = (stack_t){ .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 };
	away.uc_link = &home;
	makecontext(&away, coroutine, 0);
	CHECK(swapcontext(&home, &away) == 0);
}

#ifdef __aarch64__
static FN void *thread(void *next)
{
	((callback *)next)();
	return NULL;
}

// As from an allocator that tags its memory.
FN void with_tagged_stack(callback *next)
{
	char *stack = aligned_alloc(1 << 16, 1 << 18);
	pthread_attr_t attributes;
	pthread_t id;

	CHECK(pthread_attr_init(&attributes) == 0);
	CHECK(pthread_attr_setstack(&attributes, (void *)((long)stack | 0x3cL << 56), 1 << 18) == 0);
	CHECK(pthread_create(&id, &attributes, thread, next) == 0 && pthread_join(id, NULL) == 0);
}
#endif

// A chain of frames tells neither where this frame ends nor, on s390x, the caller's frame pointer.
static FN void call_chained(shape *chained, callback *next)
{
	__builtin_unwind_init();
	keep(__builtin_frame_address(0), NULL);
	chained(next);
}

FN void with_chain(callback *next)
{
	call_chained(dlsym(RTLD_DEFAULT, "chained"), next);
}

static shape *copy_of(const char *name, int flags)
{
	char *code = mmap(NULL, COPY_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	CHECK(code != MAP_FAILED);
	memcpy(code, dlsym(RTLD_DEFAULT, name), COPY_SIZE);
	__builtin___clear_cache(code, code + COPY_SIZE);
	return (shape *)code;
}

FN void with_generated_code(callback *next)
{
	call_chained(copy_of("chained", 0), next);
}

FN void with_generated_huge_page(callback *next)
{
	call_chained(copy_of("chained", MAP_HUGETLB), next);
}

FN void with_frameless_generated_code(callback *next)
{
	copy_of("frameless", 0)(next);
}

FN void with_opaque_generated_code(callback *next)
{
	copy_of("opaque", 0)(next);
}

static FN void *large_frame(void *next)
{
	char padding[200 << 10];

	keep(padding, NULL);
	((shape *)dlsym(RTLD_DEFAULT, "without_cfi"))(next);
	return NULL;
}

// Its stack is the lowest of several in one mapping, as when guards split none.
FN void with_shared_stack(callback *next)
{
	char *stacks = mmap(NULL, 8 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_attr_t attributes;
	pthread_t id;

	CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstack(&attributes, stacks, 1 << 20) == 0);
	CHECK(pthread_create(&id, &attributes, large_frame, next) == 0 && pthread_join(id, NULL) == 0);
}

// Its size varies, so its caller is found only if the frame pointer was restored properly.
FN void outer(shape *function)
{
	char varying[size];

	keep(varying, NULL);
	function(work);
}

int main(int argc, char **argv)
{
	shape *function = dlsym(RTLD_DEFAULT, argv[1]);

	CHECK(function);
#ifdef __aarch64__
	CHECK(prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0) == 0);
#endif
	outer(function);
	return 0;
}
