// SPDX-License-Identifier: GPL-2.0 OR MIT

//go:build faketime

// A stack that grows, work on the system stack, a visit to the scheduler, and a collection.
package main

import "runtime"

var kept []*[200]int

//go:noinline
func deep(n int) int {
	var numbers [1200]int
	numbers[sink] = n
	if n == 0 {
		return 0
	}
	return deep(n-1) + numbers[sink]
}

//go:noinline
func work() {
	deep(2)
	runtime.Callers(0, callers[:4])
	runtime.Gosched()
	for n := 0; n < 8; n++ {
		kept = append(kept, new([200]int))
	}
	runtime.GC()
}
