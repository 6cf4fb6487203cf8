// SPDX-License-Identifier: GPL-2.0 OR MIT

// Traps once at each instruction of the section "traced" and of the PLT, whose link-time address
// and size are the arguments. Writes its objects, then each trap's registers, backtrace() and stack.
#define _GNU_SOURCE
#include <alloca.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define TRACED __attribute__((noipa, section("traced")))
extern unsigned char __start_traced[], __stop_traced[], __executable_start[];

// The handler must not use the PLT, which has traps in it.
static ssize_t (*volatile write_directly)(int, const void *, size_t) = write;
static int (*volatile backtrace_directly)(void **, int) = backtrace;
static void (*volatile exit_directly)(int) = _exit;
static unsigned char original[1 << 20], thread_stack[1 << 18] __attribute__((aligned(16)));
static uintptr_t stack_top;
static volatile long sink;

static void put(const void *bytes, uint64_t size)
{
	if (write_directly(1, &size, 8) != 8 || write_directly(1, bytes, size) != (ssize_t)size)
		abort();
}

#ifdef __s390x__
enum { TRAP_SIZE = 2, SP = 15 };
#define SIZE_AT(code) (*(code) < 0x40 ? 2 : *(code) < 0xc0 ? 4 : 6)
#define IS_DATA(code) (*(code) == 0)
static void fetch(mcontext_t *context, uint64_t pc, uint64_t *registers)
{
	static const int floats[] = { 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15 };
	context->psw.addr = pc;
	for (int i = 0; i < 16; i++) {
		registers[i] = context->gregs[i];
		__builtin_memcpy(&registers[16 + i], &context->fpregs.fprs[floats[i]], 8);
	}
}
#define NOP_OPERAND " 0"
#define SAVED "r6", "r7", "r14"
#else
enum { TRAP_SIZE = 4, SP = 31 };
#define SIZE_AT(code) 4
#define IS_DATA(code) 0
static void fetch(mcontext_t *context, uint64_t pc, uint64_t *registers)
{
	for (int i = 0; i < 32; i++)
		registers[i] = i == SP ? context->sp : context->regs[i];
}
#define NOP_OPERAND ""
#define SAVED "x19", "x20", "x30"
#endif

static void on_trap(int number, siginfo_t *info, void *context)
{
	volatile unsigned char *code = info->si_addr;
	uint64_t state[33];
	void *trace[64];

	state[0] = (uintptr_t)code;
	fetch(&((ucontext_t *)context)->uc_mcontext, state[0], state + 1);
	// On s390x libgcc takes the address of a SIGILL to be that of the next instruction.
	info->si_signo = SIGUSR1;
	put(state, sizeof(state));
	put(trace, 8 * backtrace_directly(trace, 64));
	put((void *)state[1 + SP], stack_top - state[1 + SP]);
	for (int i = 0; i < TRAP_SIZE; i++)
		code[i] = original[code + i - __executable_start];
	__builtin___clear_cache((char *)code, (char *)code + TRAP_SIZE);
}

static void plant(volatile unsigned char *code, size_t size)
{
	mprotect((void *)((uintptr_t)code & -4096), size + (uintptr_t)code % 4096, 7);
	for (volatile unsigned char *end = code + size; code < end;) {
		int length = SIZE_AT(code), is_data = IS_DATA(code);
		for (int i = 0; i < TRAP_SIZE && !is_data; i++) {
			original[code + i - __executable_start] = code[i];
			code[i] = 0;
		}
		code += length;
	}
}

static int put_object(struct dl_phdr_info *object, size_t size, void *unused)
{
	for (const ElfW(Phdr) *it = object->dlpi_phdr; it < object->dlpi_phdr + object->dlpi_phnum; it++) {
		if (it->p_type != PT_LOAD || !(it->p_flags & PF_X))
			continue;
		uint64_t start = object->dlpi_addr + it->p_vaddr;
		uint64_t mapping[] = { start, start + it->p_memsz, it->p_offset };
		put(mapping, sizeof(mapping));
		put(object->dlpi_name, strlen(object->dlpi_name));
		put((void *)start, strstr(object->dlpi_name, "linux-vdso") ? it->p_memsz : 0);
	}
	return 0;
}

TRACED static void leaf(void) { sink++; }
TRACED static void saving_leaf(void) { __asm__ volatile("" ::: SAVED); }
TRACED static void tail_call(void) { sink++; leaf(); }
TRACED static void big_frame(void) { volatile char bytes[3000]; bytes[sink] = 1; tail_call(); sink += bytes[0]; }
TRACED static void moving_sp(int size) { sink = (long)alloca(size); saving_leaf(); sink = 0; }
TRACED static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }
TRACED static void plain_handler(int number) { moving_sp(number); sink++; }
TRACED static void inner_rt_handler(int number, siginfo_t *info, void *context) { sink++; }
TRACED static void *thread(void *argument) { sink++; return argument; }

// Both kinds of signal frame, over the same callers.
TRACED static void rt_handler(int number, siginfo_t *info, void *context)
{
	for (volatile int round = 0; round < 2; round++)
		raise(round ? SIGUSR1 : SIGALRM);
}

TRACED static void run(void)
{
	int numbers[] = { 2, 1 };
	big_frame();
	qsort(numbers, 2, sizeof(int), compare);
	raise(SIGUSR2);
	sink++;
}

__attribute__((noipa)) static void prepare(int count, char **arguments)
{
	pthread_attr_t attributes;
	pthread_t id;
	void *unused;

	// The first call loads libgcc.
	backtrace_directly(&unused, 1);
	dl_iterate_phdr(put_object, NULL);
	put("", 0);
	sigaction(SIGILL, &(struct sigaction){ .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO }, NULL);
	sigaction(SIGUSR2, &(struct sigaction){ .sa_sigaction = rt_handler, .sa_flags = SA_SIGINFO }, NULL);
	sigaction(SIGALRM, &(struct sigaction){ .sa_sigaction = inner_rt_handler, .sa_flags = SA_SIGINFO }, NULL);
	signal(SIGUSR1, plain_handler);
	plant(__start_traced, __stop_traced - __start_traced);

	stack_top = (uintptr_t)thread_stack + sizeof(thread_stack);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, thread_stack, sizeof(thread_stack));
	pthread_create(&id, &attributes, thread, NULL);
	pthread_join(id, NULL);

	stack_top = (uintptr_t)arguments;
	if (count == 3)
		plant(__executable_start + atol(arguments[1]), atol(arguments[2]));
}

int main(int count, char **arguments)
{
#ifdef LONG
	__asm__ volatile(".rept 5000; nop" NOP_OPERAND "; .endr");
#endif
	prepare(count, arguments);
	run();
#ifdef ENDLESS
	for (;;)
#endif
		exit_directly(0);
}
