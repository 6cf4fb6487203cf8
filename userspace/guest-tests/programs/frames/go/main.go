// SPDX-License-Identifier: GPL-2.0 OR MIT

// An ordinary chain of calls, which works until its standard input ends.
package main

import (
	"os"
)

var sink int

//go:noinline
func spin() {
	for i := 0; i < 100000; i++ {
		sink += i
	}
}

//go:noinline
func middle() {
	for {
		spin()
	}
}

//go:noinline
func outer() {
	middle()
}

func main() {
	go func() {
		os.Stdin.Read(make([]byte, 1))
		os.Exit(0)
	}()
	outer()
}
