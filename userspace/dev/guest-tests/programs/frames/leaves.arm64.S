// SPDX-License-Identifier: GPL-2.0 OR MIT

#include "assembly.h"

.macro count_down
	ldr x1, [x0]
1:	subs x1, x1, 1
	b.ne 1b
.endm

// The copy is signed.
BEGIN(ra_in_register)
	.cfi_startproc
	paciasp
	.cfi_negate_ra_state
	mov x9, x30
	.cfi_register x30, x9
	mov x30, 0
	count_down
	mov x30, x9
	.cfi_restore x30
	autiasp
	.cfi_negate_ra_state
	ret
	.cfi_endproc
END(ra_in_register)

BEGIN(fp_in_register)
	.cfi_startproc
	mov x10, x29
	.cfi_register x29, x10
	mov x29, 0
	count_down
	mov x29, x10
	.cfi_restore x29
	ret
	.cfi_endproc
END(fp_in_register)

// As in the middle of a prologue: the frame is there, and x30 is signed but not yet saved in it.
BEGIN(in_prologue)
	.cfi_startproc
	.cfi_b_key_frame
	pacibsp
	.cfi_negate_ra_state
	stp xzr, xzr, [sp, -16]!
	.cfi_def_cfa_offset 16
	count_down
	add sp, sp, 16
	.cfi_def_cfa_offset 0
	autibsp
	.cfi_negate_ra_state
	ret
	.cfi_endproc
END(in_prologue)

	.data
	.balign 8
	.globl leaves
leaves:
	.quad ra_in_register, fp_in_register, in_prologue, 0
