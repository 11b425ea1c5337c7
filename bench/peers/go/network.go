// The servers of ../servers/. Each prints its port, and never returns.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
)

var servers = map[string]func(net.Listener){"http": serveHTTP, "echo": serveEcho}

func runServer(serve func(net.Listener)) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	serve(listener)
}

func serveHTTP(listener net.Listener) {
	panic(http.Serve(listener, http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		text := "ok"
		if request.URL.Path == "/heavy" {
			text = strconv.Itoa(fibSequential(35))
		}
		response.Header().Set("Content-Type", "text/plain")
		io.WriteString(response, text)
	})))
}

func serveEcho(listener net.Listener) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			panic(err)
		}
		go func() {
			defer connection.Close()
			buffer := make([]byte, 4096)
			for {
				count, err := connection.Read(buffer)
				if err != nil {
					return
				}
				connection.Write(buffer[:count])
			}
		}()
	}
}
