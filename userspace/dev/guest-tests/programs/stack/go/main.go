// SPDX-License-Identifier: GPL-2.0 OR MIT

// Goroutines in each state. It prints the runtime's own account of them, and a line with "end".
//
// With the argument "busy", they instead keep running, parking and moving their stacks. With
// "turns", one of them goes from its left chain to its right one, or back, at each byte of input.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"
)

var (
	never = make(chan int)
	turn  = make(chan int)
	mutex sync.Mutex
	sink  int
)

func inlined() { <-never }

//go:noinline
func descend(depth int, bottom func()) {
	if depth == 0 {
		bottom()
	} else {
		descend(depth-1, bottom)
	}
	sink++
}

func receives() { inlined() }
func isDeep()   { descend(40, receives) }
func sleeps()   { time.Sleep(time.Hour) }
func locks()    { mutex.Lock() }

func selects() {
	select {
	case <-never:
	case <-turn:
	}
}

func polls() {
	reader, writer, _ := os.Pipe()
	reader.Read(make([]byte, 1))
	writer.Close()
}

func keepsThread() {
	runtime.LockOSThread()
	receives()
}

func spins() {
	for {
		sink++
	}
}

// The two chains have frames of the same sizes, so a goroutine parks in both with one SP and PC.

//go:noinline
func leftOuter(park func()) { leftInner(park); sink++ }

//go:noinline
func leftInner(park func()) { descend(20, park); sink++ }

//go:noinline
func rightOuter(park func()) { rightInner(park); sink++ }

//go:noinline
func rightInner(park func()) { descend(20, park); sink++ }

func alternate(park func()) {
	for {
		leftOuter(park)
		rightOuter(park)
	}
}

func takesTurns() { alternate(func() { <-turn }) }
func yields()     { alternate(runtime.Gosched) }
func naps()       { alternate(func() { time.Sleep(time.Millisecond) }) }
func grows()      { descend(500, runtime.Gosched) }

func collects() {
	for {
		go grows()
		runtime.GC()
	}
}

// It waits until only the main goroutine and `running` others are not parked.
func account(running int) string {
	for buffer := make([]byte, 1<<20); ; runtime.Gosched() {
		text := string(buffer[:runtime.Stack(buffer, true)])
		if strings.Count(text, "[runn")+strings.Count(text, "[syscall") == 1+running {
			return text
		}
	}
}

func main() {
	input := make([]byte, 1)
	switch os.Args[1] {
	case "parked":
		mutex.Lock()
		for i := 0; i < 100; i++ {
			go receives()
		}
		for _, function := range []func(){isDeep, sleeps, locks, selects, polls, keepsThread} {
			go function()
		}
		account(0)
		runtime.GOMAXPROCS(1)
		go spins()
		go spins()
		fmt.Println(account(2) + "end")
	case "busy":
		for _, function := range []func(){yields, yields, yields, naps, naps, collects} {
			go function()
		}
		fmt.Println("end")
	case "turns":
		go takesTurns()
		for {
			account(0)
			fmt.Println("end")
			if _, err := os.Stdin.Read(input); err != nil {
				return
			}
			turn <- 0
		}
	}
	os.Stdin.Read(input)
}
