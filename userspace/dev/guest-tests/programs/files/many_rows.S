// SPDX-License-Identifier: GPL-2.0 OR MIT

// 30,000 functions of 101 CFI rows each, which call the function that their argument points to.
// The CFI is spelled out, because that many directives would cost the assembler gigabytes.

// Each function moves SP down and up 49 times, and then makes its call from a frame.
// COMMON is the end of the CIE: the return column, 4-byte relative addresses and the first row.
// In a row, 0x40 + N advances by N bytes, 0x0e sets the CFA's offset, 0x80 + R saves register R so
// many words below the CFA, and 0xc0 + R restores it.
#if defined(__x86_64__)
#define COMMON 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1
// push %rax; pop %rax
#define DOWN_AND_UP .fill 49, 2, 0x5850
#define DOWN_AND_UP_ROWS 0x41, 0x0e, 16, 0x41, 0x0e, 8
#define CALL push %rax; call *%rdi; pop %rax; ret
#define CALL_ROWS 0x41, 0x0e, 16, 0x43, 0x0e, 8
#elif defined(__aarch64__)
#define COMMON 30, 1, 0x1b, 0x0c, 31, 0
#define DOWN_AND_UP .rept 49; sub sp, sp, 16; add sp, sp, 16; .endr
#define DOWN_AND_UP_ROWS 0x44, 0x0e, 16, 0x44, 0x0e, 0
#define CALL str x30, [sp, -16]!; blr x0; ldr x30, [sp], 16; ret
#define CALL_ROWS 0x44, 0x0e, 16, 0x9e, 2, 0x48, 0x0e, 0, 0xde
#elif defined(__s390x__)
#define COMMON 14, 1, 0x1b, 0x0c, 15, 0xa0, 1
#define DOWN_AND_UP .rept 49; aghi %r15, -16; aghi %r15, 16; .endr
#define DOWN_AND_UP_ROWS 0x44, 0x0e, 0xb0, 1, 0x44, 0x0e, 0xa0, 1
#define CALL stmg %r14, %r15, 112(%r15); aghi %r15, -160; basr %r14, %r2; lmg %r14, %r15, 272(%r15); br %r14
#define CALL_ROWS 0x4a, 0x0e, 0xc0, 2, 0x8e, 6, 0x48, 0x0e, 0xa0, 1, 0xce
#endif

	.section .eh_frame, "a"
.Lcommon:
	.long 2f - 1f
1:	.long 0
	.byte 1
	.asciz "zR"
	// The alignments of code and data.
	.byte 1, 0x78, COMMON
	.balign 8, 0
2:

.macro function
	.text
	.globl rows_\@
	.type rows_\@, @function
rows_\@:
3:	DOWN_AND_UP
	CALL
4:	.size rows_\@, 4b - 3b

	.section .eh_frame
	.long 2f - 1f
1:	.long 1b - .Lcommon, 3b - ., 4b - 3b
	.byte 0
	.rept 49
	.byte DOWN_AND_UP_ROWS
	.endr
	.byte CALL_ROWS
	.balign 8, 0
2:
.endm

	.rept 30000
	function
	.endr

	.section .note.GNU-stack, "", @progbits
