// SPDX-License-Identifier: GPL-2.0 OR MIT
// The entry SP is kept only in a slot of the realigned frame.
    .text
    .globl asm_expr
    .type asm_expr, @function
asm_expr:
    .cfi_startproc
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x9, sp
    .cfi_def_cfa_register x9
    sub x0, x9, x0
    sub x0, x0, 64
    and sp, x0, -64
    str x9, [sp, 40]
    // def_cfa_expression, 5 bytes: breg31(sp) 40; deref; plus_uconst 16
    .cfi_escape 0x0f, 5, 0x8f, 40, 0x06, 0x23, 16
    mov x9, 0
    mov x29, 0x200000
1:  subs x29, x29, 1
    b.ne 1b
    bl spin
    ldr x9, [sp, 40]
    mov sp, x9
    .cfi_def_cfa sp, 16
    ldp x29, x30, [sp], 16
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    ret
    .cfi_endproc
    .size asm_expr, . - asm_expr
    .section .note.GNU-stack,"",@progbits
