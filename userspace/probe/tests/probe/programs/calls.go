// SPDX-License-Identifier: GPL-2.0 OR MIT

// Arguments and results in registers and on the stack, a stack that grows, and an inlined call.
package main

type Conn struct{ id int }
type TLSConn struct{ id int }

var sink int

//go:noinline
func (conn *Conn) Read() int { return conn.id }

//go:noinline
func (conn *TLSConn) Read() int { return -conn.id }

//go:noinline
func add(small int32, large int, name string) int { return int(small) + large + len(name) }

//go:noinline
func mixed(scale float64, list [2]int, flag bool, last int) (pair [2]int16, count int32, ok bool) {
	return [2]int16{int16(list[0]), int16(list[1])}, int32(scale) + int32(last), flag
}

//go:noinline
func deep(depth int) int {
	var room [200]int
	room[depth] = 1
	if depth == 0 {
		return 0
	}
	return deep(depth-1) + room[depth]
}

//go:noinline
func generic[T any](value T, number int) (T, int) { return value, number + 1 }

var kept []*int32

// Its parameter and its first result move to the heap.
//
//go:noinline
func deferring(_ bool, data []byte, escaping int32) (count int32, err error) {
	kept = append(kept, &escaping, &count)
	defer func() { count += escaping }()
	return int32(len(data)), nil
}

func note(number int) {
	sink += number
}

//go:noinline
func noting(count int) {
	for i := 0; i < count; i++ {
		note(i)
	}
}

var text = [64]byte{'h', 'e', 'l', 'l', 'o', '!'}

func main() {
	sink = add(41, 1000, string(text[:5])) + deep(30)
	pair, count, _ := mixed(2, [2]int{3, -4}, true, 5)
	sink = int(pair[0]) + int(count) + (&Conn{1}).Read() + (&TLSConn{2}).Read()
	noting(4)
	generic(int8(6), 7)
	deferring(true, text[:2], 30)
}
