@ SPDX-License-Identifier: GPL-2.0 OR MIT
@ Each instruction that leaves its function has a label that says how. No other may be listed.
	.syntax unified
	.arch armv7-a
	.fpu vfpv3
	.macro function name
	.globl \name
	.type \name, %function
\name:
	.endm
	.macro end name
	.size \name, . - \name
	.endm

	.arm
	function arm_returns
	cmp r0, #0
return_1: bxeq lr
return_2: movlt pc, lr
	push {r4, lr}
return_3: popgt {r4, pc}
return_4: ldmdbcs r11, {r4, r11, sp, pc}
return_5: ldr pc, [sp], #4
	end arm_returns

	function arm_calls
	push {lr}
	mov lr, pc
	ldr pc, [r0, #4]
	mov lr, pc
	mov pc, r1
	mov lr, pc
	bx r2
	bl arm_returns
	blx r3
	pop {lr}
	cmp r0, #1
tail_1:	beq arm_returns
tail_2:	ldrlt pc, [r0]
tail_3:	movgt pc, r1
tail_4:	bxcs r2
tail_5:	b arm_pools
	end arm_calls

	@ Each word of the pools would read as a return.
	function arm_pools
	ldr r0, 1f
	vldr d0, 2f
	cmp r0, #0
	bne 3f
	bl arm_returns		@ It does not return, and a pool follows.
1:	.word 0xe12fff1e
2:	.word 0xe8bd8010, 0xe1a0f00e
4:	.word 0xe49df004
3:	ldr r1, 4b
	cmp r1, #1
	ldrls pc, [pc, r1, lsl #2]
	b 6f
	.word 5f, 6f
5:	mov r0, #1
return_6: bx lr
6:	mov r0, #2
return_7: bx lr
	end arm_pools

	.thumb
	function thumb_short
return_8: bx lr
	end thumb_short

	@ It starts on a halfword.
	function thumb_returns
	cbz r0, 1f
	it eq
return_9: bxeq lr
	push {r4, r8, lr}
	ldr r1, 2f
	vldr s0, 3f
	ldr.w r9, 4f
	ite lt
	movlt r0, #1
return_10: popge.w {r4, r8, pc}
	it ne
return_11: ldrne pc, [sp], #4
	bl thumb_short		@ It does not return, and a pool follows.
	.balign 4
2:	.word 0x47704770
3:	.word 0xbd10bd10
4:	.word 0x8010e8bd
1:	movs r0, #0
return_12: pop {r4, pc}
	end thumb_returns

	function thumb_calls
	cmp r0, #3
tail_6:	bhi.w thumb_short
	tbb [pc, r0]
1:	.byte (2f - 1b) / 2, (3f - 1b) / 2, 0x70, (4f - 1b) / 2
2:	blx arm_returns
tail_7:	b.w thumb_returns
3:	blx r1
tail_8:	bx r2
4:	movs r0, #0
return_13: mov pc, lr
	.org 1b + 2 * 0x70, 0
tail_9:	b.n thumb_short
	end thumb_calls
