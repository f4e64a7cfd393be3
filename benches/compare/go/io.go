// Servers, and reading a file. Keep src/shared/io.rs the same.

package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"sync"
	"time"
)

const (
	anyPort      = "127.0.0.1:0"
	httpBuffer   = 2048
	httpResponse = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, World!"
	readers      = 64
	pageSize     = 4096
	pages        = 1024
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serveStreams gives each connection a buffer and a function that turns what is read into what to write.
func serveStreams(bufferSize uint64, newResponder func() func([]byte) []byte) []figure {
	listener := must(net.Listen("tcp", anyPort))
	fmt.Println(listener.Addr())
	for {
		stream := must(listener.Accept())
		go func() {
			defer stream.Close()
			buffer, respond := make([]byte, bufferSize), newResponder()
			for {
				count, err := stream.Read(buffer)
				if err != nil {
					return
				}
				if _, err := stream.Write(respond(buffer[:count])); err != nil {
					return
				}
			}
		}()
	}
}

func serveEcho(bufferSize uint64) []figure {
	echo := func(input []byte) []byte { return input }
	return serveStreams(bufferSize, func() func([]byte) []byte { return echo })
}

func serveHTTP(uint64) []figure {
	return serveStreams(httpBuffer, func() func([]byte) []byte {
		matched, responses := 0, []byte(nil)
		return func(input []byte) []byte {
			responses = responses[:0]
			for _, character := range input {
				if character != "\r\n\r\n"[matched] {
					matched = 0
				} else if matched++; matched == 4 {
					matched, responses = 0, append(responses, httpResponse...)
				}
			}
			return responses
		}
	})
}

func serveUDP(bufferSize uint64) []figure {
	socket := must(net.ListenPacket("udp", anyPort)).(*net.UDPConn)
	fmt.Println(socket.LocalAddr())
	buffer := make([]byte, bufferSize)
	for {
		count, peer, err := socket.ReadFromUDPAddrPort(buffer)
		must(socket.WriteToUDPAddrPort(buffer[:must(count, err)], peer))
	}
}

func pread(count uint64) []figure {
	file := must(os.CreateTemp("", "pread"))
	defer file.Close()
	os.Remove(file.Name())
	for page := range pages {
		must(file.Write(bytes.Repeat([]byte{byte(page)}, pageSize)))
	}
	start := time.Now()
	var finished sync.WaitGroup
	split(0, count, readers, func(first, end uint64) {
		finished.Add(1)
		go func() {
			page := make([]byte, pageSize)
			for index := first; index < end; index++ {
				number := index * 7 % pages
				must(file.ReadAt(page, int64(number*pageSize)))
				check(uint64(page[pageSize-1]), number%256)
			}
			finished.Done()
		}()
	})
	finished.Wait()
	return []figure{nanosEach(time.Since(start), count)}
}
