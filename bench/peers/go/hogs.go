// A server beside a bad neighbour. Go's regular expressions do not backtrack, and a goroutine cannot be killed.

package main

import (
	"os/exec"
	"time"
)

func blockInExec() { _ = exec.Command("sleep", "1").Run() }

func hoardAndCrash() {
	defer func() { _ = recover() }()
	var list []int
	for i := 0; i < 100_000_000; i++ {
		list = append(list, i)
	}
	panic(len(list))
}

// As timeCalls in ../hogs.js.
func beside(neighbour func()) func(int, figures) int {
	return func(ms int, extra figures) int {
		requests, replies := make(chan request), make(chan int)
		defer close(requests)
		go serveCounter(requests)
		if ms > 1000 {
			time.AfterFunc(200*time.Millisecond, neighbour)
		}
		var callMs []float64
		for start := time.Now(); time.Since(start).Milliseconds() < int64(ms); time.Sleep(time.Millisecond) {
			before := time.Now()
			requests <- request{op: "get", reply: replies}
			<-replies
			callMs = append(callMs, time.Since(before).Seconds()*1000)
		}
		extra["callMs"] = callMs
		return ms
	}
}
