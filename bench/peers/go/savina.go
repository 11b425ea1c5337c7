// The Savina workloads that are bound by messages: each actor is a goroutine with a buffered channel.
// Their shapes are those of ../savina-kernels.js.
package main

func nextRandom(seed int) int { return (seed*75 + 74) % 65537 }

func mailboxes[T any](count, capacity int) []chan T {
	all := make([]chan T, count)
	for i := range all {
		all[i] = make(chan T, capacity)
	}
	return all
}

func closeAll[T any](channels []chan T) {
	for _, channel := range channels {
		close(channel)
	}
}

// Starts count goroutines. The function that it returns waits for them, and sums their results.
func spawnAll(count int, body func(id int) int) func() int {
	results := make(chan int, count)
	for id := 0; id < count; id++ {
		go func(id int) { results <- body(id) }(id)
	}
	return func() (sum int) {
		for i := 0; i < count; i++ {
			sum += <-results
		}
		return sum
	}
}

// A transfer to the target, or else a deposit that wants a reply.
type payment struct {
	target chan payment
	amount int
	reply  chan struct{}
}

func banking(n int, _ figures) int {
	const count = 1000
	accounts := mailboxes[payment](count, 64)
	teller := make(chan struct{}, count)
	balances := spawnAll(count, func(id int) int {
		balance, replies := 0, make(chan struct{}, 1)
		for message := range accounts[id] {
			if message.reply != nil {
				balance += message.amount
				message.reply <- struct{}{}
			} else {
				balance -= message.amount
				message.target <- payment{amount: message.amount, reply: replies}
				<-replies
				teller <- struct{}{}
			}
		}
		return balance * id
	})
	go func() {
		for i, seed := 0, 1; i < n; i, seed = i+1, nextRandom(seed) {
			source := seed % (count * 8 / 10)
			target := source + 1 + nextRandom(seed)%(count-1-source)
			accounts[source] <- payment{target: accounts[target], amount: 1 + seed%100}
		}
	}()
	for i := 0; i < n; i++ {
		<-teller
	}
	closeAll(accounts)
	return balances()
}

func philosophers(n int, _ figures) int {
	const count = 20
	const hungry, done, leave = 0, 1, 2
	type message struct{ kind, seat int }
	arbitrator := make(chan message, 2*count)
	seats := mailboxes[bool](count, 1)
	eaten := spawnAll(count, func(seat int) (meals int) {
		for meals < share(n, count, seat) {
			arbitrator <- message{hungry, seat}
			if <-seats[seat] {
				meals++
				arbitrator <- message{done, seat}
			}
		}
		arbitrator <- message{leave, seat}
		return meals
	})
	var taken [count]bool
	for seated := count; seated > 0; {
		next := <-arbitrator
		left, right := next.seat, (next.seat+1)%count
		switch next.kind {
		case hungry:
			mayEat := !taken[left] && !taken[right]
			if mayEat {
				taken[left], taken[right] = true, true
			}
			seats[left] <- mayEat
		case done:
			taken[left], taken[right] = false, false
		default:
			seated--
		}
	}
	return eaten()
}

func big(n int, _ figures) int {
	const count = 120
	type message struct {
		isPing bool
		from   int
	}
	// Each has at most one ping under way, so no send waits.
	actors := mailboxes[message](count, count+1)
	sink := make(chan struct{}, count)
	sums := spawnAll(count, func(id int) (sum int) {
		left, seed := share(n, count, id), id
		pingNext := func() {
			seed = nextRandom(seed)
			if left--; left >= 0 {
				actors[seed%count] <- message{true, id}
			} else {
				sink <- struct{}{}
			}
		}
		pingNext()
		for next := range actors[id] {
			if next.isPing {
				actors[next.from] <- message{false, id}
			} else {
				sum += next.from
				pingNext()
			}
		}
		return sum
	})
	for i := 0; i < count; i++ {
		<-sink
	}
	closeAll(actors)
	return sums()
}

// With no visitor, it gives the colour that a meeting has led to.
type visit struct {
	visitor chan visit
	colour  int
}

func chameneos(n int, _ figures) int {
	const count = 100
	mall := make(chan visit, count)
	met := spawnAll(count, func(id int) int {
		inbox := make(chan visit, 1)
		for colour, meetings := id%3, 0; ; meetings++ {
			mall <- visit{inbox, colour}
			other, isOpen := <-inbox
			if !isOpen {
				return meetings
			}
			if other.visitor == nil {
				colour = other.colour
				continue
			}
			if colour != other.colour {
				colour = 3 - colour - other.colour
			}
			other.visitor <- visit{colour: colour}
		}
	})
	for i := 0; i < n; i++ {
		first := <-mall
		first.visitor <- <-mall
	}
	for i := 0; i < count; i++ {
		close((<-mall).visitor)
	}
	return met()
}

func flood(count int) func(int, figures) int {
	type message struct{ amount int }
	return func(n int, _ figures) int {
		sinks := mailboxes[message](count, 1024)
		sums := spawnAll(count, func(id int) (sum int) {
			for next := range sinks[id] {
				sum += next.amount
			}
			return sum
		})
		for i := 0; i < n; i++ {
			sinks[i%count] <- message{i}
		}
		closeAll(sinks)
		return sums()
	}
}

func boundedBuffer(n int, _ figures) int {
	const size, count = 50, 40
	type message struct {
		isItem      bool
		from, value int
	}
	manager := make(chan message, 2*count)
	producers, consumers := mailboxes[struct{}](count, 1), mailboxes[int](count, 1)
	spawnAll(count, func(producer int) int {
		for value := producer; value < n; value += count {
			manager <- message{true, producer, value}
			<-producers[producer]
		}
		return 0
	})
	sums := spawnAll(count, func(consumer int) (sum int) {
		for {
			manager <- message{from: consumer}
			value, isOpen := <-consumers[consumer]
			if !isOpen {
				return sum
			}
			sum += value
		}
	})
	var buffer, free, paused []int
	for delivered := 0; delivered < n; {
		if next := <-manager; next.isItem {
			buffer, paused = append(buffer, next.value), append(paused, next.from)
		} else {
			free = append(free, next.from)
		}
		if len(buffer) > 0 && len(free) > 0 {
			consumers[free[0]] <- buffer[0]
			buffer, free = buffer[1:], free[1:]
			delivered++
		}
		if len(paused) > 0 && len(buffer) < size {
			producers[paused[0]] <- struct{}{}
			paused = paused[1:]
		}
	}
	closeAll(consumers)
	return sums()
}
