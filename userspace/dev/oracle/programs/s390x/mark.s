// SPDX-License-Identifier: GPL-2.0 OR MIT

#include "textflag.h"

TEXT ·mark(SB), NOSPLIT|NOFRAME, $0-16
	MOVD callers+0(FP), R2
	MOVD count+8(FP), R3
	MOVD LR, (R2)
	BYTE $0
	BYTE $1
	RET
