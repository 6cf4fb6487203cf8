// SPDX-License-Identifier: GPL-2.0 OR MIT

// Recurses until the runtime has to move the stack, which it refuses to do past a return address
// that it does not know.
package main

import "os"

//go:noinline
func descend(depth int) int {
	var room [256]int
	room[depth] = 1
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + room[depth]
}

func main() {
	os.Exit(descend(40) - 40)
}
