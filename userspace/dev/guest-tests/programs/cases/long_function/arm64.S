// SPDX-License-Identifier: GPL-2.0 OR MIT
// Each region has its own CFA offset, so a truncated row offset reads a zero instead of the return address.
.macro region offset
    b 1f
    .org longfn + \offset, 0
1:  stp xzr, xzr, [sp, -16]!
    .cfi_adjust_cfa_offset 16
    mov x9, 0x80000
2:  subs x9, x9, 1
    b.ne 2b
    bl spin
.endm
    .text
    .globl longfn
    .type longfn, @function
longfn:
    .cfi_startproc
    str x30, [sp, -16]!
    .cfi_adjust_cfa_offset 16
    .cfi_offset x30, -16
    region 16
    region 200
    region 33000
    region 66000
    region 330000 // a gap this wide needs DW_CFA_advance_loc4
    add sp, sp, 80
    .cfi_def_cfa_offset 16
    ldr x30, [sp], 16
    .cfi_def_cfa_offset 0
    .cfi_restore x30
    ret
    .cfi_endproc
    .size longfn, . - longfn
    .section .note.GNU-stack,"",@progbits
