// SPDX-License-Identifier: GPL-2.0 OR MIT

// What the assembly files share.
#define BEGIN(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name

	.section .note.GNU-stack, "", @progbits
	.text
