// SPDX-License-Identifier: GPL-2.0 OR MIT

// Each function calls the function that r2 points to.
#include <sys/syscall.h>

#include "assembly.h"

.macro enter
	.cfi_startproc
	stmg %r12, %r15, 96(%r15)
	.cfi_offset %r12, -64
	.cfi_offset %r14, -48
	.cfi_offset %r15, -40
.endm

.macro leave saved
	lmg %r12, %r15, \saved
	.cfi_def_cfa %r15, 160
	.cfi_restore %r12
	.cfi_restore %r14
	.cfi_restore %r15
	br %r14
	.cfi_endproc
.endm

// SP is realigned, and its old value is kept in a callee-saved register.
BEGIN(with_cfa_in_register)
	enter
	lgr %r12, %r15
	.cfi_def_cfa_register %r12
	aghi %r15, -360
	nill %r15, 0xff80
	brasl %r14, clobbers_register
	leave 96(%r12)
END(with_cfa_in_register)

BEGIN(clobbers_register)
	enter
	aghi %r15, -160
	.cfi_def_cfa_offset 320
	lghi %r12, 0
	basr %r14, %r2
	leave 256(%r15)
END(clobbers_register)

// The old SP is in a slot that a register indexes.
BEGIN(with_cfa_in_expression)
	enter
	lgr %r1, %r15
	.cfi_def_cfa_register %r1
	lghi %r12, 184
	aghi %r15, -224
	nill %r15, 0xffc0
	stg %r1, 0(%r12, %r15)
	// The CFA is *(r15 + r12) + 160.
	.cfi_escape 0x0f, 9, 0x7f, 0, 0x7c, 0, 0x22, 0x06, 0x23, 0xa0, 1
	basr %r14, %r2
	lg %r1, 0(%r12, %r15)
	leave 96(%r1)
END(with_cfa_in_expression)

// The rest have no CFI. This one leaves a code address on the stack, to mislead a scan.
BEGIN(without_cfi)
	stmg %r13, %r15, 104(%r15)
	aghi %r15, -176
	larl %r13, .Lafter_call
	stg %r13, 160(%r15)
	stg %r13, 168(%r15)
	basr %r14, %r2
	lmg %r13, %r15, 280(%r15)
	br %r14
END(without_cfi)

BEGIN(decoy)
	basr %r14, %r1
.Lafter_call:
	br %r14
END(decoy)

// Has without_cfi return to an address that follows no call.
BEGIN(with_forged_return)
	stmg %r14, %r15, 112(%r15)
	aghi %r15, -160
	larl %r14, .Lafter_no_call
	j without_cfi
END(with_forged_return)

BEGIN(landing)
	.fill 4, 2, 0x0700
.Lafter_no_call:
	lmg %r14, %r15, 272(%r15)
	br %r14
END(landing)

// It keeps the back chain, runs at any address, and ends the process rather than return.
BEGIN(chained)
	// The caller's save area may hold stale return addresses, which would look like skipped frames.
	xc 8(152, %r15), 8(%r15)
	// A store that is not through SP hides the prologue from a reader of the instructions.
	lgr %r1, %r15
	stmg %r14, %r15, 112(%r1)
	aghi %r15, -160
	stg %r1, 0(%r15)
	basr %r14, %r2
	lghi %r2, 0
	svc SYS_exit_group
	.short 0
END(chained)

// Its back chain is stale: it leads to the frame of its caller's caller.
BEGIN(frameless)
	stmg %r14, %r15, 112(%r15)
	aghi %r15, -160
	stg %r11, 0(%r15)
	basr %r14, %r2
	lmg %r14, %r15, 272(%r15)
	br %r14
END(frameless)
