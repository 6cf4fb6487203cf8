// SPDX-License-Identifier: GPL-2.0 OR MIT

// For assembly.S, where each function calls the function that its first argument points to.
.macro function name
	.globl \name
	.type \name, %function
\name:
.endm
.macro end name
	.size \name, . - \name
.endm

	.section .note.GNU-stack, "", %progbits
	.text
