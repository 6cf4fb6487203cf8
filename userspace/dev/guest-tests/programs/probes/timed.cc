// SPDX-License-Identifier: GPL-2.0 OR MIT

// Calls that sleep for known times, and leave their functions in each way that there is. For each
// call of main's, it prints the function and the nanoseconds that it saw from the outside.
#include <thread>

#include "work.h"

#define MEASURE(function, ...)                                \
	do {                                                  \
		long long start = now();                      \
		function(__VA_ARGS__);                        \
		printf(#function " %lld\n", now() - start); \
	} while (0)

static long long now()
{
	timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

extern "C" {
FN int recurse(int depth)
{
	usleep(10000);
	int below = depth > 1 ? recurse(depth - 1) : 0;
	__asm__ volatile("" : "+r"(below));
	return below + 1;
}

// A tail call through the PLT, after one within the program.
FN int nap(int milliseconds)
{
	return usleep(1000 * milliseconds);
}

FN int pass_on(int milliseconds)
{
	return nap(milliseconds + 5);
}

int (*volatile chosen)(int) = nap;

FN int dispatch(int milliseconds)
{
	return chosen(milliseconds);
}

// Only a stack shows who calls this.
FN int hidden(int milliseconds)
{
	return chosen(milliseconds);
}

int (*volatile to_hidden)(int) = hidden;

int pong(int count);

FN int ping(int count)
{
	usleep(5000);
	return count ? pong(count) : 0;
}

FN int pong(int count)
{
	return ping(count - 1);
}

FN void fail(int count)
{
	if (count)
		throw count;
}

FN void may_throw(int count)
{
	usleep(20000);
	fail(count);
}
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		for (say_ready(); !told();)
			MEASURE(to_hidden, 5);
		return 0;
	}
	std::thread other([] { MEASURE(recurse, 2); });
	MEASURE(recurse, 3);
	other.join();
	for (int i = 0; i < 20; i++)
		MEASURE(pass_on, i == 0 ? 195 : 0);
	MEASURE(dispatch, 30);
	MEASURE(ping, 3);
	for (volatile int count = 1; count >= 0; count = count - 1) {
		try {
			MEASURE(may_throw, count);
		} catch (int) {
			usleep(100000);
		}
		// This must not pass for the return of the call that threw.
		fail(0);
	}
	return 0;
}
