// SPDX-License-Identifier: GPL-2.0 OR MIT
// Each region has its own CFA offset, so a truncated row offset reads another slot than the return address's.
.macro region offset
    jg 1f
    .org longfn + \offset, 0
1:  aghi %r15, -160
    .cfi_adjust_cfa_offset 160
    lgfi %r1, 500000
2:  brctg %r1, 2b
    brasl %r14, spin
.endm
    .text
    .globl longfn
    .type longfn, @function
longfn:
    .cfi_startproc
    stmg %r14, %r15, 112(%r15)
    .cfi_offset %r14, -48
    .cfi_offset %r15, -40
    region 16
    region 200
    region 33000
    region 66000
    region 140000 // a gap this wide needs DW_CFA_advance_loc4
    lmg %r14, %r15, 912(%r15)
    .cfi_def_cfa_offset 160
    .cfi_restore %r14
    .cfi_restore %r15
    br %r14
    .cfi_endproc
    .size longfn, . - longfn
    .section .note.GNU-stack,"",@progbits
