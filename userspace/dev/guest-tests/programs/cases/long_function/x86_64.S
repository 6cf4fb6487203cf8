// SPDX-License-Identifier: GPL-2.0 OR MIT
// Each region has its own CFA offset, so a truncated row offset reads a zero instead of the return address.
.macro region offset
    jmp 1f
    .org longfn + \offset, 0xcc
1:  push $0
    .cfi_adjust_cfa_offset 8
    push $0
    .cfi_adjust_cfa_offset 8
    mov $500000, %ecx
2:  dec %ecx
    jnz 2b
    call spin
.endm
    .text
    .globl longfn
    .type longfn, @function
longfn:
    .cfi_startproc
    push $0
    .cfi_adjust_cfa_offset 8
    region 16
    region 200
    region 33000
    region 66000
    region 140000 // a gap this wide needs DW_CFA_advance_loc4
    add $88, %rsp
    .cfi_def_cfa_offset 8
    ret
    .cfi_endproc
    .size longfn, . - longfn
    .section .note.GNU-stack,"",@progbits
