// SPDX-License-Identifier: GPL-2.0 OR MIT

#include "functions.h"

// These have no CFI.

function pushes
	stmg %r12, %r15, 96(%r15)
	aghi %r15, -184
	lgr %r12, %r2
	lghi %r13, 2
1:	basr %r14, %r12
	brctg %r13, 1b
	lmg %r12, %r15, 280(%r15)
	br %r14
end pushes

function realigns
	stmg %r11, %r15, 88(%r15)
	lgr %r11, %r15
	aghi %r15, -160
	nill %r15, 0xffc0
	basr %r14, %r2
	lmg %r11, %r15, 88(%r11)
	br %r14
end realigns

function keeps_link_in_f8
	aghi %r15, -168
	std %f8, 160(%r15)
	ldgr %f8, %r14
	basr %r14, %r2
	lgdr %r14, %f8
	ld %f8, 160(%r15)
	aghi %r15, 168
	br %r14
end keeps_link_in_f8

function jumps_away
	stmg %r13, %r15, 104(%r15)
	aghi %r15, -160
	lgr %r13, %r2
	basr %r14, %r2
	lgr %r2, %r13
	lmg %r13, %r15, 264(%r15)
	jg described
end jumps_away

// What follows the call is another function. Its return would find the decoy.
function never_returns
	stmg %r14, %r15, 112(%r15)
	aghi %r15, -160
	larl %r1, .Ldecoy
	stg %r1, 120(%r15)
	basr %r14, %r2
end never_returns

function unrelated
	br %r14
	basr %r14, %r1
.Ldecoy:
	br %r14
end unrelated

// These have CFI that is unusual.

// A leaf, which keeps RA, FP and SP in floating-point registers. DWARF numbers those out of order.
function saves_in_floats
	.cfi_startproc
	ldgr %f2, %r14
	.cfi_register %r14, 17
	ldgr %f1, %r11
	.cfi_register %r11, 20
	ldgr %f0, %r15
	.cfi_register %r15, 16
	aghi %r15, -168
	.cfi_def_cfa_offset 328
	lghi %r14, 0
	lghi %r11, 0
	lgdr %r14, %f2
	.cfi_restore %r14
	lgdr %r11, %f1
	.cfi_restore %r11
	lgdr %r15, %f0
	.cfi_restore %r15
	.cfi_def_cfa_offset 160
	br %r2
	.cfi_endproc
end saves_in_floats

function cfa_in_r7
	.cfi_startproc
	stmg %r7, %r15, 56(%r15)
	.cfi_offset %r7, -104
	.cfi_offset %r14, -48
	.cfi_offset %r15, -40
	lgr %r7, %r15
	.cfi_def_cfa_register %r7
	aghi %r15, -160
	nill %r15, 0xffe0
	basr %r14, %r2
	lmg %r7, %r15, 56(%r7)
	.cfi_def_cfa_register %r15
	.cfi_restore %r7
	.cfi_restore %r14
	.cfi_restore %r15
	br %r14
	.cfi_endproc
end cfa_in_r7
