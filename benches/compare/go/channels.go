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

func pipeline(items uint64) []figure {
	start := time.Now()
	results := startSource(items, pipelineCapacity)
	for range pipelineStages {
		results = startStage(results)
	}
	var digest uint64
	for result := range results {
		digest ^= result
	}
	elapsed := time.Since(start)
	checkDigest(digest, items, pipelineStages*stageSteps)
	return []figure{nanosEach(elapsed, items)}
}

func startSource(items uint64, capacity int) <-chan uint64 {
	output := make(chan uint64, capacity)
	go func() {
		for index := range items {
			output <- seed(index)
		}
		close(output)
	}()
	return output
}

func startStage(input <-chan uint64) <-chan uint64 {
	output := make(chan uint64, pipelineCapacity)
	go func() {
		for item := range input {
			output <- churn(item, stageSteps)
		}
		close(output)
	}()
	return output
}

func workers(items uint64) []figure {
	start := time.Now()
	jobs := startSource(items, 0)
	digests := make(chan uint64, workerCount)
	for range workerCount {
		go func() {
			var digest uint64
			for job := range jobs {
				digest ^= churn(job, jobSteps)
			}
			digests <- digest
		}()
	}
	var digest uint64
	for range workerCount {
		digest ^= <-digests
	}
	elapsed := time.Since(start)
	checkDigest(digest, items, jobSteps)
	return []figure{nanosEach(elapsed, items)}
}
