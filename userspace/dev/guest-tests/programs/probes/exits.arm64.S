// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "assembly.h"

BEGIN(probed_branches)
	.cfi_startproc
	tst x0, 1
	b.ne doubled
	adr x16, 2f
1:	br x16
2:	adr x16, doubled
	cbnz x0, 1b
	ret
	.cfi_endproc
END(probed_branches)

	.arch armv8.3-a
BEGIN(unprobeable)
	ldxr x2, [x0]
	braaz x1
END(unprobeable)
