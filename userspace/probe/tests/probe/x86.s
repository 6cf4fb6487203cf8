# SPDX-License-Identifier: GPL-2.0 OR MIT
# Each instruction that leaves its function has a label that says how. No other may be listed.
	.macro function name
	.type \name, @function
\name:	.cfi_startproc
	.endm
	.macro end name
	.cfi_endproc
	.size \name, . - \name
	.endm

	.globl branches, with_frame, runs_on
	function branches
	test %edi, %edi
tail_1:	js with_frame
	jz branches.cold
4:	lea table(%rip), %rdx
	movslq (%rdx, %rdi, 4), %rax
	add %rdx, %rax
	notrack jmp *%rax
2:	mov $0xc3c3c3c3, %eax
return_1: repz ret
3:	mov (%rsi), %rax
tail_2:	jmp *%rax
tail_3:	jmp *pointer(%rip)
	jmp branches		# A loop.
	end branches

	function with_frame
	push %rbx
	.cfi_def_cfa_offset 16
	jmp *%rdi		# A computed goto.
	jz with_frame.cold
	js 1f
	pop %rbx
tail_4:	jmp with_frame
1:	call with_frame.cold.1
	pop %rbx
	.cfi_def_cfa_offset 8
return_2: ret $8
	end with_frame

	function runs_on
tail_5:	xor %eax, %eax
	end runs_on

	function branches.cold
	test %esi, %esi
	jz 4b
return_3: ret
	end branches.cold

	function with_frame.cold
	.cfi_def_cfa_offset 16
	pop %rbx
	.cfi_def_cfa_offset 8
return_4: ret
	end with_frame.cold

	# LLVM makes a function of it, so its return is not its caller's.
	function with_frame.cold.1
	ret
	end with_frame.cold.1

	.section .rodata
table:	.long 2b - table, 3b - table
	.data
pointer: .quad 0
