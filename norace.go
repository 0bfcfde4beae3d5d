//go:build cgo && !race

package tpool

const raceEnabled = false

func raceHide()   {}
func raceUnhide() {}

func raceAcquire[T any](*T)      {}
func raceRelease[T any](*T)      {}
func raceReleaseMerge[T any](*T) {}
