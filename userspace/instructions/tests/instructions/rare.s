# SPDX-License-Identifier: GPL-2.0 OR MIT
# Each kind of x86 transfer, in the mode that BITS names.
.if BITS == 16
.code16
.endif
start:	call start
	jmp start
	jmp distant
	.irp condition, o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g
	j\condition start
	j\condition distant
	.endr
near:	loop near
	loope near
	loopne near
	jecxz near
	ret
	ret $8
	int $0x80
	int1
	int3
	syscall
	sysenter
	vmlaunch
	vmresume
	vmcall
	ud2
	hlt
.if BITS == 64
	jrcxz near
	call *%rax
	call *8(%rax, %rbx, 4)
	jmp *%r11
	notrack jmp *%rax
	.byte 0xf2	# bnd
	jmp *start(%rip)
	lcall *(%rax)
	ljmp *(%rax)
	lretl
	lretq $8
	iretq
	sysretq
	sysexitl
	mov %rax, %cr3
	mov %cr3, %rax
	mov %rax, %cr4
.else
	jcxz near
	call *%eax
	call *%ax
	jmp *(%bx, %si)
	lcall $8, $0x1234
	ljmp $8, $0x1234
	lcall *(%ebx)
	ljmp *(%ebx)
	lret
	iret
	into
	sysret
	sysexit
	mov %eax, %cr3
	mov %cr3, %eax
	mov $0x1234, %ax
	mov $0x12345678, %eax
.endif
	.fill 200, 1, 0x90
distant: ret
