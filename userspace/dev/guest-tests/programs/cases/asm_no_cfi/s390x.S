// SPDX-License-Identifier: GPL-2.0 OR MIT
// No CFI and no frame pointer: only reading the code or scanning the stack finds the caller.
    .text
    .globl asm_leaf
    .type asm_leaf, @function
asm_leaf:
    stmg %r13, %r15, 104(%r15)
    aghi %r15, -16
    lghi %r14, 0
    lgfi %r13, 2000000
1:  agr %r14, %r13
    brctg %r13, 1b
    lmg %r13, %r15, 120(%r15)
    br %r14
    .size asm_leaf, . - asm_leaf
    .section .note.GNU-stack,"",@progbits
