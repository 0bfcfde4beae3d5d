//go:build !race

package race

const Enabled = false

func Hide()                  {}
func Unhide()                {}
func Acquire[T any](*T)      {}
func Release[T any](*T)      {}
func ReleaseMerge[T any](*T) {}
