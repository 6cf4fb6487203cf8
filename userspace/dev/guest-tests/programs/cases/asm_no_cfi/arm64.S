// SPDX-License-Identifier: GPL-2.0 OR MIT
// No CFI and no frame pointer: only reading the code or scanning the stack finds the caller.
    .text
    .globl asm_leaf
    .type asm_leaf, @function
asm_leaf:
    stp x19, x30, [sp, -16]!
    mov x30, 0
    mov x19, 0x200000
1:  add x30, x30, x19
    subs x19, x19, 1
    b.ne 1b
    ldp x19, x30, [sp], 16
    ret
    .size asm_leaf, . - asm_leaf
    .section .note.GNU-stack,"",@progbits
