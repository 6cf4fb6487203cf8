// SPDX-License-Identifier: GPL-2.0 OR MIT
// The entry rsp is kept only in a slot of the realigned frame.
    .text
    .globl asm_expr
    .type asm_expr, @function
asm_expr:
    .cfi_startproc
    mov %rsp, %rax
    .cfi_def_cfa_register %rax
    push %rbp
    .cfi_offset %rbp, -16
    sub %rdi, %rsp
    sub $64, %rsp
    and $-64, %rsp
    mov %rax, 40(%rsp)
    // def_cfa_expression, 5 bytes: breg7(rsp) 40; deref; plus_uconst 8
    .cfi_escape 0x0f, 5, 0x77, 40, 0x06, 0x23, 8
    xor %eax, %eax
    mov $2000000, %ebp
1:  dec %ebp
    jnz 1b
    call spin
    mov 40(%rsp), %rsi
    .cfi_def_cfa %rsi, 8
    mov -8(%rsi), %rbp
    .cfi_restore %rbp
    mov %rsi, %rsp
    .cfi_def_cfa_register %rsp
    ret
    .cfi_endproc
    .size asm_expr, . - asm_expr
    .section .note.GNU-stack,"",@progbits
