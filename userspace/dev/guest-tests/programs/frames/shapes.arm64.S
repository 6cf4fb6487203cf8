// SPDX-License-Identifier: GPL-2.0 OR MIT

// Each function calls the function that x0 points to.
#include <sys/syscall.h>

#include "assembly.h"

// The functions without CFI sign their return address if the C code does.
#if __ARM_FEATURE_PAC_DEFAULT & 2
#define SIGN pacibsp
#define AUTHENTICATE autibsp
#elif __ARM_FEATURE_PAC_DEFAULT
#define SIGN paciasp
#define AUTHENTICATE autiasp
#else
#define SIGN
#define AUTHENTICATE
#endif

.macro enter register
	.cfi_startproc
	stp \register, x30, [sp, -16]!
	.cfi_def_cfa_offset 16
	.cfi_offset \register, -16
	.cfi_offset x30, -8
.endm

.macro leave register
	.cfi_def_cfa sp, 16
	ldp \register, x30, [sp], 16
	.cfi_def_cfa_offset 0
	.cfi_restore \register
	.cfi_restore x30
	ret
	.cfi_endproc
.endm

// SP is realigned, and its old value is kept in a callee-saved register.
BEGIN(with_cfa_in_register)
	enter x19
	mov x19, sp
	.cfi_def_cfa_register x19
	sub x9, sp, 200
	and sp, x9, -128
	bl clobbers_register
	mov sp, x19
	leave x19
END(with_cfa_in_register)

BEGIN(clobbers_register)
	enter x19
	mov x19, 0
	blr x0
	leave x19
END(clobbers_register)

// The old SP is in a slot that a register indexes.
BEGIN(with_cfa_in_expression)
	enter x19
	mov x9, sp
	.cfi_def_cfa_register x9
	mov x19, 3
	sub x10, sp, 64
	and sp, x10, -64
	str x9, [sp, x19, lsl 3]
	// The CFA is *(sp + x19 * 8) + 16.
	.cfi_escape 0x0f, 10, 0x8f, 0, 0x83, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 16
	blr x0
	ldr x9, [sp, x19, lsl 3]
	mov sp, x9
	leave x19
END(with_cfa_in_expression)

// The CFA follows from a frame pointer that has a tag, in a stack that has none.
BEGIN(with_tagged_frame_pointer)
	enter x29
	mov x9, sp
	orr x29, x9, 0x3c << 56
	.cfi_def_cfa_register x29
	blr x0
	leave x29
END(with_tagged_frame_pointer)

// The frames above this one have a tag in SP, and those beneath have none.
BEGIN(with_tagged_stack_pointer)
	enter x29
	mov x29, sp
	.cfi_def_cfa_register x29
	orr sp, x29, 0x3c << 56
	blr x0
	mov sp, x29
	leave x29
END(with_tagged_stack_pointer)

// The rest have no CFI. This one leaves a code address on the stack, to mislead a scan.
BEGIN(without_cfi)
	SIGN
	stp x19, x30, [sp, -16]!
	adr x19, .Lafter_call
	stp x19, x19, [sp, -16]!
	// The converter derives no rows across a computed jump, so this stays the hand-off's.
	adr x9, 1f
	br x9
1:	hint 36 // bti j
	blr x0
	add sp, sp, 16
	ldp x19, x30, [sp], 16
	AUTHENTICATE
	ret
END(without_cfi)

BEGIN(decoy)
	blr x9
.Lafter_call:
	ret
END(decoy)

// Has without_cfi return to an address that follows no call.
BEGIN(with_forged_return)
	str x30, [sp, -16]!
	adr x30, .Lafter_no_call
	b without_cfi
END(with_forged_return)

BEGIN(landing)
	nop
.Lafter_no_call:
	ldr x30, [sp], 16
	ret
END(landing)

// It keeps a frame record, runs at any address, and ends the process rather than return.
BEGIN(chained)
	SIGN
	// A store that is not through SP hides the prologue from a reader of the instructions.
	sub x9, sp, 48
	mov sp, x9
	stp x29, x30, [x9]
	mov x29, sp
	stp xzr, xzr, [sp, 16]
	stp xzr, xzr, [sp, 32]
	blr x0
	mov x0, 0
	mov x8, SYS_exit_group
	svc 0
	udf 0
END(chained)

BEGIN(frameless)
	str x30, [sp, -16]!
	blr x0
	ldr x30, [sp], 16
	ret
END(frameless)
