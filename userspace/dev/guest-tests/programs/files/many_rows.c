// SPDX-License-Identifier: GPL-2.0 OR MIT

// Calls through the first, a middle and the last of the functions in many_rows.S.
#include "work.h"

typedef void through(void (*next)(void));
through rows_0, rows_15000, rows_29999;

static FN void late(void)
{
	rows_29999(work);
}

static FN void early(void)
{
	rows_15000(late);
}

int main(void)
{
	rows_0(early);
	return 0;
}
