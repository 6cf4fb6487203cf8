// SPDX-License-Identifier: GPL-2.0 OR MIT

// Frames whose size is a multiple of the SVE vector length, at each of two lengths.
#include <arm_sve.h>
#include <sys/prctl.h>

#include "mark.h"

static volatile long sink;

FUNCTION static void leaf(void *first, void *second)
{
	sink += *(long *)first + *(long *)second;
}

// It takes a vector, so it has to keep its caller's.
FUNCTION static svint64_t keeps_vectors(svint64_t value)
{
	svint64_t copy = value;

	leaf(&copy, &copy);
	return svadd_x(svptrue_b64(), copy, value);
}

FUNCTION static void has_vectors(void)
{
	svint64_t first = svdup_s64(sink), second = keeps_vectors(first);

	leaf(&first, &second);
}

int main(void)
{
	BEGIN();
	has_vectors();
	if (prctl(PR_SVE_SET_VL, 16) < 0)
		return 1;
	has_vectors();
	END();
	return 0;
}
