// SPDX-License-Identifier: GPL-2.0 OR MIT

#include "assembly.h"

.macro count_down
	mov (%rdi), %rcx
1:	dec %rcx
	jnz 1b
.endm

BEGIN(ra_in_register)
	.cfi_startproc
	mov (%rsp), %r8
	.cfi_register %rip, %r8
	movq $0, (%rsp)
	count_down
	mov %r8, (%rsp)
	.cfi_restore %rip
	ret
	.cfi_endproc
END(ra_in_register)

BEGIN(fp_in_register)
	.cfi_startproc
	mov %rbp, %r9
	.cfi_register %rbp, %r9
	xor %ebp, %ebp
	count_down
	mov %r9, %rbp
	.cfi_restore %rbp
	ret
	.cfi_endproc
END(fp_in_register)

	.data
	.globl leaves
leaves:
	.quad ra_in_register, fp_in_register, 0
