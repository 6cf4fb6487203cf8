// SPDX-License-Identifier: GPL-2.0 OR MIT

// Go calls C, which calls Go, which grows its stack and calls C again, until standard input ends.
package main

// void c_outer(void);
// void c_spin(void);
import "C"
import "os"

var sink int

//go:noinline
func spin() {
	for i := 0; i < 300000; i++ {
		sink += i
	}
}

//go:noinline
func large() {
	var numbers [8000]int
	numbers[sink&1] = 1
	spin()
	C.c_spin()
	sink += numbers[1]
}

//export callback
func callback() { large() }

//go:noinline
func outer(done chan bool) {
	C.c_outer()
	done <- true
}

func main() {
	go func() {
		os.Stdin.Read(make([]byte, 1))
		os.Exit(0)
	}()
	for done := make(chan bool); ; <-done {
		go outer(done)
	}
}
