// SPDX-License-Identifier: GPL-2.0 OR MIT

// Functions that are inlined in several ways.
#include "common.h"

#define INLINE static inline __attribute__((always_inline))

int cache[64];
volatile int three = 3;

APART int slow(int key)
{
	sink = key;
	return key + 1;
}

// gcc inlines its first test, and makes lookup.part.0 of the rest.
int lookup(int key)
{
	CALLED(key);
	if (__builtin_expect(cache[key] != 0, 1))
		return cache[key];
	for (int i = 0; i < three; i++) {
		cache[key] += slow(key + i) * slow(key - i);
		cache[key] += slow(key * i) * slow(key ^ i);
		cache[key] += slow(key | i) * slow(key & i);
	}
	return cache[key];
}
int (*volatile pointer)(int) = lookup;

APART int direct(int key)
{
	return lookup(key) + 1;
}

// It changes its parameter before its first instruction.
INLINE int shifted(int number)
{
	CALLED(number);
	number += 5;
	sink = number;
	return number * 3;
}

// It begins with a loop.
INLINE void drain(volatile int *left)
{
	CALLED(*left);
	do
		sink = 1;
	while (--*left > 0);
}

INLINE int checked(int number)
{
	CALLED(number);
	if (number & 1)
		return slow(number);
	sink = number;
	return 0;
}

INLINE void unrolled(int number)
{
	CALLED(number);
	sink = number;
}

// gcc inlines it in itself.
static inline int fibonacci(int number)
{
	CALLED(number);
	sink = number;
	if (number < 2)
		return number;
	number = fibonacci(number - 1) + fibonacci(number - 2);
	sink = number;
	return number;
}

#define DEFINE(name) \
	INLINE void name(int number) { CALLED(number); sink = number; sink = 2; sink = 3; }
DEFINE(from_macro)

APART int in_loop(int count)
{
	int sum = 0;

#pragma GCC unroll 1
	for (int i = 0; i < count; i++)
		sum += checked(i + count);
	return sum;
}

APART int twice(int number)
{
	int first = shifted(number);

	slow(0);
	return first + shifted(first);
}

APART void draining(volatile int *left)
{
	drain(left);
	slow(0);
}

APART void thrice(int number)
{
#pragma GCC unroll 3
	for (int i = 0; i < 3; i++)
		unrolled(number + i);
	from_macro(number);
}

int main(void)
{
	for (int i = 0; i < three; i++) {
		volatile int left = 4 + i;

		pointer(i);
		direct(10 + i % 2);
		in_loop(i + 2);
		twice(i);
		draining(&left);
		thrice(10 * i);
		fibonacci(2 + i);
	}
	return 0;
}
