#include "funcdata.h"

TEXT ·HideCallers(SB), 0, $8-8
	NO_LOCAL_POINTERS
	MOVD fn+0(FP), R0
	MOVD R0, 8(RSP)
	MOVD ZR, R29
	CALL ·call(SB)
	SUB  $8, RSP, R29
	RET
