// SPDX-License-Identifier: GPL-2.0 OR MIT

#define BREAKPOINT(callers, count) __asm__ volatile("int3" ::"a"(callers), "c"(count) : "memory")

// push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
#define FRAMED_CODE (unsigned char[]){ 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 }
// push %rbx; call *%rdi; pop %rbx; ret
#define FRAMELESS_CODE (unsigned char[]){ 0x53, 0xff, 0xd7, 0x5b, 0xc3 }
// The same, with `lea 2(%rip), %rax; jmp *%rax` after the call, so that no way out can be seen.
#define OPAQUE_CODE (unsigned char[]){ 0x53, 0xff, 0xd7, 0x48, 0x8d, 0x05, 2, 0, 0, 0, 0xff, 0xe0, 0x5b, 0xc3 }

// The functions of assembly.S that return.
#define ROUTINES pushes, realigns, probes, jumps_away, cfa_in_slot, cfa_in_rbx, forgets_push
