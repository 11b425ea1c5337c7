// Workloads that measure starting, parking and waking goroutines.

package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"time"
)

func spawn(n int, _ figures) int {
	var wg sync.WaitGroup
	wg.Add(n)
	task := func() { wg.Done() }
	for i := 0; i < n; i++ {
		go task()
	}
	wg.Wait()
	return n
}

func skynetNode(parent chan<- int, first, size int) {
	if size == 1 {
		parent <- first
		return
	}
	children := make(chan int, 10)
	step := size / 10
	for i := 0; i < 10; i++ {
		go skynetNode(children, first+i*step, step)
	}
	sum := 0
	for i := 0; i < 10; i++ {
		sum += <-children
	}
	parent <- sum
}

func skynet(n int, _ figures) int {
	root := make(chan int, 1)
	go skynetNode(root, 0, n)
	return <-root
}

func residentBytes() int {
	debug.FreeOSMemory() // collects, then hands free pages back
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		panic(err)
	}
	var size, resident int
	fmt.Sscan(string(statm), &size, &resident)
	return resident * os.Getpagesize()
}

func idle(n int, extra figures) int {
	before := residentBytes()
	gate := make(chan struct{})
	var parked, done sync.WaitGroup
	parked.Add(n)
	done.Add(n)
	task := func() {
		parked.Done()
		<-gate
		done.Done()
	}
	for i := 0; i < n; i++ {
		go task()
	}
	parked.Wait()
	extra["bytesPerTask"] = (residentBytes() - before) / n
	close(gate)
	done.Wait()
	return n
}

func timers(n int, _ figures) int {
	var wg sync.WaitGroup
	wg.Add(n)
	for i := 0; i < n; i++ {
		go func(ms int) {
			time.Sleep(time.Duration(ms) * time.Millisecond)
			wg.Done()
		}(i%100 + 1)
	}
	wg.Wait()
	return n
}

// share is one worker's part of count operations dealt out to workers.
func share(count, workers, worker int) int { return (count + workers - 1 - worker) / workers }

func mutex(n int, _ figures) int {
	const tasks = 100
	var mu sync.Mutex
	var wg sync.WaitGroup
	count := 0
	wg.Add(tasks)
	for t := 0; t < tasks; t++ {
		go func(rounds int) {
			for i := 0; i < rounds; i++ {
				mu.Lock()
				count++
				mu.Unlock()
			}
			wg.Done()
		}(share(n, tasks, t))
	}
	wg.Wait()
	return count
}
