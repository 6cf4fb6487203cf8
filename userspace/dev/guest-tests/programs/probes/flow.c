// SPDX-License-Identifier: GPL-2.0 OR MIT

// Calls each probed_* function a known number of times, and checks what they return.
#include <pthread.h>
#include <sys/wait.h>

#include "work.h"

#ifdef __clang__
#undef FN
#define FN __attribute__((noinline, unused))
#endif
// Keeps a call from becoming a jump, or a loop.
#define STAY() __asm__ volatile("" : : : "memory")

// In exits.ARCH.S. It returns 0 for 0, and otherwise jumps to doubled(): by a conditional jump if
// the number is odd, and else through a register, after a jump through that register within itself.
long probed_branches(long number);
// It starts with an instruction that the kernel will not probe.
void unprobeable(void);

static volatile long sink;

FN long doubled(long number)
{
	return 2 * number;
}

FN __attribute__((cold)) void complain(long number)
{
	sink = number;
}

FN long probed_fibonacci(long n)
{
	if (n < 2)
		return n;
	long sum = probed_fibonacci(n - 1) + probed_fibonacci(n - 2);

	__asm__ volatile("" : "+r"(sum));
	return sum;
}

FN int probed_several(int number)
{
	if (number < 0)
		return -1;
	if (number == 0) {
		sink = doubled(sink);
		return 10;
	}
	return number + 100;
}

FN long probed_tail(long number)
{
	return doubled(number + 1);
}

FN long probed_pointer(long (*function)(long), long number)
{
	return function(number);
}

FN long probed_switch(int which, long number)
{
	switch (which) {
	case 0: return number + 7;
	case 1: return number * 11;
	case 2: sink = 1; return 3;
	case 3: return number ^ 9;
	case 4: return doubled(number);
	case 5: return number - 40;
	case 6: return number << 3;
	case 7: return number | 64;
	case 8: sink = 2; return -number;
	case 9: return number * number;
	case 10: return number >> 1;
	case 11: return ~number;
	}
	return 0;
}

FN long probed_rarely(long number)
{
	if (number % 3 == 0) {
		complain(number);
		complain(number + 1);
		return -number;
	}
	return number;
}

FN long probed_together(long number)
{
	return number + 1;
}

static FN void *thread(void *unused)
{
	for (long i = 0; i < 10; i++)
		CHECK(probed_together(i) == i + 1);
	return NULL;
}

static FN void call_all(void)
{
	static const long cases[] = { 12, 55, 3, 12, 10, -35, 40, 69, -5, 25, 2, -6, 0 };
	pthread_t threads[4];
	int status;

	CHECK(probed_fibonacci(7) == 13);
	CHECK(probed_several(-5) == -1 && probed_several(0) == 10 && probed_several(5) == 105);
	for (long i = 0; i < 6; i++) {
		CHECK(probed_tail(i) == 2 * i + 2 && probed_pointer(doubled, i) == 2 * i);
		CHECK(probed_rarely(i) == (i % 3 ? i : -i) && probed_branches(i) == 2 * i);
	}
	for (int i = 0; i < 13; i++)
		CHECK(probed_switch(i, 5) == cases[i]);
	for (int i = 0; i < 4; i++)
		CHECK(pthread_create(&threads[i], NULL, thread, NULL) == 0);
	for (int i = 0; i < 4; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
	if (fork() == 0)
		_exit(thread(NULL) != NULL);
	CHECK(wait(&status) > 0 && status == 0);
	STAY();
}

// With an argument, it does all that for each line of its input.
int main(int argc, char **argv)
{
	if (argc == 1)
		call_all();
	else
		for (say_ready(); getchar() == '\n'; say_ready())
			call_all();
	return 0;
}
