// Workloads that keep the processors busy.

package main

import (
	"sync"
	"sync/atomic"
	"time"
)

func fibSequential(n int) int {
	if n < 2 {
		return n
	}
	return fibSequential(n-1) + fibSequential(n-2)
}

func fibParallel(n int) int {
	if n <= 20 {
		return fibSequential(n)
	}
	left := make(chan int, 1)
	go func() { left <- fibParallel(n - 1) }()
	right := fibParallel(n - 2)
	return <-left + right
}

func fib(n int, _ figures) int { return fibParallel(n) }

func xorshift(x uint32, rounds int) uint32 {
	for i := 0; i < rounds; i++ {
		x ^= x << 13
		x ^= x >> 17
		x ^= x << 5
	}
	return x
}

func fanout(n int, _ figures) int {
	var sum atomic.Uint32
	var wg sync.WaitGroup
	wg.Add(n)
	for i := 0; i < n; i++ {
		go func(seed uint32) {
			sum.Add(xorshift(seed, 2000))
			wg.Done()
		}(uint32(i + 1))
	}
	wg.Wait()
	return int(sum.Load())
}

func treeNode(from, to int) uint32 {
	if to-from == 1 {
		if from%64 == 0 {
			return xorshift(uint32(from+1), 50000)
		}
		return xorshift(uint32(from+1), 500)
	}
	split := from + 1 + (to-from-1)*((from+to)%16)/16
	left := make(chan uint32, 1)
	go func() { left <- treeNode(from, split) }()
	right := treeNode(split, to)
	return <-left + right
}

func tree(n int, _ figures) int { return int(treeNode(0, n)) }

func latency(ms int, extra figures) int {
	const spinners = 8
	deadline := time.Now().Add(time.Duration(ms) * time.Millisecond)
	asleep, probed := make(chan struct{}), make(chan []int)
	go func() {
		late := make([]int, 0, ms)
		start := time.Now()
		close(asleep)
		for ; len(late) == 0 || start.Before(deadline); start = time.Now() {
			time.Sleep(time.Millisecond)
			late = append(late, int((time.Since(start) - time.Millisecond).Microseconds()))
		}
		probed <- late
	}()
	<-asleep
	ran := make(chan bool, spinners)
	for i := 0; i < spinners; i++ {
		go func() {
			x := uint32(1)
			started := time.Now().Before(deadline)
			for time.Now().Before(deadline) {
				x = xorshift(x, 100000)
			}
			ran <- started && x != 0 // x is never 0; using it keeps the loop alive
		}()
	}
	spinnersRan := 0
	for i := 0; i < spinners; i++ {
		if <-ran {
			spinnersRan++
		}
	}
	extra["lateUs"], extra["spinnersRan"] = <-probed, spinnersRan
	return ms
}
