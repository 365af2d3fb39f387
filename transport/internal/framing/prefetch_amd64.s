#include "textflag.h"

// func Prefetch(places []Place, pages [][]byte)
TEXT ·Prefetch(SB), NOSPLIT, $0-48
	MOVQ places_base+0(FP), SI
	MOVQ places_len+8(FP), CX
	MOVQ pages_base+24(FP), DI
	MOVL $128, R8

place:
	DECQ       CX
	JLT        done
	MOVBLZX    3(SI), AX       // the page
	LEAQ       (AX)(AX*2), AX
	MOVL       (SI), BX
	ANDL       $0xFFFFFF, BX   // the offset
	ADDQ       (DI)(AX*8), BX
	MOVWLZX    4(SI), DX       // the size
	CMPL       DX, R8
	CMOVLHI    R8, DX
	PREFETCHT0 (BX)
	PREFETCHT0 -1(BX)(DX*1)
	SHRL       $1, DX
	PREFETCHT0 (BX)(DX*1)
	ADDQ       $8, SI
	JMP        place

done:
	RET

// func prefetchLines(at, lines uintptr)
TEXT ·prefetchLines(SB), NOSPLIT, $0-16
	MOVQ at+0(FP), AX
	MOVQ lines+8(FP), CX

next:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	DECQ       CX
	JNZ        next
	RET
