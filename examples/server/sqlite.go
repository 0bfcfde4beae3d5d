package main

/*
#cgo pkg-config: sqlite3
#include <sqlite3.h>
#include <stdlib.h>

static int create_schema(sqlite3 *db) {
	return sqlite3_exec(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
		"CREATE TABLE IF NOT EXISTS uploads (id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, frame BLOB NOT NULL)",
		NULL, NULL, NULL);
}

// Prepares sql with the tenant as its first parameter.
static int prepare(sqlite3 *db, _GoString_ sql, _GoString_ tenant, sqlite3_stmt **statement) {
	int code = sqlite3_prepare_v2(db, _GoStringPtr(sql), _GoStringLen(sql), statement, NULL);
	return code ? code : sqlite3_bind_text(*statement, 1, _GoStringPtr(tenant), _GoStringLen(tenant), SQLITE_TRANSIENT);
}

static int bind_copy(sqlite3_stmt *statement, int index, const void *data, size_t size) {
	return sqlite3_bind_blob64(statement, index, data, size, SQLITE_TRANSIENT);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"unsafe"
)

var errNoUpload = errors.New("no such upload")

// A store is a SQLite connection with no lock of its own, for one caller at a time.
type store struct {
	path string
	db   *C.sqlite3
}

func (s *store) open() error {
	path := C.CString(s.path)
	defer C.free(unsafe.Pointer(path))
	var db *C.sqlite3
	code := C.sqlite3_open_v2(path, &db, C.SQLITE_OPEN_READWRITE|C.SQLITE_OPEN_CREATE|C.SQLITE_OPEN_NOMUTEX, nil)
	s.db = db
	if code != C.SQLITE_OK || C.create_schema(db) != C.SQLITE_OK {
		defer s.close()
		return s.lastError()
	}
	return nil
}

func (s *store) close() {
	C.sqlite3_close_v2(s.db)
	s.db = nil
}

func (s *store) lastError() error {
	return fmt.Errorf("sqlite: %s: %s", s.path, C.GoString(C.sqlite3_errmsg(s.db)))
}

func (s *store) insert(tenant string, frame []byte) (id int64, err error) {
	var statement *C.sqlite3_stmt
	code := C.prepare(s.db, "INSERT INTO uploads (tenant, frame) VALUES (?, ?)", tenant, &statement)
	defer C.sqlite3_finalize(statement)
	if code != C.SQLITE_OK ||
		C.bind_copy(statement, 2, unsafe.Pointer(&frame[0]), C.size_t(len(frame))) != C.SQLITE_OK ||
		C.sqlite3_step(statement) != C.SQLITE_DONE {
		return 0, s.lastError()
	}
	return int64(C.sqlite3_last_insert_rowid(s.db)), nil
}

func (s *store) find(tenant string, id int64) (frame []byte, err error) {
	var statement *C.sqlite3_stmt
	code := C.prepare(s.db, "SELECT frame FROM uploads WHERE tenant = ? AND id = ?", tenant, &statement)
	defer C.sqlite3_finalize(statement)
	if code != C.SQLITE_OK || C.sqlite3_bind_int64(statement, 2, C.sqlite3_int64(id)) != C.SQLITE_OK {
		return nil, s.lastError()
	}
	switch C.sqlite3_step(statement) {
	case C.SQLITE_ROW:
		return C.GoBytes(C.sqlite3_column_blob(statement, 0), C.sqlite3_column_bytes(statement, 0)), nil
	case C.SQLITE_DONE:
		return nil, errNoUpload
	default:
		return nil, s.lastError()
	}
}
