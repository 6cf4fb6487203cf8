// SPDX-License-Identifier: GPL-2.0 OR MIT

// The Go half of a program whose main function is C's.
package main

// void c_wait(void);
import "C"

var sink int

//go:noinline
func spin() {
	for i := 0; i < 300000; i++ {
		sink += i
	}
}

//export Spin
func Spin() { spin() }

//export Park
func Park() { <-make(chan int) }

//export WaitInC
func WaitInC() { C.c_wait() }

func main() {}
