// SPDX-License-Identifier: GPL-2.0 OR MIT

//go:build !faketime

// Prologues, a leaf without a frame, and the switch to the system stack for the vDSO.
// The functions do not check their stack, so the scheduler cannot take the thread away.
package main

import _ "unsafe"

//go:linkname nanotime runtime.nanotime
func nanotime() int64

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
func work() {
	for n := 0; n < 3; n++ {
		sink = inner(n) & 7
	}
	nanotime()
}
