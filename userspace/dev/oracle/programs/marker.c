// SPDX-License-Identifier: GPL-2.0 OR MIT

// Marks a program whose own code has no CFI for backtrace() to use.
#include "mark.h"

int __real_main(void);

int __wrap_main(void)
{
	BEGIN();
	int status = __real_main();
	END();
	return status;
}
