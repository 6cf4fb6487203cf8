// SPDX-License-Identifier: GPL-2.0 OR MIT

#define BREAKPOINT(callers, count) \
	__asm__ volatile("mov x0, %0; mov x1, %1; brk 0" ::"r"(callers), "r"(count) : "x0", "x1", "memory")

// stp x29, x30, [sp, -16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 16; ret
#define FRAMED_CODE (unsigned[]){ 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 }
// str x30, [sp, -16]!; blr x0; ldr x30, [sp], 16; ret
#define FRAMELESS_CODE (unsigned[]){ 0xf81f0ffe, 0xd63f0000, 0xf84107fe, 0xd65f03c0 }

// The functions of assembly.S that return.
#define ROUTINES pushes, realigns, keeps_link_in_x19, jumps_away, link_in_x9, cfa_in_x19, tags_sp
