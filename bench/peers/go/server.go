// A server as Go has it: one goroutine owns the state, and each request carries the channel for its reply.

package main

import "sync"

type request struct {
	op     string
	amount int
	note   string
	reply  chan<- int
}

func serveCounter(requests <-chan request) {
	count := 0
	for next := range requests {
		if next.op == "add" {
			count += next.amount
		}
		next.reply <- count
	}
}

func call(n int, _ figures) int {
	const clients = 100
	requests := make(chan request, clients)
	defer close(requests)
	go serveCounter(requests)

	var running sync.WaitGroup
	running.Add(clients)
	for client := 0; client < clients; client++ {
		go func(first int) {
			defer running.Done()
			replies := make(chan int, 1)
			for i := first; i < n; i += clients {
				requests <- request{op: "add", amount: 1, note: "deposit", reply: replies}
				<-replies
			}
		}(client)
	}
	running.Wait()

	count := make(chan int, 1)
	requests <- request{op: "get", reply: count}
	return <-count
}
