// SPDX-License-Identifier: GPL-2.0 OR MIT

// Prologues, a leaf without a frame, and the switch to the system stack for the vDSO.
// The functions do not check their stack, so the scheduler cannot take the thread away.
package main

import (
	"os"
	"runtime"
	"syscall"
	_ "unsafe"
)

// mark stops at a breakpoint, where the oracle finds its return address, and those in callers.
func mark(callers *uintptr, count int)

//go:linkname nanotime runtime.nanotime
func nanotime() int64

var sink int
var callers [16]uintptr

//go:noinline
//go:nosplit
func leaf(n int) int { return n + sink }

//go:noinline
//go:nosplit
func inner(n int) int {
	var numbers [20]int
	numbers[n%20] = leaf(n)
	return numbers[sink%20] + leaf(n)
}

//go:noinline
//go:nosplit
func run() {
	count := runtime.Callers(2, callers[1:])
	mark(&callers[0], count+1)
	for n := 0; n < 3; n++ {
		sink = inner(n) & 7
	}
	nanotime()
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
