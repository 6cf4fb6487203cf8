// SPDX-License-Identifier: GPL-2.0 OR MIT

// A label in_NAME is the return address of the call that the function NAME makes.
	.text

	.cfi_startproc
	.cfi_undefined %rip
	call *%rax
in_root:
	hlt
	.cfi_endproc

	.cfi_startproc
leaf:
	jmp leaf
	.cfi_endproc

	.cfi_startproc
	sub $8, %rsp
	.cfi_def_cfa_offset 16
	call *%rax
in_plain:
	hlt
	.cfi_endproc

#ifndef SFRAME_ONLY
	.cfi_startproc
	push %rbx
	.cfi_def_cfa_offset 16
	.cfi_offset %rbx, -16
	call *%rax
in_saves_rbx:
	hlt
	.cfi_endproc

	.cfi_startproc
	.cfi_def_cfa %rbx, 8
	call *%rax
in_cfa_in_rbx:
	hlt
	.cfi_endproc

// The CFA goes from a register to an expression and back, as in OpenSSL's assembly.
	.cfi_startproc
	sub $8, %rsp
	.cfi_def_cfa_offset 16
	.cfi_escape 0x0f, 2, 0x77, 16
	nop
	.cfi_def_cfa_register %rsp
	call *%rax
in_cfa_register_again:
	hlt
	.cfi_endproc

// The CFA's expression is a jump to itself.
	.cfi_startproc
	.cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff
endless:
	jmp endless
	.cfi_endproc

// As in LuaJIT, one rule is given for all of the interpreter.
	.cfi_startproc
	.cfi_def_cfa_offset 80
interpreter:
	jmp *%rax
	.cfi_endproc

	.cfi_startproc
	.cfi_undefined %rip
	call interpreter
after_interpreter:
	hlt
	.cfi_endproc
#endif

// No CFI from here on.
bare:
	pop %rbx
	ret

// A fibre of Boost.Context is entered by this jump, and would return to the code after it.
	push %rbp
	jmp *%rbx
fibre_exit:
	xor %rdi, %rdi
	call bare
	hlt

// Its instructions say nothing.
opaque:
	jmp *%rax
	.fill 16, 1, 0x90
after_no_call:
	hlt

	.section .note.GNU-stack, "", @progbits
