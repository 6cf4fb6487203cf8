// SPDX-License-Identifier: GPL-2.0 OR MIT

// Leaves probed functions by an exception and by longjmp, for three of six calls each.
#include <csetjmp>

#include "work.h"

static std::jmp_buf back;

namespace leaving {
FN int by_exception(int number)
{
	if (number % 2)
		throw number;
	return number;
}

FN int by_jump(int number)
{
	if (number % 2)
		std::longjmp(back, 1);
	return number;
}
}

int main()
{
	static volatile int escapes, i;

	for (i = 0; i < 6; i = i + 1) {
		try {
			leaving::by_exception(i);
		} catch (int) {
			escapes = escapes + 1;
		}
		if (setjmp(back))
			escapes = escapes + 1;
		else
			leaving::by_jump(i);
	}
	return escapes != 6;
}
