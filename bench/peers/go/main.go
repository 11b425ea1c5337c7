// The Go peer. It speaks the protocol that ../harness.js describes.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"time"
)

type figures map[string]any

var workloads = map[string]func(size int, extra figures) int{
	"spawn": spawn, "skynet": skynet, "pingpong": pingpong, "ring": ring, "mpmc": mpmc, "select": selectFour,
	"timers": timers, "mutex": mutex, "fib": fib, "fanout": fanout, "latency": latency, "idle": idle,
	"pipeline": pipeline, "sieve": sieve, "tree": tree, "call": call,
	"hog-exec": beside(blockInExec), "hog-memory": beside(hoardAndCrash),
	"banking": banking, "philosophers": philosophers, "big": big, "chameneos": chameneos, "counting": flood(1),
	"throughput": flood(60), "bounded-buffer": boundedBuffer, "sorted-list": sortedList, "queens": nQueens,
	"trapezoid": trapezoid, "shortest-paths": shortestPaths,
}

func usage() {
	fmt.Fprintln(os.Stderr, "Arguments: WORKLOAD WARM_UP_SIZE SIZE")
	os.Exit(2)
}

func parseSize(text string) int {
	size, err := strconv.Atoi(text)
	if err != nil {
		usage()
	}
	return size
}

func main() {
	if len(os.Args) == 2 && servers[os.Args[1]] != nil {
		runServer(servers[os.Args[1]])
	}
	if len(os.Args) != 4 || workloads[os.Args[1]] == nil {
		usage()
	}
	workload, warmUpSize, size := workloads[os.Args[1]], parseSize(os.Args[2]), parseSize(os.Args[3])
	workload(warmUpSize, figures{})

	report := figures{}
	start := time.Now()
	report["result"] = workload(size, report)
	report["ms"] = time.Since(start).Seconds() * 1000
	json.NewEncoder(os.Stdout).Encode(report)
}
