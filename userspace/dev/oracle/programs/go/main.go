// SPDX-License-Identifier: GPL-2.0 OR MIT

// Marks the work of one goroutine, which has the first thread to itself.
package main

import (
	"os"
	"runtime"
	"syscall"
)

// mark stops at a breakpoint, where the oracle finds its return address, and those in callers.
func mark(callers *uintptr, count int)

var sink int
var callers [16]uintptr

//go:noinline
//go:nosplit
func run() {
	count := runtime.Callers(2, callers[1:])
	mark(&callers[0], count+1)
	work()
	mark(&callers[0], 0)
}

func init() { runtime.LockOSThread() }

func main() {
	// A signal that preempts the goroutine would switch stacks in a way the oracle does not follow.
	if os.Getenv("GODEBUG") != "asyncpreemptoff=1" {
		panic(syscall.Exec(os.Args[0], os.Args, []string{"GODEBUG=asyncpreemptoff=1"}))
	}
	run()
}
