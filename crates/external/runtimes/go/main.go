// hotcold's `go` backend: server HOST PORT BYTES MODE THREADS [CERTIFICATE KEY].
package main

import (
	"bytes"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
)

// The handler of each mode. websocket.go adds its own, if it is part of the build.
var handlers = map[string]func(size int) http.HandlerFunc{"http": reply}

func reply(size int) http.HandlerFunc {
	body, length := bytes.Repeat([]byte("x"), size), strconv.Itoa(size)
	return func(response http.ResponseWriter, _ *http.Request) {
		response.Header().Set("Content-Length", length)
		_, _ = response.Write(body)
	}
}

func number(text string) int {
	value, err := strconv.Atoi(text)
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	address := net.JoinHostPort(os.Args[1], os.Args[2])
	handler := handlers[os.Args[4]](number(os.Args[3]))
	runtime.GOMAXPROCS(number(os.Args[5]))
	if files := os.Args[6:]; len(files) == 2 {
		log.Fatal(http.ListenAndServeTLS(address, files[0], files[1], handler))
	}
	log.Fatal(http.ListenAndServe(address, handler))
}
