// SPDX-License-Identifier: GPL-2.0 OR MIT

// The CFA is 8 more than the word at SP.
#define CFA_ON_OTHER_STACK .cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, 8

	.globl	enter_fibre, call_c
	.type	enter_fibre, @function
enter_fibre:
	.cfi_startproc
	.cfi_signal_frame
	lea	-24(%rsp), %rax
	mov	%rax, 64(%rdi)
	mov	%rsp, -16(%rsi)
	lea	-16(%rsi), %rsp
	CFA_ON_OTHER_STACK
	call	in_fibre
	mov	(%rsp), %rsp
	.cfi_def_cfa %rsp, 8
	ret
	.cfi_endproc
	.size	enter_fibre, . - enter_fibre

// As for C that allocates nothing, only a register has the fibre's SP.
	.type	call_c, @function
call_c:
	.cfi_startproc
	push	%rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, -16
	mov	%rsp, %rbx
	.cfi_def_cfa_register %rbx
	mov	64(%rdi), %rsp
	mov	%edx, %edi
	call	*%rsi
	mov	%rbx, %rsp
	pop	%rbx
	.cfi_def_cfa %rsp, 8
	ret
	.cfi_endproc
	.size	call_c, . - call_c

	.section .note.GNU-stack, "", @progbits
