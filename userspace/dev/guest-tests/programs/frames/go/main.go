// SPDX-License-Identifier: GPL-2.0 OR MIT

// go-chain [KIND]: a chain of calls that does one kind of work, until its standard input ends.
package main

import (
	"os"
	"runtime"
	"time"
)

var sink int
var callers [64]uintptr
var kept [4096][]*int

//go:noinline
func spin() {
	for i := 0; i < 100000; i++ {
		sink += i
	}
}

//go:noinline
func deep(n int) int {
	var padding [100]int
	padding[n%100] = n
	if n == 0 {
		return 0
	}
	return deep(n-1) + padding[n%100]
}

//go:noinline
func worker(result chan int) { result <- deep(20) }

//go:noinline
func grow() {
	result := make(chan int)
	go worker(result)
	<-result
}

//go:noinline
func middle(kind string) {
	for n := 0; ; n++ {
		switch kind {
		case "callers":
			runtime.Callers(0, callers[:])
		case "clock":
			time.Now()
		case "grow":
			grow()
		case "mixed":
			for i := 0; i < 64; i++ {
				kept[(n*64+i)%len(kept)] = make([]*int, 16<<(i%7))
			}
			runtime.Callers(0, callers[:])
			time.Now()
			grow()
		default:
			spin()
		}
	}
}

//go:noinline
func outer() {
	middle(os.Args[len(os.Args)-1])
}

func main() {
	go func() {
		os.Stdin.Read(make([]byte, 1))
		os.Exit(0)
	}()
	// Waking other threads would take most of the time.
	if os.Args[len(os.Args)-1] == "grow" {
		runtime.GOMAXPROCS(1)
	}
	outer()
}
