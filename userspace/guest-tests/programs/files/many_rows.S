// SPDX-License-Identifier: GPL-2.0 OR MIT

// 30,000 functions of 101 CFI rows each, which call the function that %rdi points to.
// The CFI is spelled out, because that many directives would cost the assembler gigabytes.

// DW_CFA_advance_loc, then DW_CFA_def_cfa_offset.
#define ROW(advance, offset) .byte 0x40 + advance, 0x0e, offset

	.section .eh_frame, "a", @unwind
.Lcommon:
	.long 2f - 1f
1:	.long 0
	.byte 1
	.asciz "zR"
	// The alignments, the return column, and 4-byte relative addresses.
	.byte 1, 0x78, 16, 1, 0x1b
	// The CFA is %rsp + 8, and the return address is just below it.
	.byte 0x0c, 7, 8, 0x90, 1
	.balign 8, 0
2:

.macro function
	.text
	.globl rows_\@
	.type rows_\@, @function
rows_\@:
	// push %rax; pop %rax
3:	.fill 49, 2, 0x5850
	push %rax
	call *%rdi
	pop %rax
	ret
4:	.size rows_\@, 4b - 3b

	.section .eh_frame
	.long 2f - 1f
1:	.long 1b - .Lcommon, 3b - ., 4b - 3b
	.byte 0
	.rept 49
	ROW(1, 16)
	ROW(1, 8)
	.endr
	ROW(1, 16)
	ROW(3, 8)
	.balign 8, 0
2:
.endm

	.rept 30000
	function
	.endr

	.section .note.GNU-stack, "", @progbits
