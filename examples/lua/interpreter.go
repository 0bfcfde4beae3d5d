package main

/*
#cgo pkg-config: lua5.4
#include <lauxlib.h>
#include <lualib.h>

// Lua raises errors by longjmp, which must not cross a Go frame: whatever can raise one runs in lua_pcall.

static int open_libraries(lua_State *state) {
	luaL_openlibs(state);
	return 0;
}

static int start(lua_State *state) {
	lua_pushcfunction(state, open_libraries);
	return lua_pcall(state, 0, 0, 0);
}

static int run(lua_State *state, _GoString_ source) {
	int status = luaL_loadbufferx(state, _GoStringPtr(source), _GoStringLen(source), "=script", "t");
	return status == LUA_OK ? lua_pcall(state, 0, 0, 0) : status;
}

static int call_handle(lua_State *state) {
	if (lua_getglobal(state, "handle") != LUA_TFUNCTION) return luaL_error(state, "the script has no function handle");
	lua_insert(state, 1);
	lua_call(state, 1, 1);
	return lua_isinteger(state, 1) ? 1 : luaL_error(state, "handle did not return an integer");
}

typedef struct { int status; lua_Integer value; } answer_t;

static answer_t handle(lua_State *state, lua_Integer n) {
	lua_pushcfunction(state, call_handle);
	lua_pushinteger(state, n);
	answer_t answer = {.status = lua_pcall(state, 1, 1, 0)};
	if (answer.status == LUA_OK) {
		answer.value = lua_tointeger(state, -1);
		lua_pop(state, 1);
	}
	return answer;
}
*/
import "C"

import "errors"

// An interpreter is a Lua state. It has no lock: one thread at a time may use it.
type interpreter struct{ state *C.lua_State }

func openInterpreter() (interpreter, error) {
	in := interpreter{C.luaL_newstate()}
	if in.state == nil {
		return in, errors.New("lua: out of memory")
	}
	err := in.check(C.start(in.state))
	if err != nil {
		in.close()
	}
	return in, err
}

func (in interpreter) close() { C.lua_close(in.state) }

func (in interpreter) run(source string) error { return in.check(C.run(in.state, source)) }

// handle calls the script's function of that name.
func (in interpreter) handle(n int) (int, error) {
	answer := C.handle(in.state, C.lua_Integer(n))
	return int(answer.value), in.check(answer.status)
}

// check pops the error that a failed call left on the stack.
func (in interpreter) check(status C.int) error {
	if status == C.LUA_OK {
		return nil
	}
	defer C.lua_settop(in.state, 0)
	if C.lua_type(in.state, -1) != C.LUA_TSTRING {
		return errors.New("lua: the script raised a value that is not a string")
	}
	return errors.New("lua: " + C.GoString(C.lua_tolstring(in.state, -1, nil)))
}
