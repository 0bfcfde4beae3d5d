package main

/*
#cgo pkg-config: libzstd
#include <zstd.h>

// The buffer structs point at Go memory, so they are built here, where they last for one call.
static size_t compress_piece(ZSTD_CCtx *context, void *out, size_t capacity, size_t *written,
		const void *piece, size_t size, ZSTD_EndDirective directive) {
	ZSTD_outBuffer output = {out, capacity, *written};
	ZSTD_inBuffer input = {piece, size, 0};
	size_t result = ZSTD_compressStream2(context, &output, &input, directive);
	*written = output.pos;
	return result;
}
*/
import "C"

import (
	"context"
	"errors"
	"unsafe"

	"github.com/tpool/tpool"
)

const (
	compressionLevel = 9
	pieceSize        = 128 << 10 // compressed between looks at the request's context
)

// A codec is a compression context: megabytes of tables, for one caller at a time.
type codec struct{ context *C.ZSTD_CCtx }

func openCodec() (codec, error) {
	c := codec{C.ZSTD_createCCtx()}
	if c.context == nil {
		return c, errors.New("zstd: out of memory")
	}
	C.ZSTD_CCtx_setParameter(c.context, C.ZSTD_c_compressionLevel, compressionLevel)
	return c, nil
}

func (c codec) close() { C.ZSTD_freeCCtx(c.context) }

func (c codec) compress(ctx context.Context, data []byte) ([]byte, error) {
	C.ZSTD_CCtx_reset(c.context, C.ZSTD_reset_session_only) // the last frame may have been abandoned
	C.ZSTD_CCtx_setPledgedSrcSize(c.context, C.ulonglong(len(data)))
	out := make([]byte, C.ZSTD_compressBound(C.size_t(len(data)))) // so that each piece is consumed whole
	var written C.size_t
	for ctx.Err() == nil {
		piece := data[:min(pieceSize, len(data))]
		data = data[len(piece):]
		var directive C.ZSTD_EndDirective = C.ZSTD_e_continue
		if len(data) == 0 {
			directive = C.ZSTD_e_end
		}
		result := C.compress_piece(c.context, unsafe.Pointer(&out[0]), C.size_t(len(out)), &written,
			unsafe.Pointer(unsafe.SliceData(piece)), C.size_t(len(piece)), directive)
		if C.ZSTD_isError(result) != 0 {
			return nil, errors.New("zstd: " + C.GoString(C.ZSTD_getErrorName(result)))
		}
		if len(data) == 0 && result == 0 {
			return out[:written], nil
		}
		tpool.Yield() // so that an interactive request waits for a piece, not for a whole upload
	}
	return nil, ctx.Err()
}
