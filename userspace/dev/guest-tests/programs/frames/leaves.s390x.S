// SPDX-License-Identifier: GPL-2.0 OR MIT

// The CFI has DWARF's numbers, and is outside macros, for s390x-sframe.awk.
#include "assembly.h"

.macro count_down
	lg %r3, 0(%r2)
	brctg %r3, .
.endm

BEGIN(ra_in_register)
	.cfi_startproc
	lgr %r1, %r14
	.cfi_register 14, 1
	lghi %r14, 0
	count_down
	lgr %r14, %r1
	.cfi_restore 14
	br %r14
	.cfi_endproc
END(ra_in_register)

// In SFrame, padding stands where the return address would be.
BEGIN(fp_in_register)
	.cfi_startproc
	lgr %r4, %r11
	.cfi_register 11, 4
	lghi %r11, 0
	count_down
	lgr %r11, %r4
	.cfi_restore 11
	br %r14
	.cfi_endproc
END(fp_in_register)

// DWARF numbers the even registers first: f1 is 20, and f4 is 18.
BEGIN(both_in_float_registers)
	.cfi_startproc
	ldgr %f1, %r14
	.cfi_register 14, 20
	ldgr %f4, %r11
	.cfi_register 11, 18
	lghi %r14, 0
	lghi %r11, 0
	count_down
	lgdr %r14, %f1
	.cfi_restore 14
	lgdr %r11, %f4
	.cfi_restore 11
	// A walk that read an earlier call's registers must not find the same values there.
	lzdr %f1
	lzdr %f4
	br %r14
	.cfi_endproc
END(both_in_float_registers)

	.data
	.balign 8
	.globl leaves
leaves:
	.quad ra_in_register, fp_in_register, both_in_float_registers, 0
