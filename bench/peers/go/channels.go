// Workloads that measure channels.

package main

import "sync"

func pingpong(n int, _ figures) int {
	ping, pong, done := make(chan int), make(chan int), make(chan int)
	go func() {
		for i := 0; i < n; i++ {
			pong <- <-ping + 1
		}
	}()
	go func() {
		value := 0
		for i := 0; i < n; i++ {
			ping <- value + 1
			value = <-pong
		}
		done <- value
	}()
	return <-done
}

func ring(n int, _ figures) int {
	const size = 503
	links := make([]chan int, size)
	for i := range links {
		links[i] = make(chan int)
	}
	winner := make(chan int)
	for i := range links {
		go func(id int, in <-chan int, out chan<- int) {
			for token := range in {
				if token == 0 {
					winner <- id
					return
				}
				out <- token - 1
			}
		}(i+1, links[i], links[(i+1)%size])
	}
	links[0] <- n
	id := <-winner
	for _, link := range links {
		close(link)
	}
	return id
}

func mpmc(n int, _ figures) int {
	ch, sums := make(chan int, 128), make(chan int, 4)
	var producers sync.WaitGroup
	producers.Add(4)
	for producer := 0; producer < 4; producer++ {
		go func(producer int) {
			for i := producer; i < n; i += 4 {
				ch <- i
			}
			producers.Done()
		}(producer)
		go func() {
			sum := 0
			for value := range ch {
				sum += value
			}
			sums <- sum
		}()
	}
	producers.Wait()
	close(ch)
	return <-sums + <-sums + <-sums + <-sums
}

func selectFour(n int, _ figures) int {
	var sources [4]chan int
	for producer := range sources {
		sources[producer] = make(chan int)
		go func(producer int, ch chan<- int) {
			for i := producer; i < n; i += 4 {
				ch <- i
			}
		}(producer, sources[producer])
	}
	sum := 0
	for i := 0; i < n; i++ {
		select {
		case value := <-sources[0]:
			sum += value
		case value := <-sources[1]:
			sum += value
		case value := <-sources[2]:
			sum += value
		case value := <-sources[3]:
			sum += value
		}
	}
	return sum
}

func generate[T any](from, to, capacity int, create func(int) T) <-chan T {
	output := make(chan T, capacity)
	go func() {
		for i := from; i < to; i++ {
			output <- create(i)
		}
		close(output)
	}()
	return output
}

func stage[T, R any](input <-chan T, transform func(T) (result R, keep bool)) <-chan R {
	output := make(chan R, cap(input))
	go func() {
		for value := range input {
			if result, keep := transform(value); keep {
				output <- result
			}
		}
		close(output)
	}()
	return output
}

type order struct {
	id       int
	kind     string
	quantity int
}

type invoice struct {
	id    int
	kind  string
	cents int
}

func pipeline(n int, _ figures) int {
	orders := generate(0, n, 64, func(id int) order {
		if id%10 == 0 {
			return order{id, "sample", id%7 + 1}
		}
		return order{id, "sale", id%7 + 1}
	})
	priced := stage(orders, func(in order) (invoice, bool) { return invoice{in.id, in.kind, in.quantity * 250}, true })
	sales := stage(priced, func(in invoice) (invoice, bool) { return in, in.kind == "sale" })
	taxed := stage(sales, func(in invoice) (invoice, bool) { return invoice{in.id, in.kind, in.cents + in.cents/5}, true })
	cents := 0
	for sale := range taxed {
		cents += sale.cents
	}
	return cents
}

func sieve(limit int, _ figures) int {
	candidates := generate(2, limit, 0, func(number int) int { return number })
	sum := 0
	for {
		prime, open := <-candidates
		if !open {
			return sum
		}
		sum += prime
		candidates = stage(candidates, func(number int) (int, bool) { return number, number%prime != 0 })
	}
}
