#include "funcdata.h"

TEXT ·HideCallers(SB), 0, $8-8
	NO_LOCAL_POINTERS
	MOVQ fn+0(FP), AX
	MOVQ AX, 0(SP)
	XORL BP, BP
	CALL ·call(SB)
	LEAQ 8(SP), BP
	RET
