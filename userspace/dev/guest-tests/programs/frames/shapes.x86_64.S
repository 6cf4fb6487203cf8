// SPDX-License-Identifier: GPL-2.0 OR MIT

// Each function calls the function that %rdi points to.
#include <sys/syscall.h>

#include "assembly.h"

// As in OpenSSL: SP is realigned, and its old value is kept in a callee-saved register.
BEGIN(with_cfa_in_register)
	.cfi_startproc
	push %r12
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %r12, 0
	mov %rsp, %r12
	.cfi_def_cfa_register %r12
	sub $200, %rsp
	and $-128, %rsp
	call clobbers_register
	mov %r12, %rsp
	.cfi_def_cfa_register %rsp
	pop %r12
	.cfi_adjust_cfa_offset -8
	.cfi_restore %r12
	ret
	.cfi_endproc
END(with_cfa_in_register)

BEGIN(clobbers_register)
	.cfi_startproc
	push %r12
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %r12, 0
	xor %r12d, %r12d
	call *%rdi
	pop %r12
	.cfi_adjust_cfa_offset -8
	.cfi_restore %r12
	ret
	.cfi_endproc
END(clobbers_register)

// As in OpenSSL's bignum code: the old SP is in a slot that a register indexes.
BEGIN(with_cfa_in_expression)
	.cfi_startproc
	push %rbx
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rbx, 0
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	mov $3, %ebx
	sub $64, %rsp
	and $-64, %rsp
	mov %rax, (%rsp, %rbx, 8)
	// The CFA is *(%rsp + %rbx * 8) + 16.
	.cfi_escape 0x0f, 10, 0x77, 0, 0x73, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 16
	call *%rdi
	mov (%rsp, %rbx, 8), %rsp
	.cfi_def_cfa %rsp, 16
	pop %rbx
	.cfi_adjust_cfa_offset -8
	.cfi_restore %rbx
	ret
	.cfi_endproc
END(with_cfa_in_expression)

// The rest have no CFI. This one leaves a code address on the stack, to mislead a scan.
BEGIN(without_cfi)
	push %rbx
	lea .Lafter_call(%rip), %rbx
	push %rbx
	push %rbx
	call *%rdi
	add $16, %rsp
	pop %rbx
	ret
END(without_cfi)

BEGIN(decoy)
	call *%rax
.Lafter_call:
	ret
END(decoy)

// Has without_cfi return to an address that follows no call.
BEGIN(with_forged_return)
	push %rax
	lea .Lafter_no_call(%rip), %rax
	push %rax
	jmp without_cfi
END(with_forged_return)

BEGIN(landing)
	.fill 16, 1, 0x90
.Lafter_no_call:
	pop %rax
	ret
END(landing)

// It keeps a frame pointer, runs at any address, and ends the process rather than return.
BEGIN(chained)
	push %rbp
	mov %rsp, %rbp
	call *%rdi
	xor %edi, %edi
	mov $SYS_exit_group, %eax
	syscall
	ud2
END(chained)

BEGIN(frameless)
	push %rbx
	call *%rdi
	pop %rbx
	ret
END(frameless)

// The same, but its way out cannot be seen.
BEGIN(opaque)
	push %rbx
	call *%rdi
	lea 1f(%rip), %rax
	jmp *%rax
1:	pop %rbx
	ret
END(opaque)
