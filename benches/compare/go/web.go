package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// serveWeb is net/http, with HTTP/1.1 and HTTP/2 on one port and a header timeout, as the others have.
func serveWeb(uint64) []figure {
	listener := must(net.Listen("tcp", anyPort))
	fmt.Println(listener.Addr())
	server := http.Server{
		ReadHeaderTimeout: 30 * time.Second,
		Protocols:         new(http.Protocols),
		Handler: http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
			response.Header().Set("Content-Type", "text/plain")
			io.WriteString(response, "Hello, World!")
		}),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	panic(server.Serve(listener))
}
