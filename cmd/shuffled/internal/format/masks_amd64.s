#include "textflag.h"

// FIND looks at 16 bytes, and shifts what it finds into AX and BX.
#define FIND(offset) \
	MOVOU    offset(SI), X2 \
	MOVO     X2, X3         \
	PCMPEQB  X0, X2         \
	PCMPEQB  X1, X3         \
	PMOVMSKB X2, CX         \
	PMOVMSKB X3, DX         \
	SHLQ     $16, AX        \
	SHLQ     $16, BX        \
	ORQ      CX, AX         \
	ORQ      DX, BX

// func masks(text *[64]byte, a, b uint64) (isA, isB uint64)
TEXT ·masks(SB), NOSPLIT, $0-40
	MOVQ       text+0(FP), SI
	MOVQ       a+8(FP), X0
	MOVQ       b+16(FP), X1
	PUNPCKLQDQ X0, X0
	PUNPCKLQDQ X1, X1
	XORL       AX, AX
	XORL       BX, BX
	FIND(48)
	FIND(32)
	FIND(16)
	FIND(0)
	MOVQ       AX, isA+24(FP)
	MOVQ       BX, isB+32(FP)
	RET
