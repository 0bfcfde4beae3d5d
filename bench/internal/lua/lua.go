//go:build lua

// Package lua is just enough of a binding to time a real call into a single-threaded library.
package lua

/*
#cgo pkg-config: lua5.4
#include <lauxlib.h>

static lua_State *open_state(void) {
	lua_State *state = luaL_newstate();
	if (state && luaL_dostring(state, "function successor(n) return n + 1 end")) {
		lua_close(state);
		return NULL;
	}
	return state;
}

static lua_Integer successor(lua_State *state, lua_Integer n) {
	lua_getglobal(state, "successor");
	lua_pushinteger(state, n);
	lua_call(state, 1, 1);
	n = lua_tointeger(state, -1);
	lua_pop(state, 1);
	return n;
}
*/
import "C"

import "errors"

// State is an interpreter.
type State struct{ c *C.lua_State }

// Open starts an interpreter.
func Open() (State, error) {
	c := C.open_state()
	if c == nil {
		return State{}, errors.New("lua: out of memory")
	}
	return State{c}, nil
}

// Successor has a Lua function compute n+1.
func (s State) Successor(n int) int { return int(C.successor(s.c, C.lua_Integer(n))) }

// Close frees the interpreter.
func (s State) Close() { C.lua_close(s.c) }
