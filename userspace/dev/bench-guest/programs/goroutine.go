// SPDX-License-Identifier: GPL-2.0 OR MIT

// goroutine spin|tree ROUNDS
//
// Counts in a loop, or builds and sums trees, and prints the CPU time that it took after a warm-up.
package main

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
)

type node struct{ left, right *node }

var sink int

//go:noinline
func spin() {
	for i := 0; i < 100000; i++ {
		sink += i
	}
}

func build(depth int) *node {
	if depth == 0 {
		return nil
	}
	return &node{build(depth - 1), build(depth - 1)}
}

func (n *node) size() int {
	if n == nil {
		return 0
	}
	return 1 + n.left.size() + n.right.size()
}

//go:noinline
func work(rounds int) {
	for ; rounds > 0; rounds-- {
		if os.Args[1] == "spin" {
			spin()
		} else {
			sink += build(12).size()
		}
	}
}

func cpuNanoseconds() int64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func main() {
	rounds, err := strconv.Atoi(os.Args[2])
	if err != nil {
		panic(err)
	}
	work(rounds / 8)
	time.Sleep(2 * time.Second)
	work(rounds / 8)
	start := cpuNanoseconds()
	work(rounds)
	fmt.Println(cpuNanoseconds() - start)
}
