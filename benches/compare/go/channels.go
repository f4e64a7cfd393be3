// Workloads that pass messages.

package main

import (
	"runtime"
	"sync"
	"time"
)

func pingPong(roundTrips uint64) []figure {
	requests, replies := make(chan uint64), make(chan uint64)
	go serve(requests, replies)
	return timeRoundTrips(roundTrips, requests, replies)
}

func threadPingPong(roundTrips uint64) []figure {
	requests, replies := make(chan uint64), make(chan uint64)
	go func() {
		runtime.LockOSThread()
		serve(requests, replies)
	}()
	return timeRoundTrips(roundTrips, requests, replies)
}

func serve(requests <-chan uint64, replies chan<- uint64) {
	for request := range requests {
		replies <- request + 1
	}
}

func timeRoundTrips(count uint64, requests chan<- uint64, replies <-chan uint64) []figure {
	defer close(requests)
	start := time.Now()
	for request := range count {
		requests <- request
		check(<-replies, request+1)
	}
	return []figure{nanosEach(time.Since(start), count)}
}

func timeout(roundTrips uint64) []figure {
	requests, replies := make(chan uint64, 1), make(chan uint64, 1)
	go serve(requests, replies)
	defer close(requests)
	start := time.Now()
	// One timer for all, since time.After would allocate for each reply.
	timer := time.NewTimer(replyTimeout)
	defer timer.Stop()
	for request := range roundTrips {
		requests <- request
		timer.Reset(replyTimeout)
		select {
		case reply := <-replies:
			check(reply, request+1)
		case <-timer.C:
			panic("the reply timed out")
		}
	}
	return []figure{nanosEach(time.Since(start), roundTrips)}
}

func mpmc(count uint64) []figure {
	start := time.Now()
	messages := make(chan uint64, mpmcCapacity)
	var sent sync.WaitGroup
	split(0, count, mpmcSenders, func(first, end uint64) {
		sent.Add(1)
		go func() {
			for message := first; message < end; message++ {
				messages <- message
			}
			sent.Done()
		}()
	})
	sums := make(chan uint64, mpmcReceivers)
	for range mpmcReceivers {
		go func() {
			var sum uint64
			for message := range messages {
				sum += message
			}
			sums <- sum
		}()
	}
	sent.Wait()
	close(messages)
	checkSumBelow(receiveSum(sums, mpmcReceivers), count)
	return []figure{nanosEach(time.Since(start), count)}
}

func requests(count uint64) []figure {
	type request struct {
		item  uint64
		reply chan<- uint64
	}
	return timeJob(count, tinySteps, func() (digest uint64) {
		requests, digests := make(chan request, requestCapacity), make(chan uint64, clients)
		defer close(requests)
		for range servers {
			go func() {
				for request := range requests {
					request.reply <- churn(request.item, tinySteps)
				}
			}()
		}
		started := split(0, count, clients, func(first, end uint64) {
			go func() {
				var digest uint64
				timer := time.NewTimer(replyTimeout)
				defer timer.Stop()
				for index := first; index < end; index++ {
					reply := make(chan uint64, 1)
					requests <- request{seed(index), reply}
					timer.Reset(replyTimeout)
					select {
					case result := <-reply:
						digest ^= result
					case <-timer.C:
						panic("the reply timed out")
					}
				}
				digests <- digest
			}()
		})
		for range started {
			digest ^= <-digests
		}
		return digest
	})
}

func large(count uint64) []figure {
	const words = 128
	start := time.Now()
	messages := make(chan [words]uint64, streamCapacity)
	go func() {
		for number := range count {
			var message [words]uint64
			message[number%words], message[(number+1)%words] = number, 1
			messages <- message
		}
	}()
	for number := range count {
		message := <-messages
		check(message[number%words], number)
		check(message[(number+1)%words], 1)
	}
	return []figure{nanosEach(time.Since(start), count)}
}

func fromThread(count uint64) []figure {
	return stream(count, runtime.LockOSThread, func() {})
}

// toFuture has a goroutine that is locked to its thread stand for the future.
func toFuture(count uint64) []figure {
	return stream(count, func() {}, runtime.LockOSThread)
}

func stream(count uint64, prepareSender, prepareReceiver func()) []figure {
	start := time.Now()
	messages, sum := make(chan uint64, streamCapacity), make(chan uint64, 1)
	go func() {
		prepareSender()
		for number := range count {
			messages <- number
		}
		close(messages)
	}()
	go func() {
		prepareReceiver()
		var total uint64
		for number := range messages {
			total += number
		}
		sum <- total
	}()
	checkSumBelow(<-sum, count)
	return []figure{nanosEach(time.Since(start), count)}
}
