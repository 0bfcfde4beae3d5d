// Package porting has a test for each row of docs/porting.md. Each runs one program on the library that is
// being replaced and on tpool, and compares what it sees.
package porting
