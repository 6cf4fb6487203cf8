// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "assembly.h"

BEGIN(probed_branches)
	.cfi_startproc
	tmll %r2, 1
	jgne doubled
	larl %r1, 2f
1:	br %r1
2:	larl %r1, doubled
	ltgr %r2, %r2
	ber %r14
	j 1b
	.cfi_endproc
END(probed_branches)

BEGIN(unprobeable)
	ex %r0, 0(%r2)
	bsm %r0, %r3
END(unprobeable)
