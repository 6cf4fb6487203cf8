// SPDX-License-Identifier: GPL-2.0 OR MIT

#include "functions.h"

// These have no CFI.

function pushes
	push %rbx
	push %r12
	sub $24, %rsp
	mov %rdi, %r12
	mov $2, %ebx
1:	call *%r12
	dec %ebx
	jnz 1b
	add $24, %rsp
	pop %r12
	pop %rbx
	ret
end pushes

function realigns
	push %rbp
	mov %rsp, %rbp
	push %rbx
	and $-64, %rsp
	xor %ebx, %ebx
	call *%rdi
	mov -8(%rbp), %rbx
	leave
	ret
end realigns

// SP differs from one turn of the loop to the next.
function probes
	lea -64(%rsp), %r11
1:	sub $16, %rsp
	cmp %r11, %rsp
	jne 1b
	push %rax
	call *%rdi
	add $72, %rsp
	ret
end probes

function jumps_away
	push %rdi
	call *%rdi
	pop %rdi
	jmp described
end jumps_away

// What follows the call is another function. Its return would find the decoy.
function never_returns
	lea .Ldecoy(%rip), %rax
	push %rax
	call *%rdi
end never_returns

function unrelated
	ret
	call *%rax
.Ldecoy:
	ret
end unrelated

// These have CFI that is unusual, or wrong.

function cfa_in_slot
	.cfi_startproc
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	sub $64, %rsp
	and $-64, %rsp
	mov %rax, 8(%rsp)
	// The CFA is *(%rsp + 8) + 8.
	.cfi_escape 0x0f, 5, 0x77, 8, 0x06, 0x23, 8
	call *%rdi
	mov 8(%rsp), %rsp
	.cfi_def_cfa %rsp, 8
	ret
	.cfi_endproc
end cfa_in_slot

function cfa_in_rbx
	.cfi_startproc
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, -16
	mov %rsp, %rbx
	.cfi_def_cfa_register %rbx
	and $-32, %rsp
	call *%rdi
	mov %rbx, %rsp
	.cfi_def_cfa_register %rsp
	pop %rbx
	.cfi_def_cfa_offset 8
	.cfi_restore %rbx
	ret
	.cfi_endproc
end cfa_in_rbx

// The CFI takes the pushed pointer for the return address.
function forgets_push
	.cfi_startproc
	push %rsp
	call *%rdi
	pop %rax
	ret
	.cfi_endproc
end forgets_push
