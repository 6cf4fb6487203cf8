// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "assembly.h"

BEGIN(probed_branches)
	.cfi_startproc
	test $1, %dil
	jnz doubled
	lea 2f(%rip), %rax
1:	jmp *%rax
2:	lea doubled(%rip), %rax
	test %rdi, %rdi
	jnz 1b
	xor %eax, %eax
	ret
	.cfi_endproc
END(probed_branches)

BEGIN(unprobeable)
	lock incl (%rdi)
	notrack jmp *(%rsi)
END(unprobeable)
