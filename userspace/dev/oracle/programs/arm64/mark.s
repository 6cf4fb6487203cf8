// SPDX-License-Identifier: GPL-2.0 OR MIT

#include "textflag.h"

TEXT ·mark(SB), NOSPLIT|NOFRAME, $0-16
	MOVD callers+0(FP), R0
	MOVD count+8(FP), R1
	MOVD LR, (R0)
	BRK
	RET
