// SPDX-License-Identifier: GPL-2.0 OR MIT
// No CFI and no frame pointer: only reading the code or scanning the stack finds the caller.
    .text
    .globl asm_leaf
    .type asm_leaf, @function
asm_leaf:
    push %rbx
    push %r12
    xor %r12d, %r12d
    mov $2000000, %ebx
1:  add %rbx, %r12
    dec %ebx
    jnz 1b
    pop %r12
    pop %rbx
    ret
    .size asm_leaf, . - asm_leaf
    .section .note.GNU-stack,"",@progbits
