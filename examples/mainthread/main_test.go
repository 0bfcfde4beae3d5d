package main

// Examples, unlike tests, run on the main goroutine.
func Example() {
	main()
	// Output:
	// app is on the main thread: false
	// its task is on the main thread: true
}
