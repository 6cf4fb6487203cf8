// SPDX-License-Identifier: GPL-2.0 OR MIT
// The entry SP is kept only in a slot of the realigned frame.
    .text
    .globl asm_expr
    .type asm_expr, @function
asm_expr:
    .cfi_startproc
    stmg %r11, %r15, 88(%r15)
    .cfi_offset %r11, -72
    .cfi_offset %r14, -48
    .cfi_offset %r15, -40
    lgr %r1, %r15
    .cfi_def_cfa_register %r1
    sgr %r15, %r2
    aghi %r15, -168
    nill %r15, 0xffc0
    stg %r1, 160(%r15)
    // def_cfa_expression, 7 bytes: breg15 160; deref; plus_uconst 160
    .cfi_escape 0x0f, 7, 0x7f, 0xa0, 1, 0x06, 0x23, 0xa0, 1
    lghi %r1, 0
    lgfi %r11, 2000000
1:  brctg %r11, 1b
    brasl %r14, spin
    lg %r1, 160(%r15)
    lmg %r11, %r15, 88(%r1)
    .cfi_def_cfa %r15, 160
    .cfi_restore %r11
    .cfi_restore %r14
    .cfi_restore %r15
    br %r14
    .cfi_endproc
    .size asm_expr, . - asm_expr
    .section .note.GNU-stack,"",@progbits
