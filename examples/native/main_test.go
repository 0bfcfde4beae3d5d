package main

func Example() {
	main()
	// Output: 10 100
}
