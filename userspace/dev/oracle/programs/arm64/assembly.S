// SPDX-License-Identifier: GPL-2.0 OR MIT

#include "functions.h"

// These have no CFI.

function pushes
	stp x19, x20, [sp, -32]!
	str x30, [sp, 24]
	mov x20, x0
	mov x19, 2
1:	blr x20
	subs x19, x19, 1
	b.ne 1b
	ldr x30, [sp, 24]
	ldp x19, x20, [sp], 32
	ret
end pushes

function realigns
	paciasp
	stp x29, x30, [sp, -16]!
	mov x29, sp
	sub x9, sp, 64
	and sp, x9, -64
	blr x0
	mov sp, x29
	ldp x29, x30, [sp], 16
	autiasp
	ret
end realigns

function keeps_link_in_x19
	str x19, [sp, -16]!
	mov x19, x30
	blr x0
	mov x30, x19
	ldr x19, [sp], 16
	ret
end keeps_link_in_x19

function jumps_away
	stp x0, x30, [sp, -16]!
	blr x0
	ldp x0, x30, [sp], 16
	b described
end jumps_away

// What follows the call is another function. Its return would find the decoy.
function never_returns
	adr x9, .Ldecoy
	stp x9, x30, [sp, -16]!
	blr x0
end never_returns

function unrelated
	ret
	blr x9
.Ldecoy:
	ret
end unrelated

// These have CFI that is unusual.

function link_in_x9
	.cfi_startproc
	mov x9, x30
	.cfi_register x30, x9
	mov x30, 0
	mov x30, x9
	.cfi_restore x30
	br x0
	.cfi_endproc
end link_in_x9

function cfa_in_x19
	.cfi_startproc
	stp x19, x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x19, -16
	.cfi_offset x30, -8
	mov x19, sp
	.cfi_def_cfa_register x19
	sub x9, sp, 32
	and sp, x9, -32
	blr x0
	mov sp, x19
	ldp x19, x30, [sp], 16
	.cfi_def_cfa sp, 0
	.cfi_restore x19
	.cfi_restore x30
	ret
	.cfi_endproc
end cfa_in_x19

// The top byte of SP and FP holds a tag, which the hardware ignores.
function tags_sp
	.cfi_startproc
	mov x10, sp
	orr sp, x10, 0x0f << 56
	stp x29, x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x29, -16
	.cfi_offset x30, -8
	mov x29, sp
	.cfi_def_cfa_register x29
	ldp x29, x30, [sp], 16
	.cfi_def_cfa sp, 0
	.cfi_restore x29
	.cfi_restore x30
	mov sp, x10
	br x0
	.cfi_endproc
end tags_sp
