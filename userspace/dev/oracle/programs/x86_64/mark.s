// SPDX-License-Identifier: GPL-2.0 OR MIT

#include "textflag.h"

TEXT ·mark(SB), NOSPLIT, $0-16
	MOVQ callers+0(FP), AX
	MOVQ count+8(FP), CX
	MOVQ 0(SP), DX
	MOVQ DX, 0(AX)
	BYTE $0xcc
	RET
