// The Savina workloads that are bound by computation.
package main

import "math"

type listNode struct {
	value int
	next  *listNode
}

// The link that leads to the first node that is not below the value.
func seek(link **listNode, value int) **listNode {
	for *link != nil && (*link).value < value {
		link = &(*link).next
	}
	return link
}

func sortedList(n int, _ figures) int {
	const clients = 20
	type request struct {
		adds  bool
		value int
		reply chan bool
	}
	requests := make(chan request, clients)
	checksum := spawnAll(1, func(int) (sum int) {
		var head *listNode
		for next := range requests {
			link := seek(&head, next.value)
			if next.adds {
				*link = &listNode{next.value, *link}
			}
			next.reply <- *link != nil && (*link).value == next.value
		}
		for node, place := head, 1; node != nil; node, place = node.next, place+1 {
			sum += node.value * place
		}
		return sum
	})
	hits := spawnAll(clients, func(id int) (found int) {
		replies := make(chan bool, 1)
		for i, value := 0, id; i < share(n, clients, id); i++ {
			adds := i%10 == 0
			if adds {
				value = nextRandom(value)
			}
			requests <- request{adds, value, replies}
			if <-replies && !adds {
				found++
			}
		}
		return found
	})()
	close(requests)
	return hits + checksum()
}

func isSafe(board []int, column int) bool {
	for row, queen := range board {
		if offset := queen - column; offset == 0 || offset == len(board)-row || offset == row-len(board) {
			return false
		}
	}
	return true
}

func countSolutions(board []int, size int) (count int) {
	if len(board) == size {
		return 1
	}
	for column := 0; column < size; column++ {
		if isSafe(board, column) {
			count += countSolutions(append(board, column), size)
		}
	}
	return count
}

func nQueens(size int, _ figures) (solutions int) {
	const count, threshold = 20, 4
	// With no board, it says that one is done with.
	type message struct {
		board     []int
		solutions int
	}
	// There is room for every board, or the master and a worker could wait for each other.
	boards := size * size * size * size
	master, workers := make(chan message, count), mailboxes[[]int](count, boards/count+1)
	defer closeAll(workers)
	spawnAll(count, func(id int) int {
		for board := range workers[id] {
			if len(board) >= threshold {
				master <- message{solutions: countSolutions(board, size)}
				continue
			}
			for column := 0; column < size; column++ {
				if isSafe(board, column) {
					master <- message{board: append(append(make([]int, 0, size), board...), column)}
				}
			}
			master <- message{}
		}
		return 0
	})
	workers[0] <- []int{}
	for given, done := 1, 0; done < given; {
		if next := <-master; next.board == nil {
			solutions += next.solutions
			done++
		} else {
			workers[given%count] <- next.board
			given++
		}
	}
	return solutions
}

func curve(x float64) float64 {
	return math.Sin(x*x*x-1) / (x + 1) * math.Sqrt(1+math.Exp(math.Sqrt(2*x)))
}

func trapezoid(n int, _ figures) int {
	const count = 100
	width, areas, total := 4/float64(n), make(chan float64, count), 0.0
	for worker := 0; worker < count; worker++ {
		go func(from, to int) {
			area := 0.0
			for i := from; i < to; i++ {
				area += (curve(1+float64(i)*width) + curve(1+float64(i+1)*width)) * width / 2
			}
			areas <- area
		}(n*worker/count, n*(worker+1)/count)
	}
	for worker := 0; worker < count; worker++ {
		total += <-areas
	}
	return int(math.Round(total * 1e6))
}

func edgeLength(from, to int) int32 {
	if from == to {
		return 0
	}
	return int32(1 + nextRandom(nextRandom(from*601+to))%1000)
}

func relax(cells, to, from []int32) {
	for i, first := range to {
		row := cells[i*len(from):][:len(from)]
		for j, second := range from {
			if first+second < row[j] {
				row[j] = first + second
			}
		}
	}
}

func shortestPaths(nodes int, _ figures) int {
	const blocks, isRow, isColumn = 6, 0, 1
	type edge struct {
		kind, node int
		distances  []int32
	}
	side, grid := nodes/blocks, mailboxes[edge](blocks*blocks, 2*nodes)
	return spawnAll(blocks*blocks, func(id int) (total int) {
		row, column, cells := id/blocks, id%blocks, make([]int32, side*side)
		for at := range cells {
			cells[at] = edgeLength(row*side+at/side, column*side+at%side)
		}
		arrived := make([][2][]int32, nodes)
		for node := 0; node < nodes; node++ {
			if row == node/side {
				distances := append([]int32(nil), cells[node%side*side:][:side]...)
				for i := 0; i < blocks; i++ {
					grid[i*blocks+column] <- edge{isRow, node, distances}
				}
			}
			if column == node/side {
				distances := make([]int32, side)
				for i := range distances {
					distances[i] = cells[i*side+node%side]
				}
				for j := 0; j < blocks; j++ {
					grid[row*blocks+j] <- edge{isColumn, node, distances}
				}
			}
			for arrived[node][isRow] == nil || arrived[node][isColumn] == nil {
				next := <-grid[id]
				arrived[next.node][next.kind] = next.distances
			}
			relax(cells, arrived[node][isColumn], arrived[node][isRow])
		}
		for _, distance := range cells {
			total += int(distance)
		}
		return total
	})()
}
