// The loads of loads.rs, cipher.rs and proxy.rs, step for step. The example builds and runs this.
package main

import (
	"bufio"
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	goroutinesPerCore = 32
	blocksPerRequest  = 8
	blockingCall      = 20 * time.Microsecond
	blockSize         = 4096
	pageSize          = 1024
)

type paddedCount struct {
	atomic.Uint64
	_ [120]byte
}

func main() {
	var load string
	var cores, warmUp, millis int
	must(fmt.Sscan(os.Getenv("PROCS_ORDER"), &load, &cores, &warmUp, &millis))
	counts := make([]paddedCount, cores*goroutinesPerCore)
	for index, step := range steps(load, len(counts)) {
		count, step := &counts[index], step
		keepDoing(func() { step(); count.Add(1) })
	}
	totalAfter := func(millis int) (total uint64, at time.Time) {
		time.Sleep(time.Duration(millis) * time.Millisecond)
		for index := range counts {
			total += counts[index].Load()
		}
		return total, time.Now()
	}
	before, began := totalAfter(warmUp)
	after, ended := totalAfter(millis)
	fmt.Println(float64(after-before)/ended.Sub(began).Seconds(), runtime.GOMAXPROCS(0))
}

func steps(load string, goroutines int) []func() {
	newStep := newBlockStep
	switch load {
	case "io":
		newStep = clientsOf(startProxy(0))
	case "mix":
		newStep = clientsOf(startProxy(blocksPerRequest))
	case "blocking":
		newStep = newBlockingStep
	}
	steps := make([]func(), goroutines)
	for index := range steps {
		steps[index] = newStep()
	}
	return steps
}

func newBlockStep() func() {
	gcm := must(cipher.NewGCM(must(aes.NewCipher(bytes.Repeat([]byte{7}, 32)))))
	plain := make([]byte, blockSize)
	for index := range plain {
		plain[index] = byte(index)
	}
	buffer := append(make([]byte, 0, blockSize+gcm.Overhead()), plain...)
	// Padded, or the allocator would put several goroutines' nonces in one cache line.
	nonce := make([]byte, 128)[:gcm.NonceSize()]
	return func() {
		binary.LittleEndian.PutUint64(nonce, binary.LittleEndian.Uint64(nonce)+1)
		sealed := gcm.Seal(buffer[:0], nonce, buffer, nil)
		check(!bytes.Equal(sealed[:blockSize], plain), "a block came back wrong")
		check(bytes.Equal(must(gcm.Open(sealed[:0], nonce, sealed, nil)), plain), "a block came back wrong")
	}
}

func newBlockingStep() func() {
	doBlock := newBlockStep()
	return func() {
		runtime.Gosched()
		left := syscall.NsecToTimespec(blockingCall.Nanoseconds())
		for syscall.Nanosleep(&left, &left) == syscall.EINTR {
		}
		doBlock()
	}
}

func startProxy(blocks int) net.Addr {
	backEnd := serve(answer)
	return serve(func(client connection) func() { return forward(client, connect(backEnd), blocks) })
}

func clientsOf(address net.Addr) func() func() {
	return func() func() {
		proxy, serial := connect(address), uint64(0)
		var request, response, expected []byte
		return func() {
			serial++
			request = strconv.AppendUint(append(request[:0], "GET /"...), serial, 10)
			request = append(request, " HTTP/1.1\r\nHost: localhost\r\n\r\n"...)
			must(proxy.Write(request))
			response = proxy.receive(response)
			expected = respond(request, expected)
			check(bytes.Equal(response, expected), "a page came back wrong")
		}
	}
}

func answer(client connection) func() {
	var request, response []byte
	return func() {
		request = client.receive(request)
		response = respond(request, response)
		must(client.Write(response))
	}
}

func forward(client, backEnd connection, blocks int) func() {
	var message []byte
	doBlock := newBlockStep()
	return func() {
		message = client.receive(message)
		must(backEnd.Write(message))
		message = backEnd.receive(message)
		for block := 0; block < blocks; block++ {
			doBlock()
		}
		must(client.Write(message))
	}
}

var padding = bytes.Repeat([]byte{'.'}, pageSize)

func respond(request, response []byte) []byte {
	response = append(response[:0], "HTTP/1.1 200 OK\r\nContent-Length: "...)
	response = append(strconv.AppendInt(response, pageSize, 10), "\r\n\r\n"...)
	return append(append(response, request...), padding[len(request):]...)
}

func serve(begin func(connection) func()) net.Addr {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	keepDoing(func() { keepDoing(begin(wrap(must(listener.Accept())))) })
	return listener.Addr()
}

type connection struct {
	net.Conn
	reader *bufio.Reader
}

func wrap(stream net.Conn) connection {
	return connection{stream, bufio.NewReaderSize(stream, 8192)}
}

func connect(address net.Addr) connection {
	return wrap(must(net.Dial("tcp", address.String())))
}

func (from connection) receive(message []byte) []byte {
	message = message[:0]
	length := 0
	for !bytes.HasSuffix(message, []byte("\r\n\r\n")) {
		line := must(from.reader.ReadSlice('\n'))
		if digits, found := bytes.CutPrefix(line, []byte("Content-Length:")); found {
			length = must(strconv.Atoi(string(bytes.TrimSpace(digits))))
		}
		message = append(message, line...)
	}
	head := len(message)
	message = append(message, make([]byte, length)...)
	must(io.ReadFull(from.reader, message[head:]))
	return message
}

func keepDoing(step func()) {
	go func() {
		for {
			step()
		}
	}()
}

func must[T any](value T, err error) T {
	if err != nil {
		check(false, err.Error())
	}
	return value
}

func check(isRight bool, complaint string) {
	if !isRight {
		fmt.Fprintln(os.Stderr, complaint)
		os.Exit(1)
	}
}
